# @package _global_
defaults:
  - override /randomization: gantry_push

env:
  name: gantry_push
  task: task.py:Push
  base: base.py:Controller
  model: model.xml
  control_period_s: 0.04
  episode_seconds: 2.4
  bounds: {position: 0.01}
  hidden: [tip_jacobian, puck_orientation, puck_spin]
  default_steps: {on_policy: 600000, off_policy: 200000, after_stages: 600000}
  default_episodes: {scoring: 300, sweep: 40}
  default_search: {generations: 24, population: 8, episodes: 24}

algo_defaults:
  ppo: {envs: 128, initial_std: 0.2}
evaluation: {episodes: 128, final_episodes: 300}
