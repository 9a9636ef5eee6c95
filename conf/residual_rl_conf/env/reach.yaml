# @package _global_
# Move the hand to a goal in the air, as in FetchReach-v4.
defaults:
  - override /randomization: reach

env:
  name: reach
  task: fetch:Reach
  base: fetch:ReachBase
  arm: servos     # or mocap: a weld draws the hand, as in Gymnasium-Robotics
  reward: shaped  # or sparse, dense
  bounds: {hand: 0.5, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  hidden: [finger_position, finger_velocity]  # from the actor; the fingers stay closed
  default_steps: {on_policy: 300000, off_policy: 60000}
