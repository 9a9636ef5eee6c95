format_version: 2
seed: 0
steps: 0
base: scripted
engine: mujoco
device: cpu
threads: 1
history: 3
symmetry: true
privileged_critic: true
normalization: none
normalization_floor: 0.01
penalties:
  size: 0.02
  jerk: 0.02
evaluation:
  times: 1
  episodes: 32
  final_episodes: 4
adr:
  enabled: false
  success: 0.7
  episodes: 40
  most: 4.0
recipe: full
stages:
  retune: true
  predictor: false
  retune_again: true
  trim: false
  enough: 0.5
deadline: false
pixels: false
logs: null
demos: null
agent_demos: null
cloning:
  updates: 0
  batch_size: 256
  learning_rate: 0.002
  validation: 0.1
finetuned_from: runs/start
env:
  name: reach
  task: fetch:Reach
  base: fetch:ReachBase
  base_params:
    gain: 20.0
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
    on_policy: 300000
    off_policy: 60000
  default_episodes:
    scoring: 1000
    sweep: 100
  default_search:
    generations: 9
    population: 16
    episodes: 8
    spread: 0.25
  note: ''
  reward: shaped
  episode_steps: 8
  physics_step_s: null
randomization:
  delay:
    parameter: action_delay
    distribution: integer
    low: 0.0
    high: 0.0
algo:
  name: ppo
  envs: 4
  hidden:
  - 4
  layer_norm: false
  discount: 0.96
  reward_scale: 0.1
  critic_learning_rate: 0.0015
  max_gradient_norm: 1.0
  critic_warmup_steps: 12800
  popart: false
  schedules:
    learning_rate:
      kind: linear
      start: 1.0
      end: 0.05
      over: 1.0
  rollout_steps: 25
  initial_std: 0.4
  actor_learning_rate: 0.001
  entropy_weight: 0.0
  gae_lambda: 0.9
  recurrent: none
  recurrent_size: 64
  epochs: 4
  batch_size: 800
  clip_range: 0.2
  max_kl: 0.05
