# @package _global_
# Push a block to a goal on the table, as in FetchPush-v4.
defaults:
  - override /randomization: push

env:
  name: push
  task: fetch:Push
  base: fetch:PushBase
  arm: servos     # or mocap: a weld draws the hand, as in Gymnasium-Robotics
  reward: shaped  # or sparse, dense
  bounds: {hand: 0.5, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  hidden: [finger_position, finger_velocity]  # from the actor; the fingers stay closed
  # after_stages: those of a residual over the retuned base and its predictor.
  default_steps: {on_policy: 600000, off_policy: 300000, after_stages: 1500000}

# Small, noisy entries such as velocities then stay small, and the commands stand out.
normalization_floor: 0.3
evaluation:
  times: 6
algo_defaults:
  ppo: {rollout_steps: 12, epochs: 3, batch_size: 768, discount: 0.98, gae_lambda: 0.65, initial_std: 0.35, critic_warmup_steps: 6000}
  reinforce: {envs: 32, discount: 0.9, actor_learning_rate: 2.0e-3, critic_warmup_steps: 48000}
