# @package _global_
# The miscalibrated PickAndPlace of "Residual Policy Learning" (Silver et al., 2018).
defaults:
  - pick_and_place
  - override /randomization: none

# The fault is that the whole arm shakes the block loose, which the lean model cannot show.
engine: reference
evaluation: {times: 5, episodes: 128, final_episodes: 200}  # fewer, as that model is slow

env:
  name: pick_and_place_miscalibrated
  arm: mocap  # as published
  note: "This base is faulty on purpose: its carrying gain is five times too high."
  base_params: {carry_gain: 136.0, hover: 0.0576, grasp_tolerance: 0.0407, close_steps: 2.37}
  default_steps: {on_policy: 200000, off_policy: 80000, after_stages: 1000000}
