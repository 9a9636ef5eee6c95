"""The supervisor's guards one by one, in a loop of the user's own and on a simulated clock."""

import contextlib
import math
import shutil
import time

import numpy as np
import pytest

import residual_rl
from residual_rl import Reading, Robot, RobotFault, UserError, api, read_log
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.experiment import open_bundle
from residual_rl.core.settings import parse
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.timing import SimulatedClock
from tests.deploy.bench import ROOT, Obedient, edit_manifest, roll_out
from tests.deploy.pretend import Pretend

DOWN, GRIP = [0.0, 0.0, -1.0, 0.0], slice(6, 9)


@contextlib.contextmanager
def own_loop(folder, robot, **guards):
    (bundle, experiment), clock = open_bundle(folder), SimulatedClock()
    robot.now = clock.now
    settings = parse(GuardSettings, guards, "guards")
    with supervised(robot, bundle, experiment.task, settings, clock) as supervisor:
        yield supervisor


def drive(supervisor, command, steps):
    observations = []
    for _ in range(steps):
        observations.append(supervisor.observe())
        supervisor.act(command)
    return np.array(observations)


@pytest.mark.parametrize(("turn", "way"), [(6.2, 2 * math.pi - 6.2), (6.5, 2 * math.pi - 6.5)])
def test_an_endless_joint_goes_the_short_way_to_its_start(in_arm, turn, way):
    robot = Pretend(in_arm / "position", offset=turn)
    with own_loop(in_arm / "position", robot) as supervisor:
        assert supervisor.observe()[0] == pytest.approx(0.0, abs=0.02)
    targets = np.array([row["targets"][0] for row in robot.sent])
    assert targets[-1] - turn == pytest.approx(way, abs=1e-3)
    assert np.ptp(targets) <= abs(way)


def test_an_endless_joint_whose_reading_wraps_keeps_turning_smoothly(in_arm):
    robot, everywhere = Pretend(in_arm / "position", "wraps"), {"margin_m": 2.0}
    with own_loop(in_arm / "position", robot, workspace=everywhere) as supervisor:
        seen = drive(supervisor, [4.0, 0.5, 0.0], 130)[:, 0]
    assert seen[-1] == pytest.approx(4.0) == robot.angles[0]
    assert np.diff(seen).max() <= supervisor.wiring.limiter.step[0] + 1e-9


def test_the_hand_stays_in_what_simulation_saw_and_above_the_table(reach):
    with own_loop(reach, Pretend(reach)) as supervisor:
        heights = drive(supervisor, DOWN, 40)[:, 8]
        assert "workspace" in supervisor.fired
    lowest_seen = open_bundle(reach)[0].manifest.experience.lowest[8]
    assert heights.min() == pytest.approx(lowest_seen - 0.02, abs=0.003)


def test_the_hand_slides_along_a_plane_and_stays_out_of_a_box(reach):
    floor = {"planes": {"table": {"point": [0, 0, 0.5], "normal": [0, 0, 2]}}}
    with own_loop(reach, Pretend(reach), workspace=floor) as supervisor:
        supervisor.begin(goal=[1.3, 0.75, 0.6])
        path = drive(supervisor, [0.0, 0.3, -0.6, 0.0], 16)[:, GRIP]
    assert 0.498 < path[:, 2].min() < 0.503 and path[-1, 1] - path[8, 1] > 0.04

    post = {"low": [1.0, 0.85, 0.0], "high": [2.0, 1.5, 1.0], "keep_out": True}
    with own_loop(reach, Pretend(reach), workspace={"boxes": {"post": post}}) as supervisor:
        supervisor.begin(goal=[1.3, 0.75, 0.6])
        assert 0.845 < drive(supervisor, [0.0, 1.0, 0.0, 0.0], 20)[:, 7].max() < 0.852
        with pytest.raises(UserError, match=r"boxes\.post excludes it"):
            supervisor.begin(goal=[1.3, 0.87, 0.6])


def test_a_tip_under_joint_commands_stays_above_a_plane(in_arm):
    bundle = in_arm / "position"
    with own_loop(bundle, Pretend(bundle)) as supervisor:
        tip = supervisor.observe()[6:9]
    floor = {"planes": {"floor": {"point": [0, 0, tip[2].item() - 0.05], "normal": [0, 0, 1]}}}
    with own_loop(bundle, Pretend(bundle), workspace=floor) as supervisor:
        supervisor.begin(goal=tip)
        heights = drive(supervisor, [0.0, 1.2, 0.5], 30)[:, 8]
    assert heights.min() == pytest.approx(tip[2] - 0.05, abs=0.002)


