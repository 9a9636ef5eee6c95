<mujoco model="gantry">
  <option timestep="0.01" integrator="implicitfast"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom name="table" type="plane" size="1 1 0.1" contype="1" friction="0.2"/>
    <body name="bridge" pos="0 0 0.2">
      <joint name="x" type="slide" axis="1 0 0" range="-0.3 0.3" armature="1" damping="5"/>
      <geom type="box" size="0.02 0.3 0.02" mass="3"/>
      <body name="carriage">
        <joint name="y" type="slide" axis="0 1 0" range="-0.3 0.3" armature="0.5" damping="3"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.18" size="0.005" mass="1"/>
        <geom name="pusher" pos="0 0 -0.19" size="0.008" mass="0.02" contype="2" friction="0.2"/>
        <site name="tip" pos="0 0 -0.19"/>
      </body>
    </body>
    <body name="puck" pos="-0.04 0 0.01">
      <freejoint name="puck"/>
      <geom name="puck" type="cylinder" size="0.03 0.01" mass="0.2" conaffinity="3" friction="0.3" rgba="0.9 0.4 0.1 1"/>
      <site name="puck"/>
    </body>
  </worldbody>
  <actuator>
    <position name="x" joint="x" kp="4500" kv="290"/>
    <position name="y" joint="y" kp="1500" kv="95"/>
  </actuator>
  <custom>
    <numeric name="max_speed/x" data="0.5"/>
    <numeric name="max_speed/y" data="0.5"/>
  </custom>
  <keyframe><key qpos="-0.13 0 -0.04 0 0.01 1 0 0 0" ctrl="-0.13 0"/></keyframe>
</mujoco>
