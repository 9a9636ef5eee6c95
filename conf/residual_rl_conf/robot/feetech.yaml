name: feetech
port: null         # such as /dev/ttyACM0
calibration: null  # LeRobot's file for this arm
baud: 1000000
