defaults:
  - quiet_hydra
  - robot: sim
  - algo: on_robot
  - randomization: null
  - _self_

run: null         # a run folder, with a plain actor
checkpoint: best  # best, latest, or a step
minutes: 30       # of the robot's driving
logs: null        # earlier rollout logs, to learn from first
seed: 0
ramp_seconds: 10  # these four are as for rollout
goal: null
operator: null
guards: {}
out: null         # the new run folder; by default a new dated one under runs/
