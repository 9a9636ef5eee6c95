# @package _global_
# Pick up a hook and use it to draw in a block that the arm cannot reach.
defaults:
  - override /randomization: hook

env:
  name: hook
  task: fetch:Hook
  base: fetch:HookBase
  arm: servos     # or mocap: a weld draws the hand, as in Gymnasium-Robotics
  reward: shaped  # or sparse, dense
  bounds: {hand: 0.5, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  default_steps: {on_policy: 1500000, off_policy: 400000}

algo:
  discount: 0.98  # the reward comes long after the moves that earn it
algo_defaults:
  # Returns are noisy, so lean on the critic, which sees the truth.
  ppo: {gae_lambda: 0.7, actor_learning_rate: 4.0e-4, initial_std: 0.35}
evaluation:
  times: 6  # episodes are long
  final_episodes: 500
