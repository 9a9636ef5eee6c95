<!-- The SO-101 follower arm in simple shapes, with zero at the middle of each joint's range.
Lengths, limits and masses are the makers' published figures, and so are the servos' values, which
conf/randomization/so101.yaml replaces with fitted ones. At zero, every frame lies as the world's. -->
<mujoco model="so101">
  <compiler angle="radian"/>
  <option timestep="0.0167" integrator="implicitfast"/>
  <default>
    <joint damping="0.6" frictionloss="0.052" armature="0.028"/>
    <position kp="17.8" forcerange="-3.35 3.35"/>
    <geom type="capsule" size="0.014" contype="0" conaffinity="0" rgba="0.95 0.6 0.15 1"/>
    <default class="servo">
      <geom type="box" size="0.018 0.02 0.013" rgba="0.15 0.15 0.17 1"/>
    </default>
  </default>
  <custom>
    <numeric name="max_speed/shoulder_pan" data="4.7"/>
    <numeric name="max_speed/shoulder_lift" data="4.7"/>
    <numeric name="max_speed/elbow_flex" data="4.7"/>
    <numeric name="max_speed/wrist_flex" data="4.7"/>
    <numeric name="max_speed/wrist_roll" data="4.7"/>
    <numeric name="max_speed/gripper" data="4.7"/>
  </custom>
  <worldbody>
    <geom name="table" type="plane" size="0.5 0.5 0.01" rgba="0.8 0.8 0.78 1"/>
    <geom name="foot" type="box" size="0.04 0.045 0.03" pos="0.02 0 0.03"/>
    <body name="shoulder" pos="0.0388 0 0.0624">
      <joint name="shoulder_pan" axis="0 0 -1" range="-1.92 1.92"/>
      <inertial pos="0.0308 0 0.0253" mass="0.1" diaginertia="8.4e-5 8.1e-5 2.4e-5"/>
      <geom fromto="0 0 0 0.0304 0 0.0542" size="0.02"/>
      <body name="upper_arm" pos="0.0304 0 0.0542">
        <joint name="shoulder_lift" axis="0 1 0" range="-1.745 1.745"/>
        <inertial pos="0.0084 0 0.0898" mass="0.103" diaginertia="14.7e-5 14.2e-5 4.1e-5"/>
        <geom class="servo"/>
        <geom fromto="0 0 0 0 0 0.1126"/>
        <geom fromto="0 0 0.1126 0.028 0 0.1126"/>
        <body name="lower_arm" pos="0.028 0 0.1126">
          <joint name="elbow_flex" axis="0 1 0" range="-1.69 1.69"/>
          <inertial pos="0.0981 0 0.0032" mass="0.104" diaginertia="2.9e-5 14.5e-5 16e-5"/>
          <geom class="servo"/>
          <geom fromto="0 0 0 0.1349 0 0.0052"/>
          <body name="wrist" pos="0.1349 0 0.0052">
            <joint name="wrist_flex" axis="0 1 0" range="-1.658 1.658"/>
            <inertial pos="0.0386 0.0098 0" mass="0.079" diaginertia="2.5e-5 2.1e-5 3.7e-5"/>
            <geom class="servo"/>
            <geom fromto="0 0 0 0.0611 0 0"/>
            <body name="hand" pos="0.0611 0 0">
              <joint name="wrist_roll" axis="-1 0 0" range="-2.744 2.841"/>
              <inertial pos="0.0252 0 0" mass="0.087" diaginertia="3.5e-5 4.3e-5 2.8e-5"/>
              <geom class="servo" pos="0.02 0 0.005"/>
              <geom fromto="0.03 0 -0.016 0.0935 0 -0.0129" size="0.005"/>
              <site name="tip" pos="0.0982 0 -0.0079" size="0.003"/>
              <body name="jaw" pos="0.0234 0 0.0202">
                <joint name="gripper" axis="0 -1 0" range="-0.1745 1.745"/>
                <inertial pos="0.03 0 -0.0016" mass="0.012" diaginertia="0.19e-5 0.53e-5 0.66e-5"/>
                <geom fromto="0 0 0 0.072 0 -0.0105" size="0.005"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder_pan"/>
    <position joint="shoulder_lift"/>
    <position joint="elbow_flex"/>
    <position joint="wrist_flex"/>
    <position joint="wrist_roll"/>
    <position joint="gripper"/>
  </actuator>
  <keyframe>
    <key name="start" qpos="0 -0.5 0.5 0.9 0 0.2"/>
  </keyframe>
</mujoco>
