"""What `new` makes of legs, wheels and arms, and how those tasks reach a robot."""

import mujoco
import numpy as np
import pytest

from residual_rl import UserError, api, read_log
from residual_rl.analysis.scoring import score
from residual_rl.models import locomotion
from residual_rl.models.floating import BASE
from residual_rl.models.loading import load_model
from residual_rl.models.locomotion import find_locomotion
from residual_rl_envs.quadruped import A1
from tests.deploy.bench import ONCE, random_bundle, result, rollout, stand_in
from tests.deploy.test_healthy import healthy
from tests.manual import ROOT
from tests.support import ROBOTS, constant, experiment, read, seeds, started


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("a1/a1.urdf", "quadruped"),
        ("mini_cheetah/mini_cheetah.urdf", "quadruped"),
        ("quadruped/minitaur.urdf", "legged"),
        ("r2d2.urdf", "wheeled"),
        ("franka_panda/panda.urdf", None),
    ],
)
def test_legs_and_wheels_are_recognized(file, kind):
    assert find_locomotion(load_model(ROBOTS / file).spec.compile()).kind == kind


@pytest.mark.parametrize(
    ("file", "template"),
    [
        ("a1/a1.urdf", None),
        ("laikago/laikago_toes.urdf", None),
        ("xarm/xarm6_robot.urdf", "insert"),
    ],
)
def test_a_new_projects_base_does_its_task_on_the_nominal_robot(tmp_path, file, template):
    made = api.new(model=ROBOTS / file, out=tmp_path / "mine", template=template)
    place = {"project": made, "threads": 1, "out": tmp_path / "score.json"}
    scores = api.evaluate(env="mine", randomization="none", episodes=8, **place)
    assert made.template == (template or "quadruped") and scores.success_rate >= 0.75


def test_a_legged_robot_is_bolted_down_only_if_asked(tmp_path):
    made = api.new(model=ROBOTS / "a1/a1.urdf", out=tmp_path / "free")
    model = mujoco.MjModel.from_xml_path(str(made.path / "model.xml"))
    assert model.joint(BASE).type == mujoco.mjtJoint.mjJNT_FREE and not model.body_gravcomp.any()
    made = api.new(model=ROBOTS / "a1/a1.urdf", out=tmp_path / "fixed", template="reach")
    assert mujoco.MjModel.from_xml_path(str(made.path / "model.xml")).nq == 12
    with pytest.raises(UserError, match="four legs"):
        api.new(model=ROBOTS / "r2d2.urdf", out=tmp_path / "none4", template="quadruped")
    assert not (tmp_path / "none4").exists()


def test_an_arm_on_a_floating_joint_is_fixed(tmp_path):
    arm = (ROOT / "examples/arm.urdf").read_text()
    root = arm.split('<link name="')[1].partition('"')[0]
    loose = '<link name="world"/><joint name="free" type="floating"><parent link="world"/>'
    loose += f'<child link="{root}"/></joint></robot>'
    heavy = '<inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="1"/></inertial>'
    text = arm.replace("</robot>", loose).replace(
        f'<link name="{root}"/>', f'<link name="{root}">{heavy}</link>'
    )
    (tmp_path / "arm.urdf").write_text(text)
    made = api.new(model=tmp_path / "arm.urdf", out=tmp_path / "mine")
    model = mujoco.MjModel.from_xml_path(str(made.path / "model.xml"))
    assert model.nq == model.njnt and any("free" in repair for repair in made.repairs)


def test_the_feet_are_where_the_simulator_has_them_and_the_bumps_carry_them():
    env = started(experiment("quadruped", {"rough": constant("roughness", 0.15)}), 4)
    for _ in range(40):
        env.step(np.tile(env.spec.idle_action, (4, 1)))
    heights = []
    for row in range(4):
        _, data = env.engine.snapshot(row)
        feet = np.array([data.geom(f"{leg}_foot").xpos for leg in ("FL", "FR", "RL", "RR")])
        local = (feet - data.body("trunk").xpos) @ data.body("trunk").xmat.reshape(3, 3)
        np.testing.assert_allclose(read(env, "foot_position")[row], local.ravel(), atol=1e-9)
        heights += feet[:, 2].tolist()
    assert 0.05 < np.mean(heights) < 0.15 and np.std(heights) > 0.01


