# @package _global_
# Push, with a tracker that is off by up to 4 cm. Cameras show where the block really is.
defaults:
  - push
  - override /randomization: biased_push

env:
  name: biased_push
  vision:
    cameras: [facing, head]  # the hand hides the block from either alone
    estimates: [object_from_grip.x, object_from_grip.y]
    mirrored: true
  default_steps: {on_policy: 600000, off_policy: 150000}

algo_defaults:
  ppo: {envs: 64, batch_size: 400}
  td3: {replay_size: 200000, batch_size: 128}
  sac: {replay_size: 200000, batch_size: 128}
