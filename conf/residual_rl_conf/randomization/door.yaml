handle_offset: {parameter: handle_offset, distribution: uniform, low: -0.04, high: 0.04}
# The model's round bolt slips past the frame early if the door is pushed. A square one would not.
bolt_length: {parameter: bolt_length, distribution: uniform, low: 0.0, high: 0.004}
handle_size: {parameter: size, target: handle, distribution: uniform, low: 0.85, high: 1.15}
door_mass: {parameter: mass, target: door, distribution: log_uniform, low: 0.5, high: 2.0}
hinge_spring: {parameter: stiffness, target: hinge, distribution: log_uniform, low: 0.4, high: 2.5}
hinge_damping: {parameter: damping, target: hinge, distribution: log_uniform, low: 0.4, high: 2.5}
hinge_friction: {parameter: joint_friction, target: hinge, distribution: log_uniform, low: 0.4, high: 2.5}
latch_spring: {parameter: stiffness, target: latch, distribution: log_uniform, low: 0.5, high: 2.0}
latch_damping: {parameter: damping, target: latch, distribution: log_uniform, low: 0.5, high: 2.0}
latch_friction: {parameter: joint_friction, target: latch, distribution: log_uniform, low: 0.5, high: 2.0}
handle_error: {parameter: sensor_bias, target: handle_position, distribution: normal, mean: 0.0, std: 0.005}
# The link to the robot: up to 80 ms of latency, ramped targets or not, and other servos.
target_delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 1.6}
target_ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
servo_gain: {parameter: servo_stiffness, distribution: log_uniform, low: 0.4, high: 4.0}
servo_lag: {parameter: servo_lag, distribution: log_uniform, low: 0.6, high: 2.0}
joint_lag: {parameter: joint_lag, distribution: log_uniform, low: 0.5, high: 2.0}
# Raise this for a controller that needs whole control steps to answer.
action_delay: {parameter: action_delay, distribution: integer, low: 0, high: 0}
