# @package _global_
# Seat an 8 mm peg in a hole 0.2 mm wider, whose place is wrong by up to 3 mm along each axis.
defaults:
  - override /randomization: insert

env:
  name: insert
  task: insert:Insert
  base: insert:SpiralSearch
  clearance_m: 0.0002
  chamfer_m: 0.0005
  hole_at: [0.5, 0.13, 0.1]
  force_limit_n: 20.0        # more than this ends the episode as a failure
  limits: {peak_force: 15.0, too_much_force: 0.01}  # on the mean, and on the share of episodes
  # The largest correction of the spring's target, in metres.
  bounds: {target.x: 0.002, target.y: 0.002, target.z: 0.003}
  hidden: [tip_jacobian, joint_position, joint_velocity, wrist_force, wrist_moment,
           hole_position, hole_orientation, peg_position, peg_orientation, tip_position]
  default_steps: {on_policy: 700000, off_policy: 200000, after_stages: 2000000}
  default_episodes: {scoring: 500, sweep: 40}
  default_search: {generations: 36, population: 24, episodes: 8, spread: 0.08}

normalization_floor: 1.0e-4  # what matters here is smaller than a millimetre
# A predictor's guess of the hole's place moves the spiral about, which leaves gaps in the search.
stages: {predictor: false, trim: false}
deadline: true  # or running out of time would cost the residual almost nothing
algo_defaults:
  ppo: {envs: 128, initial_std: 0.25}
evaluation: {times: 6, episodes: 128, final_episodes: 500}
