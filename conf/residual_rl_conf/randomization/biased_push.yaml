tracker_bias:
  parameter: sensor_bias
  target: [object_position.x, object_position.y]
  distribution: uniform
  low: -0.04
  high: 0.04
# The link to the robot: up to 80 ms of latency, ramped targets or not, and other servos.
target_delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 2.0}
target_ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
servo_gain: {parameter: servo_stiffness, distribution: log_uniform, low: 0.4, high: 4.0}
servo_lag: {parameter: servo_lag, distribution: log_uniform, low: 0.6, high: 2.0}
joint_lag: {parameter: joint_lag, distribution: log_uniform, low: 0.5, high: 2.0}
