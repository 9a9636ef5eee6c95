format_version: 1
settings:
  robot:
    name: sim
    engine: null
    real_time: null
  algo:
    name: sac
    envs: 1
    replay_size: 1000000
    batch_size: 256
    updates_per_step: 1.0
    n_step: 6
    hindsight_goals: 0
    actor_learning_rate: 5.0e-05
    critic_learning_rate: 0.0005
    critics: 2
    target_critics: 2
    critic_input: command
    actor_l2: 0.3
    actor_delay: 4
    target_rate: 0.04
    initial_std: 0.15
    initial_temperature: 0.002
    temperature_learning_rate: 0.001
    target_entropy: -0.8
    entropy_in_target: false
    hidden:
    - 128
    - 128
    layer_norm: true
    discount: 0.98
    reward_scale: 0.05
    max_gradient_norm: 10.0
    critic_warmup_steps: 500
    demo_share: 0.5
    priority_exponent: 0.0
    importance_exponent: 0.4
    popart: false
    schedules:
      learning_rate:
        kind: linear
        end: 0.1
      actor_l2:
        kind: exponential
        end: 0.1
  run: runs/start
  resume: null
  checkpoint: best
  minutes: 0.02
  logs: null
  stages:
    refit: true
    predictor: false
    residual: null
  steps: null
  threads: 1
  seed: 0
  ramp_seconds: 0.1
  goal: null
  operator: null
  guards: {}
  out: null
given:
- run
- out
- minutes
- ramp_seconds
- threads
