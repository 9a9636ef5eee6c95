# SAC as residual_rl.finetune uses it: many updates, and an actor that leaves its start slowly.
defaults:
  - sac
  - _self_

envs: 1
updates_per_step: 1.0
hindsight_goals: 0
n_step: 6
discount: 0.98
reward_scale: 0.05
critic_input: command
critic_warmup_steps: 500  # of the robot, after the critics have been fitted in simulation
demo_share: 0.5           # of each batch is from the robot, and the rest from simulation
actor_learning_rate: 5.0e-5
critic_learning_rate: 5.0e-4
actor_delay: 4
actor_l2: 0.3
target_rate: 0.04
initial_std: 0.15
target_entropy: -0.8
initial_temperature: 0.002
entropy_in_target: false
schedules:
  actor_l2: {kind: exponential, end: 0.1}
