# SAC for scarce data, after RLPD (Ball et al., 2023) and ResFiT (Ankile et al., 2025).
defaults:
  - sac
  - _self_

envs: 32
updates_per_step: 0.1
batch_size: 384
demo_share: 0.5
n_step: 3
discount: 0.95
hindsight_goals: 1  # where the task has a goal
actor_delay: 2
actor_l2: 0.0
target_rate: 0.02
initial_std: 0.6    # wide exploration shows the critics what a correction does
target_entropy: 0.3
entropy_in_target: false
critic_warmup_steps: 3000
schedules:
  residual_on: {kind: linear, start: 0.0, end: 1.0, over: 0.04}
