# Settings without a comment are as in ppo.yaml.
name: sarsa
envs: 256
rollout_steps: 10
epochs: 2
batch_size: 640
gae_lambda: 0.7              # 0 gives one-step SARSA
critic_learning_rate: 1.0e-3
exploration: epsilon_greedy  # or boltzmann
levels: [0.5, 1.0]           # the table: zero, and these shares of the bound along each axis
dueling: true
epsilon: 1.0                 # the share of random choices, before its schedule
temperature: 0.1             # boltzmann only, in units of scaled value
hidden: [128, 128]
layer_norm: true
discount: 0.96
reward_scale: 0.1
max_gradient_norm: 10.0
critic_warmup_steps: 12800
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.05}
  exploration: {kind: linear, start: 0.6, end: 0.05, over: 0.8}
