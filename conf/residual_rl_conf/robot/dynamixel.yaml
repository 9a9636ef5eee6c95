name: dynamixel
port: null      # such as /dev/ttyUSB0
baud: 1000000
ids: {}         # each joint's servo, as in robot.ids.elbow_flex_joint=4
zero_ticks: {}  # a servo's position at a joint angle of zero; by default 2048
reversed: []    # joints whose servo counts the other way
watchdog_s: 0.3 # the servos halt by themselves after this silence, or three control periods
