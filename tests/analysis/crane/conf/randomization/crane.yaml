# None of these makes an episode fail.
payload: {parameter: payload, distribution: uniform, low: 0.0, high: 0.3}
noise: {parameter: sensor_noise, target: joint_position, distribution: constant, value: 0.0005}
delay: {parameter: target_delay, distribution: uniform, low: 0.0, high: 0.5}
