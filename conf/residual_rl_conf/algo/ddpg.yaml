# TD3's update without its three additions. td3.yaml explains the settings.
defaults:
  - td3
  - _self_

name: ddpg
envs: 32
updates_per_step: 0.05
n_step: 3
actor_l2: 0.01
critics: 1
actor_delay: 1
target_noise: 0.0
target_rate: 0.01
critic_l2: 1.0e-6
noise: ornstein_uhlenbeck
