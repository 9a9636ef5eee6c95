# SAC for scarce data, after RLPD (Ball et al., 2023) and ResFiT (Ankile et al., 2025).
defaults:
  - sac
  - _self_

envs: 16
updates_per_step: 0.5
critics: 5
critic_input: command
actor_delay: 2
target_rate: 0.02
entropy_in_target: false
critic_warmup_steps: 5000
schedules:
  residual_on: {kind: linear, start: 0.0, end: 1.0, over: 0.04}
