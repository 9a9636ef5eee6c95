# TD3's update without its three additions. td3.yaml explains the settings.
defaults:
  - td3
  - _self_

name: ddpg
critics: 1
actor_delay: 1
target_noise: 0.0
target_rate: 0.01
critic_l2: 1.0e-6
noise: ornstein_uhlenbeck
