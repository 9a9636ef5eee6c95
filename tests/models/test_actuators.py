"""The project that `new` makes moves as the user's file does in MuJoCo, or says how it differs."""

import shutil

import mujoco
import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.models.loading import load_model
from residual_rl.models.scene_building import build_scene
from residual_rl.models.step_response import name_differences
from residual_rl.toolkit.scaffold import write_project
from tests.models.test_fidelity import MODELS
from tests.support import ROBOTS

TURN = '<position joint="turn" kp="200" kv="6"/>'
GRIP = 'name="close" tendon="both" kp="2000" kv="20" forcerange="-40 40" ctrlrange="0 0.04"'
GRIP = f"<position {GRIP}/>"
HOME = [0.0, -0.6, 1.2]
WITHIN = "within 5%"


@pytest.fixture
def made(tmp_path):
    """Make a project of an input with some text replaced. Return the file, the scene and notes."""

    def make(name, *changes):
        text = (MODELS / name).read_text()
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        shutil.copytree(MODELS / "maker", tmp_path / "maker")
        (tmp_path / name).write_text(text)
        (tmp_path / "mine").mkdir()
        notes = write_project(tmp_path / "mine", "mine", load_model(tmp_path / name))[1]
        shutil.rmtree(tmp_path / "maker")
        assert load_model(tmp_path / "mine/model.xml", in_project=True).repairs == []
        built = build_scene(tmp_path / "mine/model.xml", "position", 0.04)
        return text, built, "\n".join(notes)

    return make


