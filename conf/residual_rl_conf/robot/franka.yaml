# A Franka arm and its hand, under franka_ros2. Other settings are as in ros2.yaml.
defaults:
  - ros2
  - _self_

name: franka
# The merged joint_states repeats old values under new stamps.
joint_states: [franka/joint_states, franka_gripper/joint_states]
wrench: franka_robot_state_broadcaster/external_wrench_in_stiffness_frame
wrench_sign: -1
frame: "*link0"
controllers:
  arm:
    topic: "*arm_controller/joint_trajectory"
    joints: ["*joint1", "*joint2", "*joint3", "*joint4", "*joint5", "*joint6", "*joint7"]
  hand:
    topic: franka_gripper
    message: franka_hand
    max_effort: 40
    joints: ["*finger_joint1", "*finger_joint2"]
