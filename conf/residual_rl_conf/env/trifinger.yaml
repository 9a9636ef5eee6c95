# @package _global_
# Move a cube to a goal with three fingers, as in the Real Robot Challenge 2020.
defaults:
  - override /randomization: trifinger

env:
  name: trifinger
  task: trifinger:TriFinger
  base: trifinger:TriFingerBase
  difficulty: 3        # 1: on the floor, 2: one point in the air, 3: any position, 4: full pose
  action_type: torque  # or position, torque_and_position
  frame_skip: 20       # milliseconds between commands
  reward: shaped       # or cost
  episode_seconds: null  # in training and tuning; by default 4, and 14 at difficulty 4
  scoring_seconds: 120
  bounds: {torque: 0.2, position: 0.02}  # the largest correction, in N m and rad
  base_params: {regrasp_angle: 0.6}   # a larger turn gets a grasp of its own; pi means never
  residual_off_in: [choose, recover]  # phases of the base
  hidden: [cube_x_axis, cube_y_axis, cube_z_axis, goal_x_axis, goal_y_axis, goal_z_axis]
  default_steps: {on_policy: 5000000, off_policy: 600000}
  default_episodes: {scoring: 100, sweep: 24}
  default_search: {generations: 25, population: 12, episodes: 20, spread: 0.15}

stages: {derive: false}  # the learner's settings below were chosen for this task
replay_failures: true    # the few heavy, slippery cubes make most of the cost
history: 1
algo:
  discount: 0.98
  reward_scale: 0.05
algo_defaults:
  ppo: {initial_std: 0.2, gae_lambda: 0.88, actor_learning_rate: 8.0e-4}
evaluation:
  times: 5
  episodes: 128
  final_episodes: 24
