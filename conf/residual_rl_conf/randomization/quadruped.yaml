roughness: {parameter: roughness, distribution: uniform, low: 0.0, high: 0.12}
payload: {parameter: payload, distribution: uniform, low: 0.0, high: 5.0}
balance: {parameter: center_of_mass, target: trunk, distribution: uniform, low: -0.03, high: 0.03}
friction: {parameter: friction, target: "ground*", distribution: uniform, low: 0.4, high: 1.2}
gain: {parameter: gain, target: all, distribution: log_uniform, low: 0.8, high: 1.25}
push: {parameter: push, target: trunk, distribution: uniform, low: 0.0, high: 800.0}
velocity_noise: {parameter: sensor_noise, target: [base_velocity, base_spin], distribution: uniform, low: 0.02, high: 0.1}
velocity_bias: {parameter: sensor_bias, target: base_velocity, distribution: normal, mean: 0.0, std: 0.02}
tilt_noise: {parameter: sensor_noise, target: base_orientation, distribution: uniform, low: 0.0, high: 0.005}
delay: {parameter: target_delay, distribution: integer, low: 0, high: 4}
ramp: {parameter: target_ramp, distribution: integer, low: 0, high: 1}
