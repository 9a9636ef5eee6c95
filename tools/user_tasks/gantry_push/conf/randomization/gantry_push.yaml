mass: {parameter: mass, target: puck, distribution: log_uniform, low: 0.5, high: 2.0}
friction: {parameter: friction, target: puck, distribution: uniform, low: 0.2, high: 0.6}
camera_noise: {parameter: sensor_noise, target: puck_position, distribution: constant, value: 0.001}
camera_bias: {parameter: sensor_bias, target: puck_position, distribution: normal, mean: 0.0, std: 0.0015}
servo_stiffness: {parameter: servo_stiffness, distribution: log_uniform, low: 0.5, high: 4.0}
servo_lag: {parameter: servo_lag, distribution: log_uniform, low: 0.6, high: 1.5}
delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 2.0}
ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
