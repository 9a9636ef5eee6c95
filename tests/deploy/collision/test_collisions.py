"""Links against the scene and the arm itself. The cell's distances are worked out by hand here."""

import contextlib
import dataclasses
import importlib.util
from pathlib import Path

import numpy as np
import pytest

from residual_rl import RobotFault, UserError, api, read_log
from residual_rl.config.experiment import open_bundle
from residual_rl.config.project import Project
from residual_rl.core.settings import parse
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.session import supervised
from residual_rl.deploy.timing import SimulatedClock
from tests.deploy.bench import ROOT, Obedient, random_bundle, roll_out
from tests.deploy.pretend import Pretend

spec = importlib.util.spec_from_file_location("way_home", ROOT / "tools" / "way_home.py")
spec.loader.exec_module(way_home := importlib.util.module_from_spec(spec))

RADIUS = 0.02
POST = np.linspace([0, 0.25, 0], [0, 0.25, 0.35], 100)
JOINTS = ["position.turn", "position.lift", "position.elbow"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    out = tmp_path_factory.mktemp("cell") / "cell"
    place = {"project": api.new(model=Path(__file__).with_name("cell.xml"), out=out).path}
    few = {"steps": 0, "evaluation": {"episodes": 2, "final_episodes": 2}, "threads": 1}
    torque = {"control": "torque", "base": "none", "bounds": {"torque": 0.2}}
    for name, options in (("position", {}), ("torque", torque)):
        run = api.train(env={"name": "cell", **options}, out=out / f"{name}_run", **few, **place)
        api.export(run=run, episodes=8, threads=1, out=out / name, **place)
    return out


@pytest.fixture
def cell(project):
    with Project(project).active():
        yield project / "position"


@contextlib.contextmanager
def guarded(folder, robot, **guards):
    """Neither what simulation saw of the commands nor of the hand is in the way."""
    bundle, experiment = open_bundle(folder)
    seen = bundle.manifest.experience
    seen = dataclasses.replace(seen, largest_step=(9.0,) * len(seen.largest_step))
    bundle.manifest = dataclasses.replace(bundle.manifest, experience=seen)
    guards["workspace"] = {"margin_m": 5.0, **guards.get("workspace", {})}
    clock, settings = SimulatedClock(), parse(GuardSettings, guards, "guards")
    robot.now = clock.now
    with supervised(robot, bundle, experiment.task, settings, clock) as supervisor:
        yield supervisor


def axes(turn, lift, elbow):
    """Points along the upper arm and then the forearm."""

    def along(pitch):
        return np.array(
            [np.cos(turn) * np.cos(pitch), np.sin(turn) * np.cos(pitch), -np.sin(pitch)]
        )

    shoulder = np.array([0, 0, 0.2])
    bend = shoulder + 0.3 * along(lift)
    tip = bend + 0.27 * along(lift + elbow)
    return np.vstack([np.linspace(shoulder, bend, 100), np.linspace(bend, tip, 100)])


def from_post(pose):
    return np.linalg.norm(axes(*pose)[:, None] - POST, axis=-1).min() - RADIUS - 0.003


def above_table(pose):
    return axes(*pose)[:, 2].min() - RADIUS


def sent(robot):
    return np.array([[command[name] for name in JOINTS] for command in robot.sent])


def parked(folder, pose):
    robot = Obedient(folder)
    robot.values |= zip(JOINTS, pose, strict=True)
    return robot


def driven(folder, command, steps=70, **guards):
    robot, fired = Obedient(folder), set()
    with guarded(folder, robot, **{"speed_share": 0.5, **guards}) as supervisor:
        for _ in range(steps):
            supervisor.observe()
            supervisor.act(command)
            fired |= set(supervisor.fired)
    return sent(robot), fired


def test_the_way_home_goes_round_a_post(cell):
    pose = [2.5, 0.0, 0.0]
    assert min(map(from_post, np.linspace(pose, [0, 0, 0], 50))) < -0.01
    with guarded(cell, robot := parked(cell, pose)) as supervisor:
        supervisor.observe()
    path = sent(robot)
    assert min(map(from_post, path)) > 0.02 and min(map(above_table, path)) > 0.02
    assert path[-1] == pytest.approx([0, 0, 0], abs=1e-3)


def test_with_no_way_round_it_refuses_before_it_moves(cell):
    robot, low = parked(cell, [2.5, 0.0, 0.0]), {"lift": [-0.1, 0.1]}
    refusal = pytest.raises(UserError, match=r"no way to the start.*upper would hit post")
    with refusal, guarded(cell, robot, joint_limits=low) as supervisor:
        supervisor.observe()
    assert robot.sent == []


def test_a_pose_deep_inside_the_table_is_not_believed(cell):
    robot = parked(cell, [0.0, 0.9, -0.9])
    assert above_table([0.0, 0.9, -0.9]) < -0.05
    with pytest.raises(UserError, match="cm inside table"), guarded(cell, robot) as supervisor:
        supervisor.observe()
    assert robot.sent == []


def test_the_way_home_keeps_the_links_out_of_the_users_box(cell):
    box = {"low": [-0.03, -0.3, 0.0], "high": [0.03, -0.2, 0.3], "keep_out": True}
    robot = parked(cell, [-2.5, 0.0, 0.0])
    with guarded(cell, robot, workspace={"boxes": {"lamp": box}}) as supervisor:
        supervisor.observe()
    points = np.vstack([axes(*pose) for pose in sent(robot)])
    assert np.linalg.norm(points - points.clip(box["low"], box["high"]), axis=1).min() > RADIUS


@pytest.mark.parametrize("guards", [{}, {"speed_share": 1.0, "tracking_rad": 1.0}])
def test_a_command_stops_short_of_a_post_at_any_speed(cell, guards):
    path, fired = driven(cell, [2.5, 0.0, 0.0], **guards)
    gaps = [from_post(pose) for pose in path]
    assert 0.0045 < min(gaps) < 0.012 and path[:, 0].max() < np.pi / 2
    assert "collision: upper and post" in fired


def test_what_the_user_names_may_be_touched_and_a_marker_is_no_obstacle(cell):
    assert driven(cell, [2.0, 0.0, 0.0], may_touch=["post"])[0][-1, 0] == pytest.approx(2.0)
    assert driven(cell, [-1.5, 0.0, 0.0])[0][-1, 0] == pytest.approx(-1.5)
    with pytest.raises(UserError, match="Did you mean 'post'"):
        driven(cell, [0.0, 0.0, 0.0], may_touch=["posts"])


def test_an_elbow_slides_along_the_table_while_the_hand_is_far_above_it(cell):
    path, _ = driven(cell, [-2.5, 1.0, -2.0], steps=110)
    assert 0.0045 < min(map(above_table, path)) < 0.008
    assert path[-1, [0, 2]] == pytest.approx([-2.5, -2.0], abs=0.01)


def test_the_hand_may_touch_the_table_and_no_more(cell):
    path, _ = driven(cell, [0.0, 0.2, 1.2])
    assert -0.0051 < min(map(above_table, path)) < 0.0


def test_the_forearm_stays_off_the_arms_own_column(cell):
    path, fired = driven(cell, [0.0, 0.0, -3.1], steps=100)
    column = np.linspace([0, 0, 0.03], [0, 0, 0.2], 50)
    gaps = [np.linalg.norm(axes(*p)[100:, None] - column, axis=-1).min() - 2 * RADIUS for p in path]
    assert 0.0045 < min(gaps) < 0.01 and "collision: column and fore" in fired


def test_torques_that_carry_a_link_towards_the_post_end_in_a_stop(cell):
    folder = cell.with_name("torque")
    robot = Pretend(folder)
    stop = pytest.raises(RobotFault, match="upper and post are about to collide")
    with stop, guarded(folder, robot, speed_share=1.0) as supervisor:
        for _ in range(200):
            supervisor.observe()
            supervisor.act([0.3, 0.0, 0.0])
    assert 0 < from_post([robot.furthest[0], 0, 0]) < 0.03


def test_random_parked_fetch_arms_get_home_untouched(push):
    tally = way_home.send_home("push", push, 5)
    assert tally.straight > 0 and tally.hits == 0 and tally.refusals == []


def test_a_robots_computer_takes_the_shapes_from_the_bundle(push, monkeypatch):
    def missing(task):
        raise UserError("the Fetch model is missing. Run: pip install gymnasium-robotics")

    monkeypatch.setattr(type(open_bundle(push)[1].task), "shaped_models", missing)
    tally = way_home.send_home("push", push, 3)
    assert tally.straight > 0 and tally.hits == 0 and tally.refusals == []
    older = ROOT / "tests/stored/v2/reach_bundle"
    monkeypatch.setattr(type(open_bundle(older)[1].task), "shaped_models", missing)
    with pytest.raises(UserError, match="pip install"), guarded(older, Obedient(older)):
        pass


def test_a_gripper_that_starts_shut_lets_go_before_the_way_home(tmp_path):
    def holds_a_block(robot, values):
        for name in (name for name in values if "finger" in name):
            robot.holds = robot.holds and values[name] < 0.03
            values[name] = max(values[name], 0.024 * robot.holds)

    folder = random_bundle(tmp_path, "pick_and_place", episodes=4)
    robot = Obedient(folder, trouble=holds_a_block)
    robot.holds = False
    with guarded(folder, robot) as supervisor:
        for step in range(16):
            supervisor.observe()
            supervisor.act([0.0, 0.0, 0.3, 1.0 if step < 8 else -1.0])
            robot.holds = step >= 8 and robot.values["position.r_gripper_finger_joint"] < 0.03
        supervisor.begin()
        assert robot.holds
        supervisor.observe()
    assert not robot.holds


def test_a_peg_that_was_left_in_its_hole_is_drawn_straight_out(tmp_path):
    folder = random_bundle(tmp_path, "insert", {"episode_seconds": 0.2}, episodes=2)
    task = open_bundle(folder)[1].task
    pose = start = np.array([joint.start for joint in task.joints])
    kinematics = task._assembly.robot.kinematics
    seated = task.tip_at(start[None])[0] + [0.001, 0.0, -0.029]  # and the hole is 1 mm off
    for _ in range(5):  # the three joints that bend in one plane keep the peg upright
        tip, jacobian = kinematics(pose[None])[:2]
        rows = np.vstack([jacobian[0].T[:3], [0, 1, 1, 1, 0, 0], np.eye(6)[4:]])
        pose = pose + np.linalg.solve(rows, np.r_[seated - tip[0], 0, 0, 0])
    robot = Obedient(folder)
    robot.values |= zip(robot.outputs, pose, strict=True)
    robot.inputs |= task.rig().sensor_inputs
    robot.values |= dict.fromkeys(task.rig().sensor_inputs, 0.0)
    with guarded(folder, robot) as supervisor:
        supervisor.observe()
    tips = task.tip_at(np.array([list(command.values()) for command in robot.sent]))
    assert np.abs(tips[:, :2] - seated[:2]).max() < 0.0015 and np.ptp(tips[:, 2]) > 0.02


def test_the_hand_does_not_go_after_a_block_that_has_fallen_as_in_simulation(push, tmp_path):
    def blocks_fell(bundle):
        lowest = np.array(bundle.manifest.experience.lowest)
        lowest[bundle.controller_spec.spec.observation["object_position"]][2] = 0.02
        object.__setattr__(bundle.manifest.experience, "lowest", lowest)

    def falls(robot, values):
        values["object.z"] = max(values["object.z"] - 0.06 * len(robot.sent), 0.025)

    robot = Obedient(push, trouble=falls)
    steps = roll_out(push, robot, tmp_path, steps=50, change=blocks_fell)
    assert len(steps) == 2
    assert "has fallen" in read_log(tmp_path / "episode_0001.jsonl")["end"]["cut_short"]
