height: {parameter: plate_height, distribution: uniform, low: -0.006, high: 0.006}
force_noise: {parameter: sensor_noise, target: wrist_force, distribution: constant, value: 0.2}
servo_stiffness: {parameter: servo_stiffness, distribution: log_uniform, low: 0.5, high: 4.0}
servo_lag: {parameter: servo_lag, distribution: log_uniform, low: 0.6, high: 1.5}
delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 2.0}
ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
