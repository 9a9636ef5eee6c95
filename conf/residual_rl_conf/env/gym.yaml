# @package _global_
# Any Gymnasium environment: +env=gym env.id=Pendulum-v1
defaults:
  - override /randomization: none

env:
  name: gym
  task: gym:Gym
  id: null              # or PACKAGE:NAME-v0, which imports that package first
  options: {}           # for gymnasium.make
  episode_steps: null   # by default its own time limit
  base: none            # or FILE.py:NAME, FILE.onnx or a bundle
  objective: return     # or success
  success_return: null  # by default info's is_success, else its reward_threshold
  success_key: null     # the key of info that says so, if not is_success or success
  success_at: end       # or any: success at any one step counts
  terminated_means: null  # success or failure, for an environment that has none of those
  info_keys: null       # entries of info that count as readings; by default those that the base reads
  default_steps: {on_policy: 300000, off_policy: 40000}
  default_episodes: {scoring: 300, sweep: 30}
  default_search: {generations: 108, population: 8, episodes: 8, stops_early: true}

engine: gymnasium
history: 0
privileged_critic: false
algo:
  discount: 0.98
algo_defaults:
  ppo: {envs: 32, rollout_steps: 64, batch_size: 256, epochs: 10, critic_warmup_steps: 0}
  td3: {envs: 4, updates_per_step: 0.5, n_step: 3, critic_warmup_steps: 1000, actor_l2: 0.0}
  sac: {envs: 4, updates_per_step: 0.5, n_step: 3, critic_warmup_steps: 1000, actor_l2: 0.0}
  ddpg: {envs: 4, updates_per_step: 0.5, critic_warmup_steps: 1000, actor_l2: 0.0}
penalties: {size: 0.0, jerk: 0.0}
evaluation:
  episodes: 32
  final_episodes: 100
