# @package _global_
# Push, with a tracker that is off by up to 4 cm. Cameras show where the block really is.
defaults:
  - push
  - override /randomization: biased_push

env:
  name: biased_push
  residual_off_in: []  # the base rests where the tracker says, which may be short of the goal
  vision:
    cameras: [facing, head]  # the hand hides the block from either alone
    estimates: [object_from_grip.x, object_from_grip.y]
    known: [grip_position]
    mirrored: true
  default_steps: {on_policy: 150000, off_policy: 100000, after_stages: 750000}

history: 0
normalization_floor: 0.02
evaluation:
  times: 4
  episodes: 128
  final_episodes: 500
algo_defaults:
  ppo:  # images are dear, so each is used often
    envs: 128
    rollout_steps: 13
    epochs: 10
    batch_size: 800
    discount: 0.96
    gae_lambda: 0.8
    initial_std: 0.5
    actor_learning_rate: 2.0e-3
    critic_learning_rate: 3.0e-3
    critic_warmup_steps: 10000
  td3: {replay_size: 200000, batch_size: 128}
  sac: {replay_size: 200000, batch_size: 128}
