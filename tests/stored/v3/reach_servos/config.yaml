format_version: 3
seed: 0
steps: 3200
base: scripted
engine: mujoco
device: cpu
threads: 1
history: 6
symmetry: true
privileged_critic: true
normalization: running
normalization_floor: 0.01
penalties:
  size: 0.02
  jerk: 0.02
evaluation:
  times: 2
  episodes: 64
  final_episodes: 64
adr:
  enabled: false
  success: 0.7
  episodes: 40
  most: 4.0
recipe: full
stages:
  retune: true
  predictor: true
  retune_again: true
  trim: false
  derive: true
  margins: true
  enough: 1.0
  patience: null
deadline: true
replay_failures: true
pixels: false
logs: null
demos: null
agent_demos: null
cloning:
  updates: 0
  batch_size: 256
  learning_rate: 0.002
  validation: 0.1
finetuned_from: null
minutes: null
env:
  name: reach
  task: fetch:Reach
  base: fetch:ReachBase
  base_params:
    gain: 30.0
  written_params: {}
  found_numbers: null
  base_options: {}
  base_ranges: {}
  base_chunks:
    steps: 0
    latency_steps: 0
    batched: false
    process: false
  bounds:
    hand: 0.5
    gripper: 0.0
  limits: {}
  guards:
    speed_share: 1.0
    tracking_rad: 0.41
    simulated: true
  action_repeat: 1
  rescale_actions: false
  vision:
    cameras: []
    estimates: []
    known: []
    estimator: null
    texture_set: 0
    perturbation_m: 0.005
    perturbation_rad: 0.01
    mirrored: false
  hidden:
  - finger_position
  - finger_velocity
  residual_off_in: []
  default_steps:
    on_policy: 3200
    off_policy: 60000
  default_episodes:
    scoring: 1000
    sweep: 40
  default_search:
    generations: 9
    population: 32
    episodes: 8
    spread: 0.25
    stops_early: false
  note: ''
  reward: shaped
  episode_steps: 14
  physics_step_s: null
  arm: servos
  finger_speed: 0.2
randomization:
  position_noise:
    parameter: sensor_noise
    distribution: constant
    target:
    - grip_position
    value: 0.002
  target_delay:
    parameter: target_delay
    distribution: uniform
    low: 0.0
    high: 2.0
  target_ramp:
    parameter: target_ramp
    distribution: integer
    low: 0.0
    high: 1.0
  servo_gain:
    parameter: servo_stiffness
    distribution: log_uniform
    low: 0.4
    high: 4.0
  servo_lag:
    parameter: servo_lag
    distribution: log_uniform
    low: 0.6
    high: 2.0
  joint_lag:
    parameter: joint_lag
    distribution: log_uniform
    low: 0.5
    high: 2.0
  action_delay:
    parameter: action_delay
    distribution: integer
    low: 0.0
    high: 0.0
algo:
  name: ppo
  envs: 16
  hidden:
  - 16
  layer_norm: false
  discount: 0.9642857142857143
  reward_scale: 0.1
  critic_learning_rate: 0.0015
  max_gradient_norm: 1.0
  critic_warmup_steps: 672
  popart: false
  schedules:
    learning_rate:
      kind: linear
      start: 1.0
      end: 0.05
      over: 1.0
  rollout_steps: 14
  initial_std: 0.35
  noise_correlation: 0.85
  actor_learning_rate: 0.0005
  entropy_weight: 0.0
  gae_lambda: 0.9
  recurrent: none
  recurrent_size: 64
  epochs: 4
  batch_size: 800
  clip_range: 0.2
  max_kl: 0.05
