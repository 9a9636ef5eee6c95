# @package _global_
# NoisyHook of "Residual Policy Learning" (Silver et al., 2018): observation noise of 0.025.
defaults:
  - hook
  - override /randomization: noisy_hook

env:
  name: noisy_hook
  note: "This base is faulty on purpose: it takes readings with 2.5 cm of noise at face value."
  bounds: {hand: 1.0, gripper: 0.0}
  default_steps: {on_policy: 2000000, off_policy: 600000}

history: 6  # the actor must average the noise away
algo:
  initial_std: 0.25
