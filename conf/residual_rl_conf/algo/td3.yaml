name: td3
envs: 64                         # simulations stepped together
replay_size: 1000000             # steps
batch_size: 256
updates_per_step: 0.025          # for each step of each simulation
n_step: 5
hindsight_goals: 0               # relabelled copies of each episode
hidden: [128, 128]
layer_norm: true
discount: 0.96
reward_scale: 0.1
actor_learning_rate: 5.0e-4
critic_learning_rate: 1.0e-3
max_gradient_norm: 10.0
critic_warmup_steps: 10000       # the actor stays still for this long
critics: 2                       # the target is their minimum
critic_l2: 0.0                   # weight decay
actor_l2: 0.05                   # on the residual's mean square, in the actor's loss
actor_delay: 2                   # critic updates for each actor update
target_rate: 0.02
target_noise: 0.1
target_noise_clip: 0.3
noise: gaussian                  # or ornstein_uhlenbeck, parameter, or mixed: those two
noise_std: 0.3                   # as a share of the residual's bound
noise_reversion: 0.5             # Ornstein-Uhlenbeck only: the share that decays in a step
critic_input: residual           # or command: base plus residual
demo_share: 0.25                 # of each batch, with demos=
priority_exponent: 0.0           # above 0, replay is drawn by its error to this power
importance_exponent: 0.4         # how far that is corrected for at first; it rises to 1
popart: false                    # normalize the critic's values
schedules:                       # factors over the run; docs/learning.md lists them
  learning_rate: {kind: linear, end: 0.1}
