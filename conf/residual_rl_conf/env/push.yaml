# @package _global_
# Push a block to a goal on the table, as in FetchPush-v4.
defaults:
  - override /randomization: push

env:
  name: push
  task: fetch:Push
  base: fetch:PushBase
  reward: shaped  # or sparse, dense
  bounds: {hand: 0.5, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  hidden: [finger_position, finger_velocity]  # from the actor; the fingers stay closed
  default_steps: {on_policy: 1500000, off_policy: 500000}
