friction: {parameter: friction, target: object_table, distribution: log_uniform, low: 0.1, high: 1.0}
mass: {parameter: mass, target: object, distribution: uniform, low: 0.5, high: 2.0}
action_delay: {parameter: action_delay, distribution: integer, low: 0, high: 2}
target_delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 1.0}
position_noise:
  parameter: sensor_noise
  target: [grip_position, object_position, hook_position]
  distribution: constant
  value: 0.002
