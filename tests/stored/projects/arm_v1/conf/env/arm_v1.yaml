# @package _global_
defaults:
  - override /randomization: arm_v1

env:
  name: arm_v1
  task: task.py:Reach
  base: base.py:Controller  # or a function, FILE.onnx or a bundle
  model: model.xml
  control_period_s: 0.04
  episode_seconds: 2.0
  bounds: {position: 0.1}   # the largest correction of a joint's target
  hidden: [tip_jacobian, tip_position]
  default_steps: {on_policy: 600000, off_policy: 200000}
  default_episodes: {scoring: 300, sweep: 40}
  default_search: {generations: 10, population: 8, episodes: 24}

algo_defaults:
  ppo: {envs: 128, initial_std: 0.2}
evaluation: {episodes: 128, final_episodes: 300}
