# format_version: 1
# friction: 0.762; randomized from 0.643 to 0.904
# mass: the recordings do not determine it, so its range stays 0.5 to 2
# action_delay: 0 steps; randomized from 0 to 0
# target_delay: 1 steps; randomized from 1 to 1
friction:
  parameter: friction
  distribution: log_uniform
  target:
  - object_table
  low: 0.6432
  high: 0.9036
mass:
  parameter: mass
  distribution: uniform
  target:
  - object
  low: 0.5
  high: 2.0
action_delay:
  parameter: action_delay
  distribution: constant
  value: 0
position_noise:
  parameter: sensor_noise
  distribution: constant
  target:
  - grip_position
  - object_position
  value: 0.002
target_delay:
  parameter: target_delay
  distribution: constant
  value: 1
