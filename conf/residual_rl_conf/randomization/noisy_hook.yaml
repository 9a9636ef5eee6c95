noise:
  parameter: sensor_noise
  target: [object_position.x, object_position.y, hook_position, hook_rotation]
  distribution: constant
  value: 0.025
