<mujoco model="arm">
  <compiler angle="radian" meshdir="meshes" texturedir="meshes"/>

  <option timestep="0.005" integrator="implicitfast"/>

  <size nkey="1"/>

  <worldbody>
    <body name="base" gravcomp="1">
      <inertial pos="0 0 0" mass="0" diaginertia="0 0 0"/>
      <body name="turret" pos="0 0 0.2" gravcomp="1">
        <inertial pos="0 0 0.05" mass="0.5" diaginertia="0.001 0.001 0.001"/>
        <joint name="pan" range="-2.5 2.5" actuatorfrcrange="-10 10" armature="0.00173026" frictionloss="0.104645"/>
        <geom size="0.04 0.05" pos="0 0 0.05" type="cylinder" contype="0"/>
        <body name="upper_arm" pos="0 0 0.1" gravcomp="1">
          <inertial pos="0.15 0 0" quat="0.5 0.5 0.5 0.5" mass="0.6" diaginertia="0.0046 0.0046 0.0002"/>
          <joint name="shoulder" range="-1.8 0.4" actuatorfrcrange="-10 10" armature="0.00173026" frictionloss="0.105892" axis="0 1 0"/>
          <geom size="0.15 0.02 0.02" pos="0.15 0 0" type="box" contype="0"/>
          <body name="forearm" pos="0.3 0 0" gravcomp="1">
            <inertial pos="0.125 0 0" quat="0.5 0.5 0.5 0.5" mass="0.4" diaginertia="0.0021 0.0021 0.0001"/>
            <joint name="elbow" range="0.2 2.4" actuatorfrcrange="-6 6" armature="0.00173026" frictionloss="0.0120963" axis="0 1 0"/>
            <geom size="0.125 0.015 0.015" pos="0.125 0 0" type="box" contype="0"/>
            <body name="tool" pos="0.25 0 0" gravcomp="1">
              <inertial pos="0 0 0" mass="0" diaginertia="0 0 0"/>
              <site name="tip"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <general name="pan" joint="pan" input="pos" biastype="affine" gainprm="34.8816" biasprm="0 -34.8816 -3.48816"/>
    <general name="shoulder" joint="shoulder" input="pos" biastype="affine" gainprm="35.2973" biasprm="0 -35.2973 -3.52973"/>
    <general name="elbow" joint="elbow" input="pos" biastype="affine" gainprm="4.0321" biasprm="0 -4.0321 -0.40321"/>
  </actuator>

  <custom>
    <numeric name="max_speed/pan" size="1" data="3"/>
    <numeric name="max_speed/shoulder" size="1" data="3"/>
    <numeric name="max_speed/elbow" size="1" data="3"/>
  </custom>

  <keyframe>
    <key name="start" qpos="0 -0.04 0.64" ctrl="0 -0.04 0.64"/>
  </keyframe>
</mujoco>
