# Settings without a comment are as in ppo.yaml.
name: trpo
envs: 256
rollout_steps: 25
gae_lambda: 0.9
initial_std: 0.4
noise_correlation: 0.0
max_kl: 0.02        # of each step; it follows the learning rate's schedule
solver_steps: 10    # of conjugate gradient
damping: 0.1        # added to the Fisher matrix
curvature_every: 5  # one sample in this many measures the Fisher matrix
epochs: 2           # these three are for the critic
batch_size: 800
critic_learning_rate: 1.5e-3
hidden: [128, 128]
layer_norm: false
discount: 0.96
reward_scale: 0.1
max_gradient_norm: 1.0
critic_warmup_steps: 12800
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.05}
