"""A robot in a scene: furniture with no encoder, things to grasp, and what `new` guesses."""

import dataclasses
import runpy

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from residual_rl import UserError, api, read_log
from residual_rl.config.project import Project
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.preflight import wire
from residual_rl.models import furniture
from residual_rl.models.loading import load_model
from residual_rl.robot.furniture import Furniture
from residual_rl.robot.rig import Joint, Rig
from residual_rl.toolkit.scaffold import write_project
from tests.deploy.bench import random_bundle
from tests.manual import ROOT
from tests.support import ROBOTS, constant, experiment, read, started

PANDA, EXAMPLE = ROBOTS / "franka_panda/panda.urdf", ROOT / "examples/drawer"
ARM = ROOT / "examples/arm.urdf"
BLOCK = """<mujoco><default><geom friction="0.7"/></default><worldbody>
<geom type="plane" size="1 1 1"/>
<body name="block" pos="0.5 0.1 0.02"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>
</worldbody></mujoco>"""
DOOR = """<mujoco><worldbody>
<body><joint name="a"/><geom size="0.1"/><body pos="0.2 0 0"><joint name="b"/><geom size="0.1"/>
<body pos="0.2 0 0"><joint name="c"/><geom size="0.1"/><site name="tip" pos="0.1 0 0"/>
</body></body></body>
<body name="door" pos="2 1 0" euler="0 0 30"><joint name="hinge" range="0 170"/><geom size="0.1"/>
<body name="lever" pos="0.7 0 0"><joint name="latch" axis="0 1 0"/><geom size="0.01"/></body>
</body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene") / "drawer"
    return api.new(out=folder, model=PANDA, scene=EXAMPLE / "cabinet.xml")


@pytest.fixture
def drawer(made):
    with Project(made.path).active():
        yield made


def test_the_base_opens_the_drawer_and_the_fingers_press_with_their_stated_force(drawer):
    place = {"project": drawer, "threads": 1, "out": drawer.path / "score.json"}
    scores = api.evaluate(env="drawer", randomization="none", episodes=2, **place)
    assert drawer.template == "grasp" and scores.success_rate == 1

    env = started(experiment("drawer", {}))
    for step in range(60):
        error = read(env, "knob_position") - read(env, "tip_position")
        env.step(np.c_[0.15 * error, [[0, 0, 0, step < 45]]])
    model, data = env.engine.snapshot(0)
    force, pressed = np.zeros(6), 0.0
    for number, geoms in enumerate(data.contact.geom):
        if model.body("panda_leftfinger").id in model.geom_bodyid[geoms]:
            mujoco.mj_contactForce(model, data, number, force)
            pressed += force[0]
    assert pressed == pytest.approx(20, rel=0.15)


def test_in_training_the_drawers_joint_has_the_errors_of_its_handle(drawer):
    env = started(experiment("drawer", {"bias": constant("sensor_bias", 0.01, "knob_position")}))
    assert read(env, "joint_position.drawer", "observation") == pytest.approx(-0.01)
    assert read(env, "joint_position.drawer") == 0
    rig = env.task.rig().for_drivers()
    assert list(rig.objects) == ["knob"] and rig.joints == tuple(rig.driven) and not rig.sensors


def second_panda():
    """Its fingers move at 0.06 m/s, its camera is 3 steps late, and its cabinet within 1 cm."""
    return runpy.run_path(str(EXAMPLE / "second_panda.py"))["SecondPanda"]()


@pytest.fixture(scope="module")
def logs(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("second")
    with Project(made.path).active():
        bundle = random_bundle(folder, "drawer", episodes=8)
    settings = {"episodes": 6, "operator": False, "mode": "shadow", "project": made}
    return api.rollout(bundle=bundle, robot=second_panda(), out=folder / "logs", **settings).path


def test_identify_finds_the_slow_gripper_the_late_camera_and_the_cabinets_places(
    made, logs, tmp_path
):
    names = ["gripper_speed", "tracker_delay", "tracker_noise", "height"]
    settings = {"fit": names, "windows": 16, "threads": 1, "project": made}
    fit = api.identify(env="drawer", logs=logs, out=tmp_path / "fit", **settings)
    found = fit.parameters
    assert 0.2 * found["gripper_speed"].value == pytest.approx(0.06, rel=0.03)
    assert found["tracker_delay"].value == 3
    assert found["tracker_noise"].value == pytest.approx(0.001, rel=0.15)
    low, high = found["height"].range
    assert -0.017 < low < high < 0.017 and high - low > 0.005


def test_a_second_model_with_no_encoder_on_the_drawer_passes_the_guards(drawer, logs):
    log = read_log(logs / "episode_0001.jsonl")
    last = [step["observation"] for step in log["steps"] if "observation" in step][-1]
    seen = dict(zip(log["observation_units"], last, strict=True))
    assert log["end"]["score"]["success"]
    assert seen["joint_position.drawer"] == pytest.approx(0.53 - seen["knob_position.x"])

    task = experiment("drawer").task
    untracked = dataclasses.replace(task.rig(), unread=(), handles=())
    with pytest.raises(UserError, match=r"reads no position\.drawer.*BodyPose"):
        wire(second_panda(), task, untracked, None, np.ones(7), GuardSettings(), False)


@pytest.mark.parametrize("seed", range(4))
def test_a_door_and_its_latch_follow_from_the_levers_pose(tmp_path, seed):
    (tmp_path / "door.xml").write_text(DOOR)
    robot = load_model(tmp_path / "door.xml")
    model = robot.spec.compile()
    assert model.nu == 3 and not model.key_qpos[0, 3:].any()
    joints = [Joint(name=n, simulated=n, low=0, high=3, start=0) for n in ("hinge", "latch")]
    handle = furniture.handle(model, "lever", oriented=True)
    rig = Rig(joints=tuple(joints), unread=("hinge", "latch"), handles=(handle,))

    angles = np.random.default_rng(seed).uniform([0, -1], [2.6, 1])
    door = Rotation.from_euler("z", np.pi / 6 + angles[0])
    lever = door * Rotation.from_euler("y", angles[1])
    pose = np.r_[door.apply([0.7, 0, 0]) + np.array([2, 1, 0]), lever.as_quat(scalar_first=True)]
    assert Furniture(rig).positions(lambda _: pose[None], 1)[0] == pytest.approx(angles, abs=1e-4)
    unseen = dataclasses.replace(rig, handles=())
    assert not Furniture(unseen).positions(lambda _: pose[None], 1).any()


def test_a_loose_object_is_lifted_from_where_it_lies(tmp_path):
    (tmp_path / "block.xml").write_text(BLOCK)
    made = api.new(out=tmp_path / "lift", model=PANDA, scene=tmp_path / "block.xml")
    place = {"project": made, "threads": 1, "out": tmp_path / "score.json"}
    assert api.evaluate(env="lift", randomization="none", episodes=2, **place).success_rate == 1
    with Project(made.path).active():
        env = started(experiment("lift"), 4)
    offsets = np.abs(read(env, "block_position")[:, :2] - [0.5, 0.1])
    assert 0.01 < offsets.max() <= 0.04 and env.engine.model.geom_friction[-1, 0] == 0.7


def test_a_urdf_scene_keeps_its_links_apart_and_asks_no_encoder(tmp_path):
    scene = ARM.read_text().replace('joint name="', 'joint name="other_')
    (tmp_path / "scene.urdf").write_text(scene.replace('xyz="0 0 0.2"', 'xyz="2 0 0.2"'))
    (folder := tmp_path / "mine").mkdir()
    template, _ = write_project(folder, "mine", load_model(ARM), scene=tmp_path / "scene.urdf")
    model = mujoco.MjModel.from_xml_path(str(folder / "model.xml"))
    assert template == "reach" and (model.nu, model.njnt) == (3, 6) and model.body("scene_forearm")
    with Project(folder).active():
        rig = started(experiment("mine")).task.rig()
    assert rig.unread == ("other_pan", "other_shoulder", "other_elbow")


@pytest.mark.parametrize(
    ("scene", "settings", "cause"),
    [
        (BLOCK, {"grasp": "blok"}, "for grasp= 'blok'"),
        (BLOCK, {"grasp": "block", "template": "reach"}, "grasps nothing"),
        (BLOCK.replace("block", "turret"), {}, "scene.xml.*repeated name 'turret'"),
        (BLOCK.replace("0.5 0.1", "5 0"), {"template": "grasp"}, "cannot point its tool"),
        (DOOR, {"template": "grasp"}, "no loose object, and nothing that slides"),
        (
            DOOR.replace("</mujoco>", '<actuator><motor joint="a"/></actuator></mujoco>'),
            {},
            "passive",
        ),
        ("<sdf/>", {}, "starts with <sdf>"),
    ],
)
def test_a_scene_that_cannot_serve_is_refused(tmp_path, scene, settings, cause):
    (tmp_path / "scene.xml").write_text(scene.replace('name="tip"', 'name="other"'))
    with pytest.raises(UserError, match=cause):
        write_project(tmp_path, "mine", load_model(ARM), scene=tmp_path / "scene.xml", **settings)


def test_guesses_are_randomized_and_a_fingers_bound_fits_its_travel(tmp_path):
    made = api.new(out=tmp_path / "hand", model=PANDA)
    with Project(made.path).active():
        one = experiment("hand")
        started(experiment("hand", control="torque"))
    supports = {term.parameter: term.support for term in one.randomization.values()}
    assert supports["joint_inertia"] == supports["joint_friction"] == (0.3, 3.0)
    assert supports["gripper_speed"] == (0.25, 1.0) and "servo_speed" not in supports
    assert one.controller_spec(0).scale == pytest.approx([0.1] * 7 + [0.004])
