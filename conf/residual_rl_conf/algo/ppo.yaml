name: ppo
envs: 256                        # simulations stepped together
rollout_steps: 25                # of each simulation, between updates
epochs: 4
batch_size: 800
hidden: [128, 128]
layer_norm: false
discount: 0.96
gae_lambda: 0.9
reward_scale: 0.1
actor_learning_rate: 1.0e-3
critic_learning_rate: 1.5e-3
max_gradient_norm: 1.0
critic_warmup_steps: 12800       # the actor stays still for this long
clip_range: 0.2
max_kl: 0.05                     # beyond this, the actor skips the remaining epochs
initial_std: 0.4                 # of exploration, as a share of the residual's bound
noise_correlation: 0.0           # of that noise, from one step to the next
entropy_weight: 0.0
recurrent: none                  # or gru, lstm
recurrent_size: 64
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.05}
