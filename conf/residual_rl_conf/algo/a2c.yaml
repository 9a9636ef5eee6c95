# Settings without a comment are as in ppo.yaml.
name: a2c
envs: 64
rollout_steps: 16
gae_lambda: 0.9  # 1 gives n-step returns
actor_learning_rate: 4.0e-4
critic_learning_rate: 3.0e-3
initial_std: 0.4
noise_correlation: 0.0
entropy_weight: 0.0
recurrent: none
recurrent_size: 64
hidden: [128, 128]
layer_norm: false
discount: 0.96
reward_scale: 0.1
max_gradient_norm: 1.0
critic_warmup_steps: 40000
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.05}
