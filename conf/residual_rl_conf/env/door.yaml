# @package _global_
# Open a latched door with a Panda arm, and hold it open by at least 0.5 rad.
defaults:
  - override /randomization: door

env:
  name: door
  task: door:Door
  base: door:DoorBase
  arm: servos      # or mocap: a spring draws the hand
  handle: lever    # or round, pull
  hinge: either    # or left, right
  opening: either  # or push, pull
  reward: shaped   # or sparse
  bounds: {hand: 0.5, wrist: 0.5, gripper: 0.0}  # the largest correction; commands run from -1 to 1
  residual_off_in: [grasp]  # phases of the base; the hand keeps still while the fingers close
  vision:  # for residual_rl.see, and for pixels=true
    cameras: [wrist, overhead]
    estimates: [handle_position]
    known: [grip_position, grip_rotation]
    perturbation_m: 0.002
    perturbation_rad: 0.005
  default_steps: {on_policy: 700000, off_policy: 400000, after_stages: 1200000}

algo:
  discount: 0.98  # the reward comes long after the moves that earn it
evaluation:
  times: 6  # episodes are long
  final_episodes: 500
penalties:
  size: 0.3  # or the hand wanders while it holds the door open, and may lose its grip