def test_bumps_join_a_models_own_floor_with_its_height_and_contacts(tmp_path):
    text = (
        (A1._folder / A1.model)
        .read_text()
        .replace('conaffinity="1"', "")
        .replace("<freejoint/>", "")
    )
    floor = '<geom name="floor" type="plane" size="1 1 1" pos="0 0 -0.4"/>'
    pairs = "".join(f'<pair geom1="floor" geom2="{leg}_foot"/>' for leg in ("FL", "FR", "RL", "RR"))
    rest = f"<contact>{pairs}</contact><sensor><contact geom1='FL_foot' geom2='floor'/></sensor>"
    rest += f"<keyframe><key name='home' qpos='{'0 0.9 -1.8 ' * 4}'/></keyframe></mujoco>"
    text = text.replace("<worldbody>", f"<worldbody>{floor}").replace("</mujoco>", rest)
    (tmp_path / "low.xml").write_text(text)
    heights = []
    for roughness in (0, 0.15):
        terms = {"rough": constant("roughness", roughness)}
        env = started(experiment("quadruped", terms, model=str(tmp_path / "low.xml")), 2)
        for _ in range(30):
            env.step(np.tile(env.spec.idle_action, (2, 1)))
        heights.append(read(env, "base_position.z").mean())
    assert heights[0] == pytest.approx(-0.4 + 0.4 * np.cos(0.9) + 0.02, abs=0.035)
    assert heights[1] > heights[0] + 0.03


@pytest.mark.parametrize(
    ("name", "is_leg"), [("LeftHipYaw", 1), ("lleg_1", 1), ("allegro", 0), ("bushing", 0)]
)
def test_a_legs_name_is_a_whole_word(name, is_leg):
    assert bool(locomotion._LEG_WORDS.search(locomotion._words(name))) == is_leg


def test_standing_still_is_no_success_for_the_quadruped():
    still = experiment("quadruped", {}, base="none", episode_seconds=1)
    env = still.simulate(16, "mujoco", 1)
    scores = score(env, still.base_controller_spec(), None, seeds(16))
    asked = np.linalg.norm(read(env, "desired_velocity") * [1, 1, 0.3], axis=1)
    assert (scores.success == (asked < 0.25)).all() and scores.success.mean() < 0.5


def test_a_peg_that_misses_by_more_than_the_chamfer_stays_on_top():
    for miss, enters in ((0.0003, True), (0.001, False)):
        env = started(experiment("insert", {"miss": constant("hole_offset", miss)}))
        command = env.spec.idle_action[None].copy()
        command[:, env.spec.action["stiffness"]] = 400
        command[0, 2] -= 0.025
        for _ in range(100):
            env.step(command)
        assert (read(env, "peg_from_hole")[0, 2] < -0.005) == enters
        assert enters or abs(read(env, "peg_from_hole")[0, 2]) < 1e-4


@pytest.fixture(scope="module")
def insert(tmp_path_factory):
    return random_bundle(
        tmp_path_factory.mktemp("insert"), "insert", {"bounds": {"target.z": 1e-5}}, 16
    )


def test_the_insertion_passes_the_guards_on_a_robot_that_speaks_in_joints(insert, monkeypatch):
    monkeypatch.setattr(healthy, "JOINT_NOISE_RAD", 1e-5)
    tally = healthy.play(insert, 4, longest_s=0.04)
    assert tally.stops == [] and tally.successes == 4


def test_a_simulated_robots_insertion_ends_when_it_is_seated_and_not_when_it_seems_so(
    insert, tmp_path
):
    robot = {"name": "sim", "real_time": False}
    ends = api.rollout(bundle=insert, robot=robot, episodes=8, out=tmp_path).path.glob("*.jsonl")
    scores = [read_log(path)["end"]["score"] for path in ends]
    seeming = [one["success"] for one in scores if one["settle_seconds"] < 7.5]
    assert len(seeming) >= 5 and all(seeming)


def test_the_insertion_runs_over_ros2_and_the_force_guard_watches_it(insert, tmp_path, network):
    robot = ["robot=ros2", f"bundle={insert}", "robot.wrench=/wrench"]
    place = {"cwd": tmp_path, "network": network}
    status, text = rollout(*robot[:2], **place)
    assert status == 2 and "robot.wrench=/TOPIC" in text
    with stand_in(*robot, **place):
        status, text = rollout(*robot, "guards.force_n=1.5", "out=gentle", **place)
        assert status == 3 and "force reads" in text, text
        status, text = rollout(*robot, *ONCE, "guards.force_n=60", "env.episode_seconds=2", **place)
    assert status == 0 and result(tmp_path)["peak_force"] > 1.5, text


def test_the_quadruped_reads_an_imu_and_odometry_over_ros2(tmp_path, network):
    bundle = random_bundle(tmp_path, "quadruped", {"episode_seconds": 1}, 16)
    robot = ["robot=ros2", f"bundle={bundle}", "robot.imu=/imu", "robot.odometry=/odom"]
    place = {"cwd": tmp_path, "network": network}
    with stand_in(*robot, "randomization=none", **place):
        status, text = rollout(*robot, *ONCE, "goal=[0.3,0,0]", "guards.speed_share=1", **place)
    assert status == 0 and result(tmp_path)["failures"]["fell"] == 0, text
    assert 0 < result(tmp_path)["velocity_error"] < 0.6
