format_version: 3
seed: 0
steps: 1500000
base: scripted
engine: gymnasium
device: cpu
threads: 1
history: 3
symmetry: true
privileged_critic: false
normalization: running
normalization_floor: 0.01
penalties:
  size: 0.0
  jerk: 0.0
evaluation:
  times: 10
  episodes: 32
  final_episodes: 100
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
  trim: true
  derive: true
  margins: true
  enough: 0.98
  patience: null
deadline: false
replay_failures: false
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
minutes: 0.5
env:
  name: gym
  task: gym:Gym
  base: swing_up.py:control
  base_params:
    damping: 2.0
    MAX_TORQUE: 2.0
    control: 0.9
    torque_1: -10.0
    torque_2: 0.02
    torque_3: 15.0
  written_params:
    code:
      damping: 2.0
      MAX_TORQUE: 2.0
      control: 0.9
      torque_1: -10.0
      torque_2: 0.02
      torque_3: 15.0
  found_numbers:
    MAX_TORQUE: MAX_TORQUE:13679d:1
    control: control:06258f:1
    torque_1: control:a6ec60:1
    torque_2: control:ebc571:1
    torque_3: control:ebc571:2
  base_options: {}
  base_ranges: {}
  base_chunks:
    steps: 0
    latency_steps: 0
    batched: false
    process: false
  bounds: {}
  limits: {}
  guards:
    speed_share: null
    tracking_rad: null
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
  hidden: []
  residual_off_in: []
  default_steps:
    on_policy: 300000
    off_policy: 40000
  default_episodes:
    scoring: 300
    sweep: 30
  default_search:
    generations: 108
    population: 8
    episodes: 8
    spread: 0.25
    stops_early: true
  note: ''
  id: Pendulum-v1
  options:
    g: 12
  episode_steps: 100
  objective: return
  success_return: null
  success_key: null
  success_at: end
  terminated_means: null
  info_keys: null
randomization: {}
algo:
  name: ppo
  envs: 4
  hidden:
  - 16
  layer_norm: false
  discount: 0.98
  reward_scale: 0.1
  critic_learning_rate: 0.0015
  max_gradient_norm: 1.0
  critic_warmup_steps: 24576
  popart: true
  schedules:
    learning_rate:
      kind: linear
      start: 1.0
      end: 0.05
      over: 1.0
  rollout_steps: 2048
  initial_std: 0.2
  noise_correlation: 0.7
  actor_learning_rate: 0.0005
  entropy_weight: 0.0
  gae_lambda: 0.95
  recurrent: none
  recurrent_size: 64
  epochs: 4
  batch_size: 512
  clip_range: 0.2
  max_kl: 0.05
