# @package _global_
defaults:
  - override /randomization: crane

env:
  name: crane
  task: task.py:Place
  base: base.py:Crane
  model: model.xml
  episode_seconds: 2.0
  bounds: {position: 0.02}
  hidden: [tip_jacobian, tip_position]
  default_steps: {on_policy: 60000}
  default_episodes: {scoring: 64, sweep: 0}
  default_search: {generations: 4, population: 6, episodes: 8}
