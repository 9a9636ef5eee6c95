format_version: 1
seed: 0
steps: 200
base: scripted
engine: mujoco
device: cpu
threads: 1
history: 3
symmetry: true
privileged_critic: true
normalization: running
normalization_floor: 0.01
penalties:
  size: 0.02
  jerk: 0.02
evaluation:
  times: 1
  episodes: 2
  final_episodes: 2
env:
  name: push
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
  bounds:
    hand: 0.5
    gripper: 0.0
  hidden:
  - finger_position
  - finger_velocity
  default_steps:
    on_policy: 1500000
    off_policy: 500000
  note: ''
  reward: shaped
  episode_steps: 50
  physics_step_s: null
randomization:
  friction:
    parameter: friction
    distribution: log_uniform
    target:
    - object_table
    low: 0.1
    high: 1.0
  mass:
    parameter: mass
    distribution: uniform
    target:
    - object
    low: 0.5
    high: 2.0
  action_delay:
    parameter: action_delay
    distribution: integer
    low: 0.0
    high: 2.0
  position_noise:
    parameter: sensor_noise
    distribution: constant
    target:
    - grip_position
    - object_position
    value: 0.002
algo:
  name: ppo
  envs: 2
  hidden:
  - 8
  layer_norm: false
  discount: 0.96
  reward_scale: 0.1
  actor_learning_rate: 0.001
  critic_learning_rate: 0.0015
  final_learning_rate_share: 0.05
  max_gradient_norm: 1.0
  critic_warmup_steps: 0
  rollout_steps: 25
  gae_lambda: 0.9
  epochs: 4
  batch_size: 32
  clip_range: 0.2
  initial_std: 0.4
  entropy_weight: 0.0
  max_kl: 0.05
