# @package _global_
defaults:
  - override /randomization: scara_pick

env:
  name: scara_pick
  task: task.py:Pick
  base: base.py:Controller
  model: model.xml
  control_period_s: 0.04
  episode_seconds: 2.2
  bounds: {position.shoulder: 0.03, position.elbow: 0.04, position.lift: 0.01}
  hidden: [tip_jacobian, cube_orientation, cube_spin]
  default_steps: {on_policy: 600000, off_policy: 200000, after_stages: 600000}
  default_episodes: {scoring: 300, sweep: 40}
  default_search: {generations: 24, population: 8, episodes: 24}

algo_defaults:
  ppo: {envs: 128, initial_std: 0.2}
evaluation: {episodes: 128, final_episodes: 300}
