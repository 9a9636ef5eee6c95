# PPO+D: PPO that replays demos=PATH, and its own best episodes.
defaults:
  - ppo
  - _self_

name: ppod
rollout_steps: 12
batch_size: 768
discount: 0.97
gae_lambda: 0.8
rho: 0.1            # the chance that an episode is a rewarded one, replayed
phi: 0.3            # or an unrewarded one of high value. It passes to rho as successes arrive
alpha: 10.0         # the exponent of that value's priority
buffer_size: 51     # episodes of both kinds
saved_episodes: 10  # the agent's best, in the run's best_episodes/
