name: ros2
network: loopback           # or all, for a robot on another machine; CYCLONEDDS_URI then applies
address: null               # of that machine, to ask it directly as well; this implies network=all
namespace: ""               # goes before each topic that does not start with /
prefix: null                # goes in place of each * in a name; by default the bundle's joints' own
domain: null                # by default ROS_DOMAIN_ID, or 0
rmw: null                   # the robot's: fastrtps or cyclonedds; by default RMW_IMPLEMENTATION
joint_states: joint_states  # sensor_msgs/JointState; one topic, or a list
joint_names: {}             # the robot's name for a joint of the bundle, where they differ
effort_unit: Nm             # or A, if its efforts are motor currents; those are not watched
wrench: null                # a geometry_msgs/WrenchStamped topic, for the task and guards.force_n
wrench_sign: 1              # -1 if that is what the robot applies, and not what acts on its tool
imu: null                   # a sensor_msgs/Imu topic
odometry: null              # a nav_msgs/Odometry topic, for a floating base's velocity
sensor_frames: {}           # where the task has each of those, as in sensor_frames.wrench=tool0
pose_topics: {}             # geometry_msgs/PoseStamped for each object; by default /OBJECT/pose
frame: null                 # the task's frame, which poses are brought into; by default world
pose_offset: [0, 0, 0]      # then added to those poses, if the task's origin lies elsewhere
controllers:
  arm:
    topic: joint_trajectory_controller/joint_trajectory
    message: trajectory     # or positions, efforts, gripper, parallel_gripper or franka_hand
    joints: []              # by default all that no other controller lists
controller_manager: controller_manager
reset_topic: /stand_in/reset  # used only if something listens
connect_s: 10
