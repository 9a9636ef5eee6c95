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
  default_steps: {on_policy: 2000000, off_policy: 400000}
  default_episodes: {scoring: 500, sweep: 40}
  default_search: {generations: 36, population: 24, episodes: 8, spread: 0.08}

history: 2
algo_defaults:
  ppo: {envs: 256}
evaluation: {times: 5, episodes: 128, final_episodes: 500}
