# PPO on the reward of a discriminator that tells the policy from demos=PATH.
defaults:
  - ppo
  - _self_

name: gail
rollout_steps: 12
batch_size: 768
epochs: 3
discount: 0.98
gae_lambda: 0.8
initial_std: 0.3
task_reward_share: 0.0             # the rest is the discriminator's
discriminator_learning_rate: 1.0e-3
discriminator_updates: 12          # after each rollout; with fewer, the policy overshoots
gradient_penalty: 0.02             # on its slope at the demonstrations
