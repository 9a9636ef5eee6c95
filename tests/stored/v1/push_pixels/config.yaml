format_version: 1
seed: 0
steps: 20
base: scripted
engine: mujoco
device: cpu
threads: 1
history: 0
symmetry: true
privileged_critic: true
normalization: none
normalization_floor: 0.02
penalties:
  size: 0.02
  jerk: 0.02
evaluation:
  times: 1
  episodes: 2
  final_episodes: 2
widening:
  enabled: false
  success: 0.7
  episodes: 40
  most: 4.0
pixels: true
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
  name: biased_push
  task: fetch:Push
  base: fetch:PushBase
  base_params:
    travel_gain: 29.6
    push_gain: 10.3
    steer_gain: 5.85
    push_speed: 0.876
    standoff: 0.0609
    hover: 0.0592
    line_tolerance: 0.0438
    slip_tolerance: 0.0264
    rest_radius: 0.026
  base_options: {}
  base_ranges: {}
  bounds:
    hand: 0.5
    gripper: 0.0
  action_repeat: 1
  rescale_actions: false
  vision:
    cameras:
    - facing
    - head
    estimates:
    - object_from_grip.x
    - object_from_grip.y
    known:
    - grip_position
    estimator: null
    texture_set: 0
    shake_m: 0.005
    shake_rad: 0.01
    mirrored: true
  hidden:
  - finger_position
  - finger_velocity
  residual_off_in: []
  default_steps:
    on_policy: 150000
    off_policy: 100000
  default_episodes:
    scoring: 1000
    sweep: 100
  default_search:
    generations: 30
    population: 16
    episodes: 48
    spread: 0.25
  note: ''
  reward: shaped
  episode_steps: 5
  physics_step_s: null
randomization:
  tracker_bias:
    parameter: sensor_bias
    distribution: uniform
    target:
    - object_position.x
    - object_position.y
    low: -0.04
    high: 0.04
algo:
  name: ppo
  envs: 2
  hidden:
  - 8
  layer_norm: false
  discount: 0.96
  reward_scale: 0.1
  critic_learning_rate: 0.003
  max_gradient_norm: 1.0
  critic_warmup_steps: 0
  popart: false
  schedules:
    learning_rate:
      kind: linear
      start: 1.0
      end: 0.05
      over: 1.0
  rollout_steps: 13
  initial_std: 0.5
  actor_learning_rate: 0.002
  entropy_weight: 0.0
  gae_lambda: 0.8
  recurrent: none
  recurrent_size: 64
  epochs: 10
  batch_size: 800
  clip_range: 0.2
  max_kl: 0.05
