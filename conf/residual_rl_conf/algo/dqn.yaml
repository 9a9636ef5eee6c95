# Settings without a comment are as in td3.yaml.
name: dqn
envs: 64
replay_size: 1000000
batch_size: 256
updates_per_step: 0.04
n_step: 3
target_rate: 0.02
critic_learning_rate: 1.0e-3
double: true
exploration: epsilon_greedy  # or boltzmann, parameter
levels: [0.5, 1.0]           # the table: zero, and these shares of the bound along each axis
dueling: true
epsilon: 1.0                 # the share of random choices, before its schedule
temperature: 0.1             # boltzmann only, in units of scaled value
hidden: [128, 128]
layer_norm: true
discount: 0.96
reward_scale: 0.1
max_gradient_norm: 10.0
critic_warmup_steps: 10000
demo_share: 0.25                 # of each batch, with demos=
priority_exponent: 0.0           # above 0, replay is drawn by its error to this power
importance_exponent: 0.4         # how far that is corrected for at first; it rises to 1
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.1}
  exploration: {kind: linear, start: 0.6, end: 0.05, over: 0.6}
