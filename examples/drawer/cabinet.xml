<!-- A scene for `new scene=`: a table, and a cabinet with one drawer. The robot stands at the origin. -->
<mujoco model="cabinet">
  <option cone="elliptic" impratio="10"/>
  <worldbody>
    <geom name="table" type="box" size="0.3 0.4 0.02" pos="0.6 0 -0.02" rgba="0.75 0.7 0.6 1"/>
    <body name="cabinet" pos="0.72 0 0.1">
      <geom name="case" type="box" size="0.12 0.13 0.1" rgba="0.45 0.3 0.2 1"/>
      <body name="drawer" pos="0 0 0.05">
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 0.2" frictionloss="3" damping="10"/>
        <geom name="box" type="box" size="0.12 0.11 0.035" pos="-0.01 0 0" mass="0.8" rgba="0.7 0.5 0.3 1"/>
        <geom name="stem" type="box" size="0.025 0.004 0.004" pos="-0.155 0 0" mass="0.01"/>
        <geom name="knob" type="box" size="0.012 0.012 0.012" pos="-0.19 0 0" mass="0.03"/>
      </body>
    </body>
  </worldbody>
  <contact>
    <exclude body1="cabinet" body2="drawer"/>
  </contact>
</mujoco>
