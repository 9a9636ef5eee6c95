# Settings without a comment are as in td3.yaml.
name: sac
envs: 64
replay_size: 1000000
batch_size: 256
updates_per_step: 0.025            # the ratio of updates to data
n_step: 5
hindsight_goals: 0
actor_learning_rate: 5.0e-4
critic_learning_rate: 1.0e-3
critics: 2
target_critics: 2                  # how many, at random, a target takes the least of
critic_input: residual
actor_l2: 0.02
actor_delay: 1
target_rate: 0.01
initial_std: 0.4                   # before the tanh
initial_temperature: 0.01
temperature_learning_rate: 1.0e-3
target_entropy: -0.3               # for each entry of the residual
entropy_in_target: true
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
