import mujoco
import numpy as np
import pytest

from residual_rl.sim.framing import eye_of, framed

# A hand and a block in a cupboard, which is open on one side alone.
CUPBOARD = """
<mujoco><worldbody>
  <body pos="0 0 0.2"><joint type="slide"/><geom size="0.03"/><site name="tip"/></body>
  <body pos="0.1 0.05 0.1"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>
  <body euler="0 0 {turn}">
    <geom type="box" size="0.01 0.3 0.3" pos="-0.3 0 0.2"/>
    <geom type="box" size="0.3 0.01 0.3" pos="0 0.3 0.2"/>
    <geom type="box" size="0.3 0.01 0.3" pos="0 -0.3 0.2"/>
    <geom type="box" size="0.3 0.3 0.01" pos="0 0 0.5"/>
  </body>
</worldbody></mujoco>
"""


@pytest.mark.parametrize("turn", [0, 100, 135, 250, 315])
def test_the_camera_looks_in_at_the_open_side_and_has_everything_in_its_frame(turn):
    model = mujoco.MjModel.from_xml_string(CUPBOARD.format(turn=turn))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    goal = np.array([[-0.15, -0.1, 0.1]])
    view = framed(model, data, "tip", goal)
    eye = eye_of(view)
    opening = np.array([np.cos(np.radians(turn)), np.sin(np.radians(turn))])
    assert eye[:2] @ opening / np.linalg.norm(eye[:2]) > np.cos(np.radians(45))
    rays = np.vstack([data.xpos[1:3], goal]) - eye
    cosines = rays @ (view.look_at - eye) / np.linalg.norm(rays, axis=1) / view.distance
    assert np.degrees(np.arccos(cosines)).max() < model.vis.global_.fovy / 2
