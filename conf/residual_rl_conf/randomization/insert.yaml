hole_offset: {parameter: hole_offset, distribution: uniform, low: -0.003, high: 0.003}
hole_height: {parameter: hole_height, distribution: uniform, low: -0.001, high: 0.001}
grasp_offset: {parameter: peg_offset, distribution: uniform, low: -0.0005, high: 0.0005}
grasp_tilt: {parameter: peg_tilt, distribution: uniform, low: -0.015, high: 0.015}
friction: {parameter: friction, target: peg, distribution: uniform, low: 0.1, high: 0.6}
gain: {parameter: gain, target: all, distribution: log_uniform, low: 0.7, high: 1.4}
force_noise: {parameter: sensor_noise, target: wrist_force, distribution: uniform, low: 0.1, high: 0.5}
force_bias: {parameter: sensor_bias, target: wrist_force, distribution: normal, mean: 0.0, std: 0.2}
moment_noise: {parameter: sensor_noise, target: wrist_moment, distribution: uniform, low: 0.002, high: 0.01}
moment_bias: {parameter: sensor_bias, target: wrist_moment, distribution: normal, mean: 0.0, std: 0.003}
delay: {parameter: target_delay, distribution: integer, low: 0, high: 2}
ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
