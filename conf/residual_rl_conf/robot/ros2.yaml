name: ros2
network: loopback           # or all, for a robot on another machine; CYCLONEDDS_URI then applies
domain: null                # by default ROS_DOMAIN_ID, or 0
rmw: null                   # the robot's: fastrtps or cyclonedds; by default RMW_IMPLEMENTATION
joint_states: /joint_states # sensor_msgs/JointState; one topic, or a list
joint_names: {}             # the robot's name for a joint of the bundle, where they differ
wrench: null                # a geometry_msgs/WrenchStamped topic, for the task and guards.force_n
imu: null                   # a sensor_msgs/Imu topic, in the frame of the task's IMU or trunk
odometry: null              # a nav_msgs/Odometry topic, for a floating base's velocity
pose_topics: {}             # geometry_msgs/PoseStamped for each object; by default /OBJECT/pose
frame: null                 # the frame that poses are brought into; by default world or the like
pose_offset: [0, 0, 0]      # then added to those poses, to bring them into the task's frame
controllers:
  arm:
    topic: /joint_trajectory_controller/joint_trajectory
    message: trajectory     # or positions or efforts (arrays), or gripper (a GripperCommand action)
    joints: []              # by default all that no other controller lists
controller_manager: /controller_manager
reset_topic: /stand_in/reset  # used only if something listens
connect_s: 10
