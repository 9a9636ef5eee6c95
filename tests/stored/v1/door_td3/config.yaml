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
  name: door
  task: door:Door
  base: door:DoorBase
  base_params:
    approach_gain: 25.0
    wrist_gain: 4.0
    centring_gain: 15.0
    follow_share: 0.4
    standoff: 0.06
    line_tolerance: 0.012
    grasp_tolerance: 0.008
    close_steps: 3.5
    turn_effort: 0.8
    turn_angle: 0.55
    swing_gain: 6.0
    swing_effort: 0.9
    swing_angle: 0.62
  bounds:
    hand: 0.5
    wrist: 0.5
    gripper: 0.0
  hidden: []
  default_steps:
    on_policy: 700000
    off_policy: 400000
  note: ''
  handle: lever
  hinge: either
  opening: either
  reward: shaped
  episode_steps: 80
randomization:
  handle_offset:
    parameter: handle_offset
    distribution: uniform
    low: -0.04
    high: 0.04
  handle_size:
    parameter: size
    distribution: uniform
    target:
    - handle
    low: 0.85
    high: 1.15
  door_mass:
    parameter: mass
    distribution: log_uniform
    target:
    - door
    low: 0.5
    high: 2.0
  hinge_spring:
    parameter: stiffness
    distribution: log_uniform
    target:
    - hinge
    low: 0.4
    high: 2.5
  hinge_damping:
    parameter: damping
    distribution: log_uniform
    target:
    - hinge
    low: 0.4
    high: 2.5
  hinge_friction:
    parameter: joint_friction
    distribution: log_uniform
    target:
    - hinge
    low: 0.4
    high: 2.5
  latch_spring:
    parameter: stiffness
    distribution: log_uniform
    target:
    - latch
    low: 0.5
    high: 2.0
  latch_damping:
    parameter: damping
    distribution: log_uniform
    target:
    - latch
    low: 0.5
    high: 2.0
  latch_friction:
    parameter: joint_friction
    distribution: log_uniform
    target:
    - latch
    low: 0.5
    high: 2.0
  handle_error:
    parameter: sensor_bias
    distribution: normal
    target:
    - handle_position
    mean: 0.0
    std: 0.005
  action_delay:
    parameter: action_delay
    distribution: integer
    low: 0.0
    high: 2.0
algo:
  name: td3
  envs: 2
  hidden:
  - 8
  layer_norm: true
  discount: 0.98
  reward_scale: 0.1
  actor_learning_rate: 0.0005
  critic_learning_rate: 0.001
  final_learning_rate_share: 0.1
  max_gradient_norm: 10.0
  critic_warmup_steps: 0
  replay_size: 1000000
  batch_size: 32
  updates_per_step: 0.025
  n_step: 5
  hindsight_goals: 0
  critics: 2
  actor_delay: 2
  target_noise: 0.1
  target_noise_clip: 0.3
  target_rate: 0.02
  critic_l2: 0.0
  actor_l2: 0.05
  noise: gaussian
  noise_std: 0.3
  noise_reversion: 0.5
