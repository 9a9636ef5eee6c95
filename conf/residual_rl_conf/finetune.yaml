defaults:
  - quiet_hydra
  - robot: sim
  - algo: on_robot
  - randomization: null
  - _self_

run: null         # the run to start from
resume: null      # or a folder of this command, to go on with
checkpoint: best  # best, latest, or a step
minutes: 30       # of the robot's driving, at most. Computing comes on top
logs: null        # earlier rollout logs, to learn from too
stages:           # each makes a challenger, which must beat the best policy so far on the robot
  refit: true     # fit the simulator to the logs, and train there
  predictor: false  # fit the predictor to the robot's own motion
  residual: null  # explore on the robot, with algo; by default only if you give an algo setting
steps: null       # of the training in the refitted simulator; by default the run's
threads: 0        # cores for that; 0 uses all
seed: 0
ramp_seconds: 10  # these five are as for rollout
goal: null
operator: null
accept: []
guards: {}
out: null         # the new run folder; by default a new dated one under runs/
