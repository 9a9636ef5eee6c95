<?xml version="1.0"?>
<!-- A three-joint arm of plain shapes, for the examples. Metres, kilograms and radians. -->
<robot name="arm">
  <link name="base"/>
  <link name="turret">
    <inertial><origin xyz="0 0 0.05"/><mass value="0.5"/>
      <inertia ixx="0.001" iyy="0.001" izz="0.001" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0 0 0.05"/><geometry><cylinder radius="0.04" length="0.1"/></geometry></collision>
  </link>
  <link name="upper_arm">
    <inertial><origin xyz="0.15 0 0"/><mass value="0.6"/>
      <inertia ixx="0.0002" iyy="0.0046" izz="0.0046" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.15 0 0"/><geometry><box size="0.3 0.04 0.04"/></geometry></collision>
  </link>
  <link name="forearm">
    <inertial><origin xyz="0.125 0 0"/><mass value="0.4"/>
      <inertia ixx="0.0001" iyy="0.0021" izz="0.0021" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><origin xyz="0.125 0 0"/><geometry><box size="0.25 0.03 0.03"/></geometry></collision>
  </link>
  <link name="tool"/>
  <joint name="pan" type="revolute">
    <parent link="base"/><child link="turret"/><origin xyz="0 0 0.2"/><axis xyz="0 0 1"/>
    <limit lower="-2.5" upper="2.5" effort="10" velocity="3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/><child link="upper_arm"/><origin xyz="0 0 0.1"/><axis xyz="0 1 0"/>
    <limit lower="-1.8" upper="0.4" effort="10" velocity="3"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/><child link="forearm"/><origin xyz="0.3 0 0"/><axis xyz="0 1 0"/>
    <limit lower="0.2" upper="2.4" effort="6" velocity="3"/>
  </joint>
  <joint name="flange" type="fixed">
    <parent link="forearm"/><child link="tool"/><origin xyz="0.25 0 0"/>
  </joint>
</robot>
