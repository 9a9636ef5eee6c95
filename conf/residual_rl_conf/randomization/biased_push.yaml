tracker_bias:
  parameter: sensor_bias
  target: [object_position.x, object_position.y]
  distribution: uniform
  low: -0.04
  high: 0.04
