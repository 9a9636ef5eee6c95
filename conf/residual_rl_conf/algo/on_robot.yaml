# SAC as residual_rl.finetune uses it: many updates, and an actor that leaves its start slowly.
defaults:
  - sac
  - _self_

envs: 1
updates_per_step: 1.0
hindsight_goals: 2
n_step: 6
discount: 0.98
critic_input: command
critic_warmup_steps: 4000
actor_learning_rate: 3.0e-4
actor_delay: 2
actor_l2: 0.3
target_rate: 0.02
initial_std: 0.3
entropy_in_target: false
schedules:
  actor_l2: {kind: exponential, end: 0.1}
