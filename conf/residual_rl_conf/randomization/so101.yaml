# What residual_rl.identify fitted to a recording of one real arm; docs/so101.md has the method.
# Yours differs, so fit it too. The payload and the noise are guesses.
payload: {parameter: payload, distribution: uniform, low: 0.0, high: 0.05}
position_noise: {parameter: sensor_noise, distribution: constant, target: joint_position, value: 0.0005}
velocity_noise: {parameter: sensor_noise, distribution: constant, target: joint_velocity, value: 0.03}
delay: {parameter: target_delay, distribution: uniform, low: 0.371, high: 1.371}
gain_shoulder_pan: {parameter: servo_gain, distribution: log_uniform, target: shoulder_pan, low: 9.17, high: 12.13}
damping_shoulder_pan: {parameter: servo_damping, distribution: log_uniform, target: shoulder_pan, low: 0.7413, high: 0.9804}
rotor_inertia_shoulder_pan: {parameter: rotor_inertia, distribution: log_uniform, target: shoulder_pan, low: 0.005793, high: 0.02349}
dry_friction_shoulder_pan: {parameter: dry_friction, distribution: log_uniform, target: shoulder_pan, low: 0.04218, high: 0.09774}
load_friction_shoulder_pan: {parameter: load_friction, distribution: uniform, target: shoulder_pan, low: 0.0, high: 0.3244}
backlash_shoulder_pan: {parameter: backlash, distribution: uniform, target: shoulder_pan, low: 0.0, high: 0.006766}
offset_shoulder_pan: {parameter: servo_offset, distribution: uniform, target: shoulder_pan, low: -0.007327, high: -0.001606}
gain_shoulder_lift: {parameter: servo_gain, distribution: log_uniform, target: shoulder_lift, low: 9.382, high: 12.41}
damping_shoulder_lift: {parameter: servo_damping, distribution: log_uniform, target: shoulder_lift, low: 0.7001, high: 0.9259}
rotor_inertia_shoulder_lift: {parameter: rotor_inertia, distribution: log_uniform, target: shoulder_lift, low: 0.002172, high: 0.008809}
dry_friction_shoulder_lift: {parameter: dry_friction, distribution: log_uniform, target: shoulder_lift, low: 0.04983, high: 0.1233}
load_friction_shoulder_lift: {parameter: load_friction, distribution: uniform, target: shoulder_lift, low: 0.455, high: 0.6155}
offset_shoulder_lift: {parameter: servo_offset, distribution: uniform, target: shoulder_lift, low: -0.01193, high: -0.001353}
torque_limit_shoulder_lift: {parameter: torque_limit, distribution: log_uniform, target: shoulder_lift, low: 2.627, high: 4.145}
gain_elbow_flex: {parameter: servo_gain, distribution: log_uniform, target: elbow_flex, low: 8.738, high: 11.56}
damping_elbow_flex: {parameter: servo_damping, distribution: log_uniform, target: elbow_flex, low: 0.6209, high: 0.912}
rotor_inertia_elbow_flex: {parameter: rotor_inertia, distribution: log_uniform, target: elbow_flex, low: 0.01006, high: 0.04079}
dry_friction_elbow_flex: {parameter: dry_friction, distribution: log_uniform, target: elbow_flex, low: 0.3091, high: 0.567}
offset_elbow_flex: {parameter: servo_offset, distribution: uniform, target: elbow_flex, low: -0.001182, high: 0.02503}
torque_limit_elbow_flex: {parameter: torque_limit, distribution: log_uniform, target: elbow_flex, low: 2.078, high: 5.09}
gain_wrist_flex: {parameter: servo_gain, distribution: log_uniform, target: wrist_flex, low: 6.37, high: 8.653}
damping_wrist_flex: {parameter: servo_damping, distribution: log_uniform, target: wrist_flex, low: 0.4066, high: 0.6796}
rotor_inertia_wrist_flex: {parameter: rotor_inertia, distribution: log_uniform, target: wrist_flex, low: 0.002788, high: 0.01131}
dry_friction_wrist_flex: {parameter: dry_friction, distribution: log_uniform, target: wrist_flex, low: 0.111, high: 0.2173}
load_friction_wrist_flex: {parameter: load_friction, distribution: uniform, target: wrist_flex, low: 0.1266, high: 0.3455}
offset_wrist_flex: {parameter: servo_offset, distribution: uniform, target: wrist_flex, low: -0.01541, high: 0.002451}
torque_limit_wrist_flex: {parameter: torque_limit, distribution: log_uniform, target: wrist_flex, low: 1.39, high: 2.739}
gain_wrist_roll: {parameter: servo_gain, distribution: log_uniform, target: wrist_roll, low: 8.15, high: 10.78}
damping_wrist_roll: {parameter: servo_damping, distribution: log_uniform, target: wrist_roll, low: 0.634, high: 0.8384}
rotor_inertia_wrist_roll: {parameter: rotor_inertia, distribution: log_uniform, target: wrist_roll, low: 0.01121, high: 0.02547}
dry_friction_wrist_roll: {parameter: dry_friction, distribution: log_uniform, target: wrist_roll, low: 0.1041, high: 0.1483}
backlash_wrist_roll: {parameter: backlash, distribution: uniform, target: wrist_roll, low: 0.0, high: 0.004901}
offset_wrist_roll: {parameter: servo_offset, distribution: uniform, target: wrist_roll, low: -0.003066, high: 0.001632}
gain_gripper: {parameter: servo_gain, distribution: log_uniform, target: gripper, low: 11.73, high: 15.52}
damping_gripper: {parameter: servo_damping, distribution: log_uniform, target: gripper, low: 0.8002, high: 1.058}
rotor_inertia_gripper: {parameter: rotor_inertia, distribution: log_uniform, target: gripper, low: 0.01151, high: 0.02575}
dry_friction_gripper: {parameter: dry_friction, distribution: log_uniform, target: gripper, low: 0.1408, high: 0.2131}
load_friction_gripper: {parameter: load_friction, distribution: uniform, target: gripper, low: 0.2379, high: 0.398}
offset_gripper: {parameter: servo_offset, distribution: uniform, target: gripper, low: -0.0003169, high: 0.006193}
torque_limit_gripper: {parameter: torque_limit, distribution: log_uniform, target: gripper, low: 2.605, high: 4.509}
correction_shoulder_pan: {parameter: servo_correction, distribution: uniform, target: shoulder_pan, low: 0.5, high: 1.5, weights: [0.0, 0.0, -0.00358, 0.00067, -0.00016, 0.00079, 0.0, 0.0, 0.0, -0.00272, 0.00187]}
correction_shoulder_lift: {parameter: servo_correction, distribution: uniform, target: shoulder_lift, low: 0.5, high: 1.5, weights: [-0.0024, -0.00324, -0.00298, 0.00559, -0.0005, -0.00378, 0.0, 0.0, 0.0, 0.0031, -0.00059]}
correction_elbow_flex: {parameter: servo_correction, distribution: uniform, target: elbow_flex, low: 0.5, high: 1.5, weights: [0.0, 0.0, 0.0, 0.0, 0.00868, 0.00203, -0.00047, 0.00117, -0.02303, 0.00497, -0.00373]}
correction_wrist_flex: {parameter: servo_correction, distribution: uniform, target: wrist_flex, low: 0.5, high: 1.5, weights: [0.0, 0.0, 0.0, 0.0, 0.0, -0.00686, 0.00897, -0.01233, -0.0048, 0.00371, -0.00043]}
correction_wrist_roll: {parameter: servo_correction, distribution: uniform, target: wrist_roll, low: 0.5, high: 1.5, weights: [0.00531, -0.0002, -0.00089, 0.00193, 0.0, 0.0, 0.0, 0.0, 0.0, -0.00479, 0.00291]}
correction_gripper: {parameter: servo_correction, distribution: uniform, target: gripper, low: 0.5, high: 1.5, weights: [0.00561, -0.00303, -0.00376, -0.00528, -0.00425, 0.0, 0.0, 0.0, 0.0, -0.00162, 0.00571]}
