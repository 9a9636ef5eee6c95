defaults:
  - quiet_hydra
  - robot: ros2
  - randomization: null
  - _self_

bundle: null    # a folder from residual_rl.export; its task is simulated
engine: null    # mujoco, bullet or reference; by default that of training
seconds: null   # by default it runs until it is interrupted
record: null    # a new file, for every command that arrives
faults:
  after_s: 0.0         # they begin this long after the first command
  drop: 0.0            # the share of sensor messages that is lost
  late_s: 0.0          # the delay of each
  reorder: 0.0         # the share that later ones overtake
  nan: 0.0             # the share with a NaN in it
  freeze: false        # joint values stop changing, under fresh stamps
  lose_objects: false  # the tracker reports (0, 0, 0)
  block: []            # joints that no longer move
  shut_down: false     # ros2: the controllers go inactive; dynamixel, feetech: a servo overloads
  force_n: 0.0         # ros2: what robot.wrench reports
quirks:                # of a sound robot
  servo_lag_s: 0.0     # the time constant of a filter on the targets, ahead of the servos
  inactive: []         # ros2: controllers that are loaded, but not active
  camera_frame: false  # ros2: poses are in a camera's frame, which /tf_static places
  open_loop: false     # ros2: a trajectory starts from the last target, not the measured angles
  fingers_apart: false # ros2: the arm's controller owns only the fingers that its settings list
  clock_rate: null     # ros2: stamps are a simulator's time on /clock, at this rate
  turns: 0             # dynamixel: whole turns that each servo counted without torque
  operating_mode: 3    # dynamixel
  homing_offset: 0     # dynamixel; for feetech, how far it is from the calibration's
  servo_mode: 0        # feetech: 0 is position control
  counts_turns: false  # feetech: bit 4 of the phase is set
