defaults:
  - quiet_hydra
  - randomization: null
  - _self_

logs: null       # rollout logs, CSV, a ROS 2 bag or a LeRobot data set; a file or a folder
columns: null    # a YAML file, or a mapping, of the task's entries to columns and units
calibration: null # LeRobot's file for the arm that was recorded; usually the numbers show enough
units: null      # of a LeRobot data set's joints, degrees or percent; usually the numbers show that
max_relative_target: null # as given to lerobot-record, which stores actions before that limit
fit: null        # which of the randomization's terms; by default all that can be
servos: null     # also try a servo for each joint; by default unless fit= is given
correction: true # and a learned correction of the servos
margin: 0.15     # a fitted range reaches at least this share either side of the fit
window_steps: 4  # simulated from each measured state
windows: 256     # at most; those with the most motion
engine: mujoco
threads: 0       # 0 uses every core
out: null        # the folder; by default a new dated one under runs/
overwrite: false
