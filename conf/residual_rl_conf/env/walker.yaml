# @package _global_
# A planar human with 18 muscles goes forward for 10 s, as in the Learning to Run challenge.
defaults:
  - override /randomization: walker

env:
  name: walker
  task: walker:Walker
  base: walker:ReflexBase
  objective: walk   # at target_speed with least effort; or run, as far as possible
  reward: shaped    # or plain
  target_speed: 1.25
  distance_share: 0.7  # of the distance at that speed, which a success must cover
  fall_penalty: 2.0
  obstacles: 0      # the challenge had 3, and later 10
  action_repeat: 2  # 10 ms steps for each command
  physics_step_s: 0.005
  centring_entry: false
  bounds: {excitation: 0.5}  # the largest correction; excitations run from 0 to 1
  hidden: [pelvis_x, pelvis_advance, muscle_length, ligament_torque]
  default_steps: {on_policy: 2500000, off_policy: 600000}
  default_episodes: {scoring: 200, sweep: 40}
  default_search: {generations: 60, population: 24, episodes: 8, spread: 0.04}

stages: {derive: false}  # the learner's settings below were chosen for this task
history: 0
algo:
  discount: 0.985
  reward_scale: 1.0
algo_defaults:
  ppo: {initial_std: 0.2, actor_learning_rate: 5.0e-4, gae_lambda: 0.92}
  ddpg:
    envs: 64
    updates_per_step: 0.04
    n_step: 8
    actor_learning_rate: 3.0e-4
    actor_l2: 1.0  # with less, the actor follows the young critic's errors into standing still
    noise: mixed
    noise_std: 0.1
    noise_reversion: 0.2
penalties: {size: 0.002, jerk: 0.002}
evaluation:
  episodes: 100
  final_episodes: 200
