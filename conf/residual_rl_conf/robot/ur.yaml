# A Universal Robots arm. Launch ur_robot_driver with
# initial_joint_controller:=forward_position_controller. Other settings are as in ros2.yaml.
defaults:
  - ros2
  - _self_

name: ur
effort_unit: A
wrench: force_torque_sensor_broadcaster/wrench
frame: "*base_link"  # the URDF's; the arm's own, called base, is turned half a circle from it
controllers:
  arm:
    topic: forward_position_controller/commands
    message: positions
    rate_hz: 500
    joints: ["*shoulder_pan_joint", "*shoulder_lift_joint", "*elbow_joint",
             "*wrist_1_joint", "*wrist_2_joint", "*wrist_3_joint"]
