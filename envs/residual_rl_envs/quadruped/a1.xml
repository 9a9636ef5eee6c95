<!-- A quadruped with the dimensions, link masses and joint limits that Unitree publishes for the A1.
     Shapes and servo gains are our own. Only the feet touch the ground. -->
<mujoco model="a1">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.05" actuatorfrcrange="-33.5 33.5"/>
    <geom contype="0" conaffinity="0" rgba="0.25 0.27 0.3 1"/>
    <position kp="60" kv="1.5"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.803 0.803"/>
      <geom type="cylinder" size="0.041 0.02" zaxis="0 1 0" mass="0.696"/>
    </default>
    <default class="motor">
      <geom type="cylinder" size="0.041 0.02" zaxis="0 1 0" mass="0.75"/>
    </default>
    <default class="thigh">
      <joint range="-1.047 4.189"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.018" mass="0.263" rgba="0.6 0.63 0.68 1"/>
    </default>
    <default class="calf">
      <joint range="-2.697 -0.916"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.01" mass="0.166"/>
    </default>
    <default class="foot">
      <geom size="0.02" pos="0 0 -0.2" mass="0.06" conaffinity="1" rgba="0.85 0.4 0.1 1"/>
    </default>
  </default>
  <worldbody>
    <light directional="true" dir="-0.5 0.3 -0.6" diffuse="0.7 0.7 0.7" ambient="0.2 0.2 0.2"/>
    <body name="trunk" pos="0 0 0.4" simple="false">
      <freejoint/>
      <geom type="box" size="0.1335 0.097 0.057" mass="4.413" rgba="0.6 0.63 0.68 1"/>
      <geom type="box" size="0.24 0.035 0.045" mass="0.3" rgba="0.6 0.63 0.68 1"/>
      <geom type="box" size="0.004 0.025 0.012" pos="0.24 0 0.015" mass="0" rgba="0.1 0.4 0.8 1"/>
      <body name="FL_hip" pos="0.183 0.047 0">
        <joint name="FL_hip_joint" class="hip"/>
        <geom class="hip"/>
        <body name="FL_thigh" pos="0 0.085 0">
          <joint name="FL_thigh_joint" class="thigh"/>
          <geom class="motor" pos="0 -0.025 0"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.2">
            <joint name="FL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.183 -0.047 0">
        <joint name="FR_hip_joint" class="hip"/>
        <geom class="hip"/>
        <body name="FR_thigh" pos="0 -0.085 0">
          <joint name="FR_thigh_joint" class="thigh"/>
          <geom class="motor" pos="0 0.025 0"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.2">
            <joint name="FR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.183 0.047 0">
        <joint name="RL_hip_joint" class="hip"/>
        <geom class="hip"/>
        <body name="RL_thigh" pos="0 0.085 0">
          <joint name="RL_thigh_joint" class="thigh"/>
          <geom class="motor" pos="0 -0.025 0"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.2">
            <joint name="RL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RL_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.183 -0.047 0">
        <joint name="RR_hip_joint" class="hip"/>
        <geom class="hip"/>
        <body name="RR_thigh" pos="0 -0.085 0">
          <joint name="RR_thigh_joint" class="thigh"/>
          <geom class="motor" pos="0 0.025 0"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.2">
            <joint name="RR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RR_foot" class="foot"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="FL_hip_joint"/>
    <position joint="FL_thigh_joint"/>
    <position joint="FL_calf_joint"/>
    <position joint="FR_hip_joint"/>
    <position joint="FR_thigh_joint"/>
    <position joint="FR_calf_joint"/>
    <position joint="RL_hip_joint"/>
    <position joint="RL_thigh_joint"/>
    <position joint="RL_calf_joint"/>
    <position joint="RR_hip_joint"/>
    <position joint="RR_thigh_joint"/>
    <position joint="RR_calf_joint"/>
  </actuator>
  <custom>
    <numeric name="max_speed/FL_hip_joint" data="21"/>
    <numeric name="max_speed/FL_thigh_joint" data="21"/>
    <numeric name="max_speed/FL_calf_joint" data="21"/>
    <numeric name="max_speed/FR_hip_joint" data="21"/>
    <numeric name="max_speed/FR_thigh_joint" data="21"/>
    <numeric name="max_speed/FR_calf_joint" data="21"/>
    <numeric name="max_speed/RL_hip_joint" data="21"/>
    <numeric name="max_speed/RL_thigh_joint" data="21"/>
    <numeric name="max_speed/RL_calf_joint" data="21"/>
    <numeric name="max_speed/RR_hip_joint" data="21"/>
    <numeric name="max_speed/RR_thigh_joint" data="21"/>
    <numeric name="max_speed/RR_calf_joint" data="21"/>
  </custom>
</mujoco>
