format_version: 2
seed: 0
steps: 1600
base: scripted
engine: mujoco
device: cpu
threads: 1
history: 4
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
  final_episodes: 128
adr:
  enabled: false
  success: 0.7
  episodes: 40
  most: 4.0
recipe: full
stages:
  retune: true
  predictor: true
  trim: false
  enough: 1.0
deadline: true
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
env:
  name: reach
  task: fetch:Reach
  base: fetch:ReachBase
  base_params:
    gain: 30.0
  base_options: {}
  base_ranges: {}
  bounds:
    hand: 0.5
    gripper: 0.0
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
    off_policy: 3200
  default_episodes:
    scoring: 1000
    sweep: 100
  default_search:
    generations: 9
    population: 32
    episodes: 16
    spread: 0.25
  note: ''
  reward: shaped
  episode_steps: 9
  physics_step_s: null
randomization:
  servo_gain:
    parameter: gain
    distribution: log_uniform
    target:
    - hand
    low: 0.5
    high: 2.0
  action_delay:
    parameter: action_delay
    distribution: integer
    low: 3.0
    high: 3.0
  position_noise:
    parameter: sensor_noise
    distribution: constant
    target:
    - grip_position
    value: 0.002
algo:
  name: ppo
  envs: 16
  hidden:
  - 16
  layer_norm: false
  discount: 0.9444444444444444
  reward_scale: 0.1
  critic_learning_rate: 0.0015
  max_gradient_norm: 1.0
  critic_warmup_steps: 0
  popart: false
  schedules:
    learning_rate:
      kind: linear
      start: 1.0
      end: 0.05
      over: 1.0
  rollout_steps: 25
  initial_std: 0.2
  actor_learning_rate: 0.001
  entropy_weight: 0.0
  gae_lambda: 0.9
  recurrent: none
  recurrent_size: 64
  epochs: 4
  batch_size: 800
  clip_range: 0.2
  max_kl: 0.05
