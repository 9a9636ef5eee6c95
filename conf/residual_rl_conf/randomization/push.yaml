# Each term is drawn anew for every episode. docs/randomization.md lists the parameters.
friction: {parameter: friction, target: object_table, distribution: log_uniform, low: 0.1, high: 1.0}
mass: {parameter: mass, target: object, distribution: uniform, low: 0.5, high: 2.0}
position_noise:
  parameter: sensor_noise
  target: [grip_position, object_position]
  distribution: constant
  value: 0.002
# The link to the robot: up to 80 ms of latency, ramped targets or not, and other servos.
target_delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 2.0}
target_ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
servo_gain: {parameter: servo_stiffness, distribution: log_uniform, low: 0.4, high: 4.0}
servo_lag: {parameter: servo_lag, distribution: log_uniform, low: 0.6, high: 2.0}
joint_lag: {parameter: joint_lag, distribution: log_uniform, low: 0.5, high: 2.0}
# Raise this for a controller that needs whole control steps to answer.
action_delay: {parameter: action_delay, distribution: integer, low: 0, high: 0}
