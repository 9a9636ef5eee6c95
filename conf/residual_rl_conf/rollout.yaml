defaults:
  - quiet_hydra
  - robot: sim
  - randomization: null
  - _self_

bundle: null         # a folder from residual_rl.export
mode: null           # shadow, ramp, full or ab; by default shadow, and full for robot=sim
episodes: null       # by default 5; for ab at most 200, half for each policy
seed: 0              # which starts and goals
ramp_seconds: 10     # of driving, over which mode=ramp fades the residual in
goal: null           # [x,y,z], in place of a goal drawn for each episode
operator: null       # confirm resets and mark success; by default on hardware. false moves it unattended
accept: []           # risks that no guard can remove, as in accept=[torque_after_kill]; or be asked
guards:              # docs/safety.md says what each is for
  joint_limits: {}         # narrower than the bundle's, as in guards.joint_limits.NAME=[-1,1]
  speed_share: null        # of each joint's speed limit; by default what the run had
  torque_share: 1.0        # of each joint's torque limit
  rate_share: 1.0          # of the largest change of command in one step that simulation saw
  homing_share: 0.1        # of those limits, on the way to the start
  tracking_rad: null       # how far a target may lead its joint; by default what the run had
  latency_s: 0.2           # the longest that the robot may take to answer a command
  force_n: 80.0            # a larger force stops the robot, as does its torque on a lever of 1 m
  torque_nm: {}            # a joint's own limit instead, as in guards.torque_nm.NAME=20
  workspace:
    margin_m: 0.1          # around what simulation saw; a fifth of it below
    boxes: {}              # as in guards.workspace.boxes.NAME={low:[x,y,z],high:[x,y,z]}
    planes: {}             # as in guards.workspace.planes.NAME={point:[x,y,z],normal:[x,y,z]}
  clearance_m: 0.005       # that a command leaves between a link and the fixed scene, or another link
  may_touch: []            # further shapes or bodies of the model that the task is meant to touch
  residual_deadline: 0.5   # share of a control period after which the base acts alone
  sensor_timeout_s: 0.15   # older joint values stop the robot; the watchdog waits 0.1 s longer
  pose_timeout_s: 0.5      # and so do older object poses
  out_of_distribution_margin: 0.5  # how far past its simulated range an entry may go, as a share
out: null            # the folder; by default a new dated one under rollouts/
