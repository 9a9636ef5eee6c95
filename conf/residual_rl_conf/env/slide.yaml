# @package _global_
# Strike a puck so that it comes to rest on a goal out of reach, as in FetchSlide-v4.
defaults:
  - override /randomization: slide

env:
  name: slide
  task: fetch:Slide
  base: fetch:SlideBase
  reward: shaped  # or sparse, dense
  bounds: {hand: 1.0, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  hidden: [finger_position, finger_velocity]  # from the actor; the fingers stay closed
  default_steps: {on_policy: 4000000, off_policy: 800000}

algo:
  discount: 0.98  # the reward comes long after the moves that earn it
