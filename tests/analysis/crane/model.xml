<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <default><joint range="-0.5 0.5" frictionloss="10"/><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <geom name="table" type="box" size="0.4 0.2 0.01" pos="0 0 -0.01" rgba="0.6 0.5 0.4 1"/>
    <body name="carriage" pos="0 0 0.3" gravcomp="1">
      <joint name="across" type="slide" axis="1 0 0"/>
      <joint name="up" type="slide" axis="0 0 1"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.1" size="0.015" mass="2" rgba="0.2 0.4 0.7 1"/>
      <site name="tip" pos="0 0 -0.1"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="across" kp="10000" kv="280" forcerange="-200 200"/>
    <position joint="up" kp="10000" kv="280" forcerange="-200 200"/>
  </actuator>
</mujoco>
