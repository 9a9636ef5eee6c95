name: lerobot
type: null   # LeRobot's name for the robot, such as so101_follower
port: null   # such as /dev/ttyACM0
id: null     # as given to lerobot-calibrate
options: {}  # the rest of LeRobot's config, as in robot.options.calibration_dir=FOLDER
unit: null   # deg or rad, for a robot that is not made of Feetech or Dynamixel servos