def test_an_episode_whose_goal_the_users_workspace_excludes_is_skipped(reach, tmp_path, capsys):
    for number, normal in enumerate((1, -1)):
        half = {"planes": {"a": {"point": [0, 0, 0.535 - 0.01 * normal], "normal": [0, 0, normal]}}}
        (out := tmp_path / str(number)).mkdir()
        steps = roll_out(reach, Obedient(reach), out, workspace=half)
        assert normal * (steps[0]["observation"][5] - 0.535) > -0.01
    assert "An episode is skipped: desired_goal" in capsys.readouterr().out


def test_an_object_that_is_pushed_out_ends_its_episode_as_a_failure(push, tmp_path):
    def falls(robot, values):
        values["object.z"] -= 0.06 * len(robot.sent)

    steps = roll_out(push, Obedient(push, trouble=falls), tmp_path, steps=50)
    end = read_log(tmp_path / "episode_0001.jsonl")["end"]
    assert len(steps) < 12 and "object_position" in end["cut_short"] and not end["success"]
    assert end["returns"] < -50  # at least -1 for each of the 50 steps


@pytest.mark.parametrize(
    ("name", "unit", "value", "guards", "stops"),
    [
        ("wrist_sensor", "N", 79.0, {}, False),
        ("wrist_sensor", "N", -25.0, {"force_n": 20}, True),
        ("torque.lift", "N m", 25.0, {"force_n": 20}, True),
        ("torque.lift", "N m", 25.0, {"force_n": 20, "torque_nm": {"lift": 30}}, False),
        ("torque.lift", "N m", 50.0, {}, True),  # its motor gives 40
    ],
)
def test_a_force_or_a_joint_torque_over_its_limit_stops(in_arm, name, unit, value, guards, stops):
    bundle = in_arm / "position"
    robot = Obedient(bundle, trouble=lambda r, values: values.update({name: value * bool(r.sent)}))
    robot.inputs[name] = unit
    outcome = pytest.raises(RobotFault, match=name) if stops else contextlib.nullcontext()
    with outcome, own_loop(bundle, robot, **guards) as supervisor:
        drive(supervisor, [0.0, 0.5, 0.0], 3)


@pytest.mark.parametrize("tracking_rad", [0.05, 0.2])
def test_a_blocked_joints_target_leads_it_by_tracking_rad_and_no_more(in_arm, tracking_rad):
    bundle = in_arm / "position"
    robot = Pretend(bundle, "block", after_s=0.0)
    with pytest.raises(RobotFault), own_loop(bundle, robot, tracking_rad=tracking_rad) as loop:
        drive(loop, [1.0, 0.5, 0.0], 50)
    targets = [row["targets"][0] for row in robot.sent]
    assert max(targets) == pytest.approx(tracking_rad) and targets[-1] == pytest.approx(0.0)


def test_a_slow_joint_holds_its_target_back_and_is_no_fault(in_arm):
    def creep(robot, values):
        robot.at += np.clip(values["position.turn"] - robot.at, -0.008, 0.008)
        values["position.turn"] = robot.at

    robot = Obedient(in_arm / "position", trouble=creep)
    robot.at = 0.0
    with own_loop(in_arm / "position", robot) as supervisor:
        seen = drive(supervisor, [0.6, 0.5, 0.0], 90)[:, 0]
    tracking_rad = supervisor.wiring.run_limits.tracking_rad
    leads = [sent["position.turn"] - at for sent, at in zip(robot.sent, seen, strict=False)]
    assert seen[-1] == pytest.approx(0.6) and max(leads) < tracking_rad + 0.2 * 0.2 + 0.01


def test_a_joint_with_its_sign_reversed_is_stopped(in_arm):
    def reverse(robot, values):
        robot.at -= np.clip(0.3 * (values["position.turn"] - robot.at), -0.04, 0.04)
        values["position.turn"] = robot.at

    robot = Obedient(in_arm / "position", trouble=reverse)
    robot.at = 0.0
    outcome = pytest.raises(RobotFault, match="moves away from its target")
    with outcome, own_loop(in_arm / "position", robot) as supervisor:
        drive(supervisor, [0.6, 0.5, 0.0], 25)


