# First guesses. residual_rl.identify fits them to recordings of your robot.
payload: {parameter: payload, distribution: uniform, low: 0.0, high: 0.075}
gain: {parameter: gain, target: all, distribution: log_uniform, low: 0.7, high: 1.4}
friction: {parameter: joint_friction, target: all, distribution: log_uniform, low: 0.5, high: 2.0}
delay: {parameter: target_delay, distribution: integer, low: 0, high: 3}
