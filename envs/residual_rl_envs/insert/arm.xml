<!-- An arm with the link lengths, masses and torque limits that Universal Robots publishes for the
     UR5e. Shapes, servo gains and friction are our own. -->
<mujoco model="six_joint_arm">
  <compiler angle="radian"/>
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint range="-6.283 6.283" armature="0.2" actuatorfrcrange="-150 150"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.75 0.78 0.82 1"/>
    <position kp="1200" kv="60"/>
    <default class="wrist">
      <joint armature="0.05" actuatorfrcrange="-28 28"/>
      <geom size="0.04" rgba="0.45 0.65 0.85 1"/>
      <position kp="200" kv="7"/>
    </default>
  </default>
  <worldbody>
    <geom name="table" type="box" size="0.55 0.45 0.02" pos="0.3 0 -0.02" rgba="0.8 0.74 0.64 1"/>
    <geom name="fixture" type="box" size="0.04 0.04 0.035" pos="0.5 0.13 0.035" rgba="0.4 0.42 0.46 1"/>
    <geom type="cylinder" size="0.07 0.05" pos="0 0 0.05"/>
    <body name="shoulder" pos="0 0 0.1625" gravcomp="1">
      <joint name="shoulder_pan_joint" axis="0 0 1"/>
      <geom fromto="0 0 -0.03 0 0.1 0" size="0.06" mass="3.761" rgba="0.45 0.65 0.85 1"/>
      <body name="upper_arm" pos="0 0.138 0" gravcomp="1">
        <joint name="shoulder_lift_joint" axis="0 1 0"/>
        <geom fromto="0 0 0 0.425 0 0" size="0.05" mass="8.058"/>
        <body name="forearm" pos="0.425 -0.131 0" gravcomp="1">
          <joint name="elbow_joint" axis="0 1 0" range="-3.141 3.141"/>
          <geom fromto="0 0 0 0.3922 0 0" size="0.04" mass="2.346"/>
          <geom fromto="0 0 0 0 0.1 0" size="0.05" mass="0.5" rgba="0.45 0.65 0.85 1"/>
          <body name="wrist_1" pos="0.3922 0 0" gravcomp="1" childclass="wrist">
            <joint name="wrist_1_joint" axis="0 1 0"/>
            <geom fromto="0 0 0 0 0.1263 0" mass="1.37"/>
            <body name="wrist_2" pos="0 0.1263 0" gravcomp="1">
              <joint name="wrist_2_joint" axis="0 0 -1"/>
              <geom fromto="0 0 0 0 0 -0.0997" mass="1.3"/>
              <body name="wrist_3" pos="0 0 -0.0997" gravcomp="1">
                <joint name="wrist_3_joint" axis="0 1 0"/>
                <geom type="cylinder" fromto="0 0 0 0 0.0996 0" size="0.035" mass="0.365"/>
                <body name="gripper" pos="0 0.0996 0" zaxis="0 1 0" gravcomp="1">
                  <site name="force_sensor" group="5"/>
                  <geom type="cylinder" fromto="0 0 0 0 0 0.05" size="0.028" mass="0.4" rgba="0.25 0.27 0.3 1"/>
                  <geom type="box" size="0.003 0.006 0.02" pos="0.007 0 0.07" mass="0.02" rgba="0.25 0.27 0.3 1"/>
                  <geom type="box" size="0.003 0.006 0.02" pos="-0.007 0 0.07" mass="0.02" rgba="0.25 0.27 0.3 1"/>
                  <site name="tip" pos="0 0 0.075" group="5"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder_pan_joint"/>
    <position joint="shoulder_lift_joint"/>
    <position joint="elbow_joint" kp="700" kv="30"/>
    <position joint="wrist_1_joint" class="wrist"/>
    <position joint="wrist_2_joint" class="wrist"/>
    <position joint="wrist_3_joint" class="wrist"/>
  </actuator>
  <sensor>
    <force name="force" site="force_sensor"/>
    <torque name="torque" site="force_sensor"/>
  </sensor>
  <keyframe>
    <key name="ready" qpos="0 -1.3 1.9 -2.1708 -1.5708 0"/>
  </keyframe>
</mujoco>