def test_a_robot_that_takes_hand_commands_has_the_guards_too(reach):
    class Cartesian(Robot):
        outputs = (spec := open_bundle(reach)[1].spec).action.units
        inputs = spec.observation.units

        def __init__(self, frozen):
            self.state, self.frozen = np.r_[np.tile([1.34, 0.75, 0.53], 3), np.zeros(7)], frozen

        def read(self):
            return Reading(dict(zip(self.inputs, self.state, strict=True)))

        def write(self, command):
            self.state[8] += 0.0 if self.frozen else 0.01 * command["hand.z"]
            return command

    for frozen, cause in ((True, "hand does not follow"), (False, "outside the workspace")):
        with pytest.raises(RobotFault, match=cause), own_loop(reach, Cartesian(frozen)) as loop:
            drive(loop, DOWN, 40)


def test_a_policy_without_a_base_stands_still_where_a_base_would_drive(in_arm):
    folder = in_arm / "baseless"
    with own_loop(folder, robot := Pretend(folder)) as supervisor:
        runtime = Runtime(supervisor, open_bundle(folder)[0], lambda features: np.ones((1, 3)))
        runtime.play(lambda: 0.0, lambda step: None)
    assert all(row["targets"].tolist() == [0.0, 0.5, 0.0] for row in robot.sent)


def test_a_bundle_of_format_1_has_the_guards():
    bundle = ROOT / "tests/stored/v1/reach_bundle"
    robot = Pretend(bundle, "emergency_stop", joint=6, offset=2 * math.pi)  # an endless joint
    with pytest.raises(RobotFault, match="does not follow"), own_loop(bundle, robot) as supervisor:
        with pytest.raises(UserError, match="outside the workspace"):
            supervisor.begin(goal=[1.3, 0.75, 0.1])
        drive(supervisor, [0.5, 0.5, 0.0, 0.0], 30)
    assert np.abs(robot.sent[-1]["targets"] - robot.angles).max() < 1e-9


def test_a_projects_bundle_of_format_1_learns_of_its_endless_joint(in_arm, tmp_path):
    def as_format_1(data):
        data["format_version"] = 1
        del data["clock"], data["adaptation"], data["experience"]["deflection"]
        for joint in data["rig"]["joints"]:
            del joint["endless"], joint["grips"]

    edit_manifest(bundle := shutil.copytree(in_arm / "baseless", tmp_path / "old"), as_format_1)
    robot = Pretend(bundle, "block", after_s=1.0, offset=6.5)
    with pytest.raises(RobotFault, match="does not follow"), own_loop(bundle, robot) as supervisor:
        drive(supervisor, [1.0, 0.5, 0.0], 60)
    assert min(row["targets"][0] for row in robot.sent) == pytest.approx(2 * math.pi, abs=1e-3)


def test_supervise_guards_a_loop_of_your_own_against_a_hang_in_it(reach):
    robot, policy = Obedient(reach), residual_rl.load(reach)
    outcome = pytest.raises(RobotFault, match="controller hung")
    with (
        outcome,
        residual_rl.supervise(reach, robot, sensor_timeout_s=np.float32(0.5)) as supervisor,
    ):
        for step in range(10):
            observation = supervisor.observe()
            time.sleep(30 if step == 3 else 0)
            supervisor.act(policy(observation))
    assert robot.stopped_after == len(robot.sent) == 4


def test_finetune_has_the_guards(in_arm, tmp_path):
    robot, run = Pretend(in_arm / "position", "force"), in_arm / "position_run"
    patient = {"sensor_timeout_s": 2.0}
    with pytest.raises(RobotFault, match="150 N"):
        api.finetune(
            run=run, project=in_arm, robot=robot, guards=patient, operator=False, out=tmp_path
        )
    assert robot.stops == 1 and (tmp_path / "checkpoints/latest.safetensors").exists()


def test_a_parameter_with_a_capital_keeps_its_case(in_arm, tmp_path):
    experiment = open_bundle(in_arm / "torque")[1]
    for text in ("Kp: 7\nKD: 3", "Params: {kp: 7, kd: 3}"):
        (tmp_path / "gains.yaml").write_text(text)
        tuned = apply_base_params(experiment, str(tmp_path / "gains.yaml"))
        assert tuned.settings.base_params == {**experiment.settings.base_params, "Kp": 7, "kd": 3}
