import mujoco
import numpy as np
import pybullet
import pytest

from residual_rl import UserError
from residual_rl.models import joints
from residual_rl.models.loading import load_model
from residual_rl.models.scene_building import build_scene
from tests.support import ROBOTS

ARMS = [
    *(f"kuka_iiwa/model{kind}.urdf" for kind in ("", "_vr_limits", "_free_base")),
    *(f"xarm/xarm6_{kind}.urdf" for kind in ("robot", "robot_white", "with_gripper")),
    *(f"TwoJointRobot_{kind}_fixedJoints.urdf" for kind in ("w", "wo")),
    "franka_panda/panda.urdf",
]
CORNERS = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
FACES = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
TEXT_STL = "".join(
    "facet\n" + "".join("vertex {} {} {}\n".format(*CORNERS[i]) for i in face) for face in FACES
)
URDF = """<?xml version="1.0"?>
<robot name="r" xmlns:xacro="http://example.org/xacro">
  <!-- from ${name}.xacro -->
  <link name="base"/>
  <link name="arm">
    <inertial><origin xyz="0.2 0 0"/><mass value="1"/>
      <inertia ixx="0.01" iyy="0.01" izz="0.5" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><geometry><mesh filename="package://robot/meshes/look.dae"/></geometry></visual>
    <collision><geometry><mesh filename="package://robot/meshes/part.stl"/></geometry></collision>
  </link>
  <link name="flap"/>
  <joint name="turn" type="revolute"><parent link="base"/><child link="arm"/><axis xyz="0 0 1"/>
    <limit lower="-1" upper="1" effort="30" velocity="1.25"/></joint>
  <joint name="follow" type="continuous"><parent link="arm"/><child link="flap"/>
    <origin xyz="0.4 0 0"/><axis xyz="0 0 1"/><mimic joint="turn" multiplier="-2" offset="0.1"/>
  </joint>
  <gazebo><sensor:camera/></gazebo>
</robot>
"""


@pytest.fixture
def urdf(tmp_path):
    (meshes := tmp_path / "robot" / "meshes").mkdir(parents=True)
    (meshes / "Part.STL").write_text(f"solid\n{TEXT_STL}endsolid\n")
    (meshes / "look.dae").write_text("<COLLADA/>")
    (tmp_path / "robot" / "urdf").mkdir()
    (path := tmp_path / "robot" / "urdf" / "r.urdf").write_text(URDF)
    return path


def held_at(model, targets):
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.ctrl = targets
    mujoco.mj_step(model, data, round(2 / model.opt.timestep))
    return data


@pytest.mark.parametrize("file", ARMS)
def test_every_arm_of_pybullet_follows_its_targets_and_has_its_tip_where_pybullet_does(file):
    built = build_scene(ROBOTS / file, "position", 0.04)
    model, names = built.scene.model, [joint.name for joint in built.rig.joints]
    targets = np.array([j.start + 0.03 * (j.high - j.low) for j in built.rig.joints])
    data = held_at(model, targets)
    reached = np.array([data.joint(name).qpos[0] for name in names])
    np.testing.assert_allclose(reached, targets, atol=0.03)

    tip, jacobian = built.kinematics(reached[None])
    theirs = np.zeros((3, model.nv))
    mujoco.mj_forward(model, data)
    mujoco.mj_jacSite(model, data, theirs, None, model.site("tip").id)
    np.testing.assert_allclose(jacobian[0], joints.coupling(model) @ theirs.T, atol=1e-9)
    client = pybullet.connect(pybullet.DIRECT)
    body = pybullet.loadURDF(str(ROBOTS / file), useFixedBase=True, physicsClientId=client)
    infos = [
        pybullet.getJointInfo(body, i, client) for i in range(pybullet.getNumJoints(body, client))
    ]
    for info in infos:
        if info[1].decode() in names:
            angle = reached[names.index(info[1].decode())]
            pybullet.resetJointState(body, info[0], angle, physicsClientId=client)
    link = [info[12].decode() for info in infos].index(model.body(model.site("tip").bodyid[0]).name)
    state = pybullet.getLinkState(body, link, 0, 1, client)
    pybullet.disconnect(client)
    turn = np.reshape(pybullet.getMatrixFromQuaternion(state[5]), (3, 3))
    np.testing.assert_allclose(tip[0], state[4] + turn @ model.site("tip").pos, atol=1e-5)


def test_a_rough_urdf_is_repaired_and_says_how(urdf, tmp_path):
    robot = load_model(urdf)
    said = "\n".join(robot.repairs)
    for words in ("look.dae", "impossible inertias: arm", "no mass", "mimic joints", "servos"):
        assert words in said
    (tmp_path / "out").mkdir()
    robot.save(tmp_path / "out" / "model.xml")
    assert load_model(tmp_path / "out" / "model.xml").repairs == []
    built = build_scene(tmp_path / "out" / "model.xml", "position", 0.04)
    (joint,) = built.rig.joints
    assert (joint.low, joint.high, joint.max_speed, joint.max_torque) == (-1, 1, 1.25, 30)
    data = held_at(built.scene.model, [0.5])
    assert data.joint("follow").qpos[0] == pytest.approx(0.1 - 2 * 0.5, abs=0.01)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('lower="-1"', 'lower="${low}"', "cannot expand the xacro file .* 'low' is not defined"),
        ("part.stl", "gone.stl", "collision mesh package://robot/meshes/gone.stl is missing"),
        ("part.stl", "look.dae", "look.dae is damaged"),
        ("</robot>", "", "not whole XML"),
        ('child link="arm"', 'child link="nothing"', "'turn' names no link: 'nothing'"),
        ('value="1"', 'value="heavy"', "heavy"),
        ("<robot ", '<!DOCTYPE r [<!ENTITY a "b">]><robot ', "entities"),
        ("<gazebo>", "<gazebo>" + "<a>" * 200 + "</a>" * 200, "limit of 100 levels"),
    ],
)
def test_what_cannot_be_repaired_is_named(urdf, old, new, cause):
    urdf.write_text(URDF.replace(old, new))
    with pytest.raises(UserError, match=cause):
        load_model(urdf)


def test_an_mjcf_keeps_its_motors_limit_its_passive_joint_and_its_object(tmp_path):
    (path := tmp_path / "cart.xml").write_text("""
    <mujoco><worldbody>
      <body><joint name="cart" type="slide" axis="1 0 0" range="-1 1"/><geom size="0.1"/>
        <body><joint name="swing" axis="0 1 0"/><geom pos="0 0 -0.4" size="0.05"/></body>
      </body>
      <body pos="0 1 0"><freejoint name="ball"/><geom size="0.05"/></body>
    </worldbody><actuator><motor joint="cart" gear="20" ctrlrange="-1 2"/></actuator></mujoco>""")
    rig = build_scene(path, "torque", 0.04).rig
    assert [(j.name, j.unit, j.max_torque) for j in rig.joints] == [
        ("cart", "m", 40),
        ("swing", "rad", 0),
    ]
    assert list(rig.objects) == ["ball"]


def test_an_upright_arm_starts_bent_and_above_its_table():
    kinematics = build_scene(ROBOTS / ARMS[0], "position", 0.04).kinematics
    tip, jacobian = kinematics(kinematics.start[None])
    assert tip[0, 2] > 0.3 and np.linalg.svdvals(jacobian).min() > 0.1
