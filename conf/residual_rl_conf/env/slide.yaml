# @package _global_
# Strike a puck so that it comes to rest on a goal out of reach, as in FetchSlide-v4.
defaults:
  - override /randomization: slide

env:
  name: slide
  task: fetch:Slide
  base: fetch:SlideBase
  arm: mocap      # or servos, whose joints are too slow for the far goals
  reward: shaped  # or sparse, dense
  bounds: {hand: 1.0, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  # From the actor: the fingers stay closed, and the puck is round.
  hidden: [finger_position, finger_velocity, object_rotation, object_spin]
  default_steps: {on_policy: 3500000, off_policy: 800000}

# The derived exploration lasts for several steps. It spoils a strike, and the policy learns to shake.
stages: {derive: false}
algo:
  discount: 0.98  # the reward comes long after the moves that earn it
algo_defaults:
  ppo:
    envs: 128
    rollout_steps: 50
    discount: 0.99
    critic_warmup_steps: 19200
    actor_learning_rate: 5.0e-4
    initial_std: 0.25
