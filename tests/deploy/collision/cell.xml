<!-- An arm of three joints on a table, with a thin post to its left. Its links are 2 cm in radius.
     The shoulder is 0.2 m up, the upper arm is 0.3 m long, and the forearm is 0.27 m. -->
<mujoco model="cell">
  <compiler angle="radian"/>
  <default>
    <geom type="capsule" size="0.02"/>
    <joint armature="0.05" damping="1"/>
    <position kp="200" kv="10"/>
  </default>
  <worldbody>
    <geom name="table" type="box" size="1 1 0.05" pos="0 0 -0.05"/>
    <geom name="post" size="0.003" fromto="0 0.25 0 0 0.25 0.35"/>
    <geom name="marker" type="sphere" size="0.05" pos="0.3 -0.3 0.2" contype="0" conaffinity="0"/>
    <body name="column" pos="0 0 0.03" gravcomp="1">
      <joint name="turn" axis="0 0 1" range="-3 3"/>
      <geom fromto="0 0 0 0 0 0.17"/>
      <body name="upper" pos="0 0 0.17" gravcomp="1">
        <joint name="lift" axis="0 1 0" range="-1.6 1.2"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body name="fore" pos="0.3 0 0" gravcomp="1">
          <joint name="elbow" axis="0 1 0" range="-3.1 3.1"/>
          <geom fromto="0 0 0 0.27 0 0"/>
          <site name="tip" pos="0.27 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="turn"/>
    <position joint="lift"/>
    <position joint="elbow"/>
  </actuator>
  <keyframe><key name="start" qpos="0 0 0"/></keyframe>
</mujoco>
