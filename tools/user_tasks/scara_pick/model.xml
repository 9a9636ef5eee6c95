<mujoco model="scara">
  <compiler angle="radian"/>
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <default class="pad"><geom type="box" size="0.01 0.004 0.015" mass="0.03" contype="2" friction="0.8"/></default>
  </default>
  <worldbody>
    <geom name="table" type="plane" size="1 1 0.1" contype="1"/>
    <body name="upper_arm" pos="0 0 0.3" gravcomp="1">
      <joint name="shoulder" range="-2 2" armature="0.1" damping="0.5"/>
      <geom type="capsule" fromto="0 0 0 0.25 0 0" size="0.03" mass="2"/>
      <body name="forearm" pos="0.25 0 0" gravcomp="1">
        <joint name="elbow" range="0.2 2.6" armature="0.05" damping="0.3"/>
        <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.025" mass="1.2"/>
        <body name="quill" pos="0.2 0 -0.3" gravcomp="1">
          <joint name="lift" type="slide" range="0.016 0.2" armature="0.5" damping="2"/>
          <geom type="capsule" fromto="0 0 0.06 0 0 0.3" size="0.01" mass="0.3"/>
          <body name="hand" gravcomp="1">
            <joint name="wrist" range="-3 3" armature="0.01" damping="0.05"/>
            <geom type="box" pos="0 0 0.035" size="0.015 0.04 0.01" mass="0.2"/>
            <site name="tip"/>
            <body name="left_finger" pos="0 0.004 0" gravcomp="1">
              <joint name="left_finger" type="slide" axis="0 1 0" range="0 0.03" armature="0.3" damping="5"/>
              <geom name="left_pad" class="pad"/>
            </body>
            <body name="right_finger" pos="0 -0.004 0" gravcomp="1">
              <joint name="right_finger" type="slide" axis="0 -1 0" range="0 0.03" armature="0.3" damping="5"/>
              <geom name="right_pad" class="pad"/>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="cube" pos="0.32 -0.08 0.015">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.015 0.015 0.015" mass="0.15" conaffinity="3" rgba="0.9 0.4 0.1 1"/>
      <site name="cube"/>
    </body>
  </worldbody>
  <actuator>
    <position name="shoulder" joint="shoulder" kp="300" kv="18"/>
    <position name="elbow" joint="elbow" kp="120" kv="7"/>
    <position name="lift" joint="lift" kp="1500" kv="85"/>
    <position name="wrist" joint="wrist" kp="12" kv="0.65"/>
    <position name="left_finger" joint="left_finger" kp="700" kv="20" forcerange="-12 12"/>
    <position name="right_finger" joint="right_finger" kp="700" kv="20" forcerange="-12 12"/>
  </actuator>
  <custom>
    <numeric name="max_speed/shoulder" data="3"/>
    <numeric name="max_speed/elbow" data="4"/>
    <numeric name="max_speed/lift" data="0.6"/>
    <numeric name="max_speed/wrist" data="6"/>
    <numeric name="max_speed/left_finger" data="0.15"/>
    <numeric name="max_speed/right_finger" data="0.15"/>
  </custom>
  <keyframe>
    <key qpos="-0.75 1.55 0.08 -0.8 0.03 0.03 0.32 -0.08 0.015 1 0 0 0" ctrl="-0.75 1.55 0.08 -0.8 0.03 0.03"/>
  </keyframe>
</mujoco>
