# @package _global_
# NoisyHook of "Residual Policy Learning" (Silver et al., 2018): observation noise of 0.025.
defaults:
  - hook
  - override /randomization: noisy_hook

env:
  name: noisy_hook
  arm: mocap  # as published
  note: "This base is faulty on purpose: it takes readings with 2.5 cm of noise at face value."
  base_params: {hover_tolerance: 0.04, grasp_tolerance: 0.04, close_steps: 2.5}  # for that hand
  bounds: {hand: 1.0, gripper: 0.0}
  # Fewer inputs leave the actor less noise to see through.
  hidden: [object_from_grip, object_rotation, object_spin, hook_position, hook_spin, finger_velocity]
  default_steps: {on_policy: 1500000, off_policy: 600000}

history: 2
penalties: {size: 0.0, jerk: 0.3}  # the residual's job is to cancel the base's jitter
