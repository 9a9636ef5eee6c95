# @package _global_
# Carry a block to a goal on the table or in the air, as in FetchPickAndPlace-v4.
defaults:
  - override /randomization: pick_and_place

env:
  name: pick_and_place
  task: fetch:PickAndPlace
  base: fetch:PickAndPlaceBase
  arm: servos     # or mocap: a weld draws the hand, as in Gymnasium-Robotics
  reward: shaped  # or sparse, dense
  bounds: {hand: 1.0, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  default_steps: {on_policy: 1200000, off_policy: 300000, after_stages: 1200000}
