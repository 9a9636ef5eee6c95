<mujoco model="press">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint axis="0 1 0" damping="0.2"/>
  </default>
  <worldbody>
    <body name="upper_arm" pos="0 0 0.2" gravcomp="1">
      <joint name="shoulder" range="-1.5 1" armature="0.05"/>
      <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.025" mass="1.2"/>
      <body name="forearm" pos="0.25 0 0" gravcomp="1">
        <joint name="elbow" range="0.2 2.5" armature="0.03"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.02" mass="0.6"/>
        <body name="hand" pos="0.2 0 0" gravcomp="1">
          <joint name="wrist" range="-2 2" armature="0.01"/>
          <geom size="0.02" mass="0.2"/>
          <body name="probe" pos="0 0 -0.02" gravcomp="1">
            <geom type="capsule" fromto="0 0 0 0 0 -0.05" size="0.004" mass="0.03"/>
            <geom name="probe" pos="0 0 -0.054" size="0.006" mass="0.01" contype="1" friction="0.3"/>
            <site name="tip" pos="0 0 -0.06"/>
          </body>
        </body>
      </body>
    </body>
    <body name="plate" pos="0.37 0 0.05">
      <geom name="plate" type="box" pos="0 0 -0.025" size="0.06 0.06 0.025" conaffinity="1" friction="0.3"/>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="120" kv="9"/>
    <position name="elbow" joint="elbow" kp="50" kv="3.5"/>
    <position name="wrist" joint="wrist" kp="10" kv="0.6"/>
  </actuator>
  <custom>
    <numeric name="max_speed/shoulder" data="2"/>
    <numeric name="max_speed/elbow" data="2"/>
    <numeric name="max_speed/wrist" data="3"/>
  </custom>
  <keyframe><key qpos="-0.45 1.2 -0.75" ctrl="-0.45 1.2 -0.75"/></keyframe>
</mujoco>
