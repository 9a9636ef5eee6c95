# @package _global_
# Keep to a commanded velocity over rough ground for 5 s, with a load, pushes and a delay.
defaults:
  - override /randomization: quadruped

env:
  name: quadruped
  task: quadruped:A1
  base: quadruped:Trot
  ground: rough                # or floor
  top_speed: [1.0, 0.4, 1.0]   # forwards and sideways in m/s, and yaw in rad/s
  bounds: {foot: 0.06}         # the largest correction of a foot's place, in metres
  hidden: [joint_position, joint_velocity, base_orientation]
  default_steps: {on_policy: 1500000, off_policy: 400000}
  default_episodes: {scoring: 500, sweep: 40}
  default_search: {generations: 36, population: 24, episodes: 8, spread: 0.08}

history: 2
# Velocity error is worth lowering at any success rate. A trim of twelve foot entries is slow.
stages: {enough: 1.0, trim: false, derive: false}
algo_defaults:
  ppo: {gae_lambda: 0.8, actor_learning_rate: 5.0e-4}
evaluation: {times: 3, episodes: 128, final_episodes: 500}
