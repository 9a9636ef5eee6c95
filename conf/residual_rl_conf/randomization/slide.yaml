# The puck is out of reach once it slides, so a 10% error in friction is a 10% error in distance.
friction: {parameter: friction, target: object_table, distribution: uniform, low: 0.09, high: 0.11}
mass: {parameter: mass, target: object, distribution: uniform, low: 0.5, high: 2.0}
action_delay: {parameter: action_delay, distribution: integer, low: 0, high: 2}
position_noise:
  parameter: sensor_noise
  target: [grip_position, object_position]
  distribution: constant
  value: 0.002
