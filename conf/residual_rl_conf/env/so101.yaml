# @package _global_
# The SO-101 arm follows a path with its tip, at LeRobot's 30 steps a second.
defaults:
  - override /randomization: so101

env:
  name: so101
  task: so101:FollowPath
  base: so101:PathBase
  objective: tracking_error  # or success: the tip ends within tolerance_m of the goal
  tolerance_m: 0.005
  episode_seconds: 3.0
  bounds: {position: 0.1, position.wrist_roll: 0.0, position.gripper: 0.0}  # in rad
  hidden: [tip_jacobian, tip_position, desired_velocity, desired_acceleration]
  default_steps: {on_policy: 600000, off_policy: 200000}
  default_episodes: {scoring: 300, sweep: 40}
  default_search: {generations: 12, population: 16, episodes: 24}

stages: {derive: false}  # the learner's settings below were chosen for this task
history: 4
algo:
  discount: 0.9  # a servo answers within a few steps
  reward_scale: 1.0
algo_defaults:
  ppo: {envs: 128, initial_std: 0.15, gae_lambda: 0.8}
evaluation: {episodes: 128, final_episodes: 300}