def motion(model, joint, controls, seconds=1.0):
    """Return a joint's positions from the first keyframe. `controls` are in order, or by name."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    if isinstance(controls, dict):
        for name, value in controls.items():
            data.actuator(name).ctrl = value
    else:
        data.ctrl = controls
    positions = []
    while data.time < seconds - 1e-9:
        mujoco.mj_step(model, data)
        positions.append(data.joint(joint).qpos[0])
    return np.array(positions)


@pytest.mark.parametrize(
    ("actuators", "controls"),
    [
        ('<position joint="turn" kp="200"/><velocity joint="turn" kv="6"/>', [0.3, 0]),
        ('<velocity joint="turn" kv="1" gear="-2"/>' + TURN, [0, 0.3]),
        (TURN.replace('kv="6"', 'forcerange="-2 2"') + '<velocity joint="turn" kv="3"/>', [0.3, 0]),
        ('<position joint="turn" kp="9" kv="0.2" gear="-4" forcerange="-1 2"/>', [-1.2]),
        ('<position joint="turn" kp="9" dampratio="1" gear="3" timeconst="0.1"/>', [0.9]),
        ('<position joint="turn" kp="9" kv="0.1" gear="2" armature="0.1" damping="1"/>', [0.6]),
        ('<general joint="turn" biastype="affine" gainprm="0.5" biasprm="-20 -100 -5"/>', [100]),
        ('<pid joint="turn" kp="50" kv="3"/>', [0.3, 0]),
        (TURN + TURN, [0.3, 0.3]),
    ],
)
def test_a_joint_steps_as_under_the_files_own_actuators(made, actuators, controls):
    text, built, said = made("plain.xml", (TURN, actuators))
    expected = motion(mujoco.MjModel.from_xml_string(text), "turn", [*controls, *HOME[1:]])
    assert expected[-1] == pytest.approx(0.3, abs=0.03)
    np.testing.assert_allclose(
        motion(built.scene.model, "turn", {"turn": 0.3}), expected, atol=3e-3
    )
    assert WITHIN in said


def test_a_position_and_velocity_pair_peaks_where_one_servo_does(made):
    _, built, said = made("position_and_velocity.xml")
    at_each_step = motion(built.scene.model, "turn", {"turn": 0.3})[19::20]
    assert at_each_step.max() == pytest.approx(0.303, abs=1e-3)
    assert "damping of: turn, lift, elbow" in said and "removed" not in said


@pytest.mark.parametrize(
    "actuators",
    [
        GRIP,
        '<general tendon="both" biastype="affine" gainprm="0.3137255" biasprm="0 -2000 -20" '
        'ctrlrange="0 255" forcerange="-40 40"/>',
        '<position joint="left_finger" kp="1000" kv="10" forcerange="-20 20"/>'
        '<position joint="right_finger" kp="1000" kv="10" forcerange="-20 20"/>',
    ],
)
def test_a_gripper_keeps_its_gain_and_its_force(made, actuators):
    _, built, said = made("tendon_gripper.xml", (GRIP, actuators))
    reached = motion(built.scene.model, "left_finger", {"left_finger": 0.04})[-1]
    assert reached == pytest.approx(0.04 * 2000 / (2000 + 2 * 50), abs=1e-4)  # against two springs
    assert built.rig.joints[3].max_torque == 40 and WITHIN in said


def test_fingers_that_share_only_a_tendon_close_as_before_and_the_difference_is_named(made):
    tie = '<joint joint1="right_finger" joint2="left_finger"'
    text = (MODELS / "tendon_gripper.xml").read_text()
    _, built, said = made("tendon_gripper.xml", (text[text.index(tie) :].split("</eq")[0], ""))
    both = {"left_finger": 0.04, "right_finger": 0.04}
    assert motion(built.scene.model, "left_finger", both)[-1] == pytest.approx(0.0381, abs=1e-4)
    assert "step responses differ from your file's, by this share of the step: left_finger" in said


@pytest.mark.parametrize(
    ("new", "named"),
    [
        ('<position joint="turn" kp="200" kv="1"/>', "share of the step: turn"),
        ('<position joint="turn" kp="200" kv="6" forcerange="-100 100"/>', "by: turn 75%"),
    ],
)
def test_the_comparison_finds_lost_damping_and_lost_force(new, named):
    text = (MODELS / "plain.xml").read_text()
    models = map(mujoco.MjModel.from_xml_string, (text, text.replace(TURN, new)))
    (said,) = name_differences(*models)
    assert named in said and "lift" not in said


def test_a_servo_that_filters_its_target_starts_at_rest(made):
    _, built, _ = made("plain.xml", ('kv="6"', 'kv="6" timeconst="0.2"'))
    np.testing.assert_allclose(motion(built.scene.model, "elbow", {}), 1.2, atol=0.01)


@pytest.mark.parametrize("changes", [[], [(TURN, "")]], ids=["with servos", "with none on turn"])
def test_a_weld_to_a_mocap_body_is_removed(made, changes):
    _, built, said = made("mocap_weld.xml", *changes)
    assert motion(built.scene.model, "turn", {"turn": 0.3})[-1] == pytest.approx(0.3, abs=0.005)
    assert "removed welds to mocap bodies, which would pin the robot: fore to handle" in said


def test_a_weld_to_the_world_is_kept_and_named(made):
    _, built, said = made("mocap_weld.xml", (' mocap="true"', ""))
    assert built.scene.model.neq == 1 and "kept welds that pin the robot" in said


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [("</mujoco>", '<keyframe><key qpos="0 -0.6 1.2"/></keyframe></mujoco>')],
        [('ctrlrange="-0.7 0.7"', 'ctrlrange="-1.4 1.4" gear="2"')],
    ],
)
def test_commands_and_the_start_keep_within_the_servos_ctrlrange(made, changes):
    _, built, said = made("narrow_servos.xml", *changes)
    for joint in built.rig.joints:
        assert (joint.low, joint.high) == pytest.approx((-0.7, 0.7))
        assert abs(joint.start) <= 0.7
    assert "ctrlrange" in said and built.scene.model.joint("turn").range.tolist() == [-2, 2]


def test_a_model_that_a_task_uses_already_keeps_its_weld_and_its_range_of_commands():
    assert build_scene(MODELS / "mocap_weld.xml", "position", 0.04).scene.model.neq == 1
    assert build_scene(MODELS / "narrow_servos.xml", "position", 0.04).rig.joints[0].high == 2


def test_a_closed_linkage_starts_closed(made):
    loop = '<equality><connect body1="fore" body2="column" anchor="0.2 0 0"/></equality></mujoco>'
    _, built, _ = made("narrow_servos.xml", ("</mujoco>", loop))
    assert [joint.start for joint in built.rig.joints[1:]] == [0, 0]


@pytest.mark.parametrize("prefix", ["arm_", "arm/"])
def test_an_attached_model_brings_the_meshes_of_its_own_folder(made, prefix):
    model = made("attached.xml", ("arm_", prefix))[1].scene.model
    assert model.nmesh == 2 and model.body_mass.sum() == pytest.approx(0.8475, abs=1e-4)


def test_an_attached_model_loses_only_the_mesh_that_is_missing(tmp_path):
    arm = shutil.copytree(MODELS / "maker", tmp_path / "maker") / "arm.xml"
    path = shutil.copyfile(MODELS / "attached.xml", tmp_path / "attached.xml")
    (tmp_path / "maker/assets/fore.obj").unlink()
    with pytest.raises(UserError, match=r"collision mesh fore.obj is missing.*assets.fore.obj"):
        load_model(path)
    visual = 'mesh="fore" contype="0" conaffinity="0" mass="0"/><geom size="0.02"'
    arm.write_text(arm.read_text().replace('mesh="fore"', visual))
    robot = load_model(path)
    assert robot.spec.compile().nmesh == 1 and "missing: fore.obj" in robot.repairs[0]


@pytest.mark.parametrize("width_m", [0.01, 0.05])
def test_each_of_the_pandas_fingers_presses_with_the_force_that_its_urdf_states(width_m):
    spec = load_model(ROBOTS / "franka_panda/panda.urdf").spec
    block = spec.body("panda_hand").add_body(pos=[0, 0, 0.105])
    block.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[0, 1, 0])
    block.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.01, width_m / 2, 0.005], mass=0.5)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[7:9] = 0.04
    data.actuator("panda_finger_joint1").ctrl = 0.0
    mujoco.mj_step(model, data, 200)
    pressing = {"panda_leftfinger": 0.0, "panda_rightfinger": 0.0}
    force = np.zeros(6)
    for index, contact in enumerate(data.contact):
        mujoco.mj_contactForce(model, data, index, force)
        for body in model.geom_bodyid[contact.geom]:
            if model.body(body).name in pressing:
                pressing[model.body(body).name] += force[0]
    assert list(pressing.values()) == pytest.approx([20, 20], rel=0.05)


def test_a_fingers_torque_commands_keep_to_its_stated_effort():
    assert (
        build_scene(ROBOTS / "franka_panda/panda.urdf", "torque", 0.04).rig.joints[-1].max_torque
        == 20
    )
