"""Each guard against the fault that it is for, in this process."""

import json
import math
import threading

import numpy as np
import pytest

from residual_rl import UserError, read_log
from residual_rl.config import catalog
from residual_rl.core.errors import RobotFault
from residual_rl.core.settings import parse
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.timing import Clock, Metronome, SimulatedClock
from tests.deploy.bench import Obedient, assert_within_limits, roll_out

ELBOW = "position.elbow_flex_joint"


def from_step(first, trouble):
    return lambda robot, values: trouble(values) if len(robot.sent) >= first else 0.0


def test_supervise_has_the_defaults_of_rollout():
    written = catalog.read(".", "rollout")["guards"]
    assert parse(GuardSettings, written, "guards") == GuardSettings()


def test_a_robot_far_from_its_start_goes_there_slowly(reach, tmp_path):
    robot = Obedient(reach, offset=0.1)
    roll_out(reach, robot, tmp_path, steps=2)
    homing = [
        s["sent"]
        for s in read_log(tmp_path / "episode_0001.jsonl")["steps"]
        if s["stage"] == "homing"
    ]
    assert len(homing) == 20  # 0.1 rad at a tenth of the shoulder's 1.256 rad/s, in steps of 40 ms
    assert_within_limits(reach, [robot.began_at, *homing], speed_share=0.1)


def test_a_joint_that_does_not_follow_never_starts_an_episode(reach, tmp_path):
    robot = Obedient(
        reach, offset=0.15, trouble=lambda robot, values: values.update(robot.began_at)
    )
    with pytest.raises(RobotFault, match="does not follow"):
        roll_out(reach, robot, tmp_path)
    assert robot.stopped_after == len(robot.sent)


def test_narrower_limits_hold_against_a_residual_at_full_tilt(reach, tmp_path):
    robot, tilt = Obedient(reach), lambda features: np.full((1, 3), -50.0)
    start = robot.values[ELBOW]
    narrow = {
        "joint_limits": {"elbow_flex_joint": (start - 0.02, start + 0.02)},
        "speed_share": 0.05,
    }
    steps = roll_out(reach, robot, tmp_path, actor=tilt, **narrow)
    assert_within_limits(reach, [robot.began_at, *robot.sent], speed_share=0.05)
    assert max(abs(command[ELBOW] - start) for command in robot.sent) <= 0.02 + 1e-12
    assert any(f"range: {ELBOW}" in step["guards"] for step in steps)
    assert [step["sent"] for step in steps] == robot.sent[:-1]


@pytest.mark.parametrize(
    ("actor", "guard"),
    [
        (lambda features: np.full((1, 3), np.nan), "non-finite residual"),
        (lambda features: 1 / 0, "failed residual"),
    ],
)
def test_a_bad_residual_leaves_the_base_in_charge(reach, tmp_path, actor, guard):
    steps = roll_out(reach, Obedient(reach), tmp_path, actor=actor)
    assert all(step["asked"] == step["base_action"] for step in steps)
    assert all(guard in step["guards"] for step in steps[:-1])


def test_a_late_residual_leaves_the_base_in_charge(reach, tmp_path):
    clock = SimulatedClock()

    def slow(features):
        clock.sleep(0.039)  # of a period of 0.04 s
        return np.ones((1, 3))

    steps = roll_out(reach, Obedient(reach), tmp_path, actor=slow, clock=clock)
    assert all(step["asked"] == step["base_action"] for step in steps)
    assert all("late residual" in step["guards"] for step in steps[:-1])


def test_on_the_real_clock_the_loop_goes_on_beside_a_residual_that_hangs(reach, tmp_path):
    robot = Obedient(reach)
    released = threading.Event()

    def hanging(features):
        if robot.sent:
            released.wait()
        return np.zeros((1, 3))

    try:
        steps = roll_out(reach, robot, tmp_path, actor=hanging, clock=Clock(), sensor_timeout_s=2)
    finally:
        released.set()
    assert len(steps) == 12 and all("late residual" in step["guards"] for step in steps[1:-1])


def test_shadow_logs_the_residual_and_ramp_fades_it_in(reach, tmp_path):
    (tmp_path / "ramp").mkdir()
    steady = lambda features: np.full((1, 3), 0.4)  # noqa: E731
    shadow = roll_out(reach, Obedient(reach), tmp_path, "shadow", steady)
    assert all(step["asked"] == step["base_action"] for step in shadow)
    assert any(step["residual"] == [0.4] * 3 for step in shadow)
    ramp = roll_out(
        reach, Obedient(reach), tmp_path / "ramp", "ramp", steady, out_of_distribution_margin=10
    )
    shares = [step["residual_share"] for step in ramp[:7]]
    assert shares == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1, 1])


def test_an_unfamiliar_reading_fades_the_residual_out_and_is_named(push, tmp_path, capsys):
    robot = Obedient(push, trouble=from_step(2, lambda values: values.update({"object.x": 9.0})))
    wide = {"out_of_distribution_margin": 3, "workspace": {"margin_m": 10}}
    steps = roll_out(push, robot, tmp_path, **wide)
    assert [step["residual_share"] for step in steps[:8]] == pytest.approx(
        [1, 1, 0.8, 0.6, 0.4, 0.2, 0, 0]
    )
    assert "unfamiliar: object_position.x" in steps[-1]["guards"]
    assert "object_position.x read 9" in capsys.readouterr().out
    assert_within_limits(push, robot.sent)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda values: 0.2, "sensors are stale"),
        (lambda values: math.nan, "sensors are stale"),
        (
            lambda values: values.update({ELBOW: math.inf}),
            "elbow_flex_joint is missing or not finite",
        ),
        (lambda values: values.pop("object.y") * 0, "object.y is missing"),
        (lambda values: values.update({"object.qw": 0.0}), "not a unit quaternion"),
        (lambda values: 1 / 0, "read failed: ZeroDivisionError"),
    ],
)
def test_a_bad_sensor_ends_in_a_controlled_stop(push, tmp_path, trouble, message):
    robot = Obedient(push, trouble=from_step(4, trouble))
    with pytest.raises(RobotFault, match=message):
        roll_out(push, robot, tmp_path)
    assert robot.stopped_after == 5 and robot.sent[4] == pytest.approx(robot.sent[3])
    assert_within_limits(push, robot.sent)
    assert message in json.loads((tmp_path / "result.json").read_text())["stopped"]
    assert message in read_log(tmp_path / "episode_0001.jsonl")["end"]["stopped"]


@pytest.mark.parametrize(
    ("action", "error"),
    [(lambda: np.full((1, 4), np.nan), RobotFault), (lambda: [][0], IndexError)],
)
def test_a_broken_base_ends_in_a_controlled_stop(reach, tmp_path, action, error):
    robot = Obedient(reach)

    def spoil(bundle):
        class Broken(bundle.controller_spec.base):
            def act(self, observation):
                return action() if len(robot.sent) == 3 else super().act(observation)

        bundle.controller_spec.base = Broken

    with pytest.raises(error):
        roll_out(reach, robot, tmp_path, change=spoil)
    assert robot.stopped_after == 4
    assert_within_limits(reach, robot.sent)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda robot: robot.inputs.pop(ELBOW), f"reads no {ELBOW}"),
        (lambda robot: robot.outputs.pop(ELBOW), f"takes no {ELBOW}"),
        (lambda robot: robot.inputs.update({ELBOW: "deg"}), "in 'deg', but the policy needs 'rad'"),
        (lambda robot: robot.values.update({ELBOW: 95.0}), "reads 95, outside its limits"),
        (lambda robot: setattr(robot, "fastest_hz", 10), "25 Hz, but the robot manages 10 Hz"),
    ],
)
def test_the_pre_flight_check_refuses_a_mismatch_before_anything_moves(
    reach, tmp_path, spoil, message
):
    spoil(robot := Obedient(reach))
    with pytest.raises(UserError, match=message):
        roll_out(reach, robot, tmp_path)
    assert robot.sent == []


def test_a_slow_loop_is_reported_with_its_measured_times(reach, tmp_path):
    clock = SimulatedClock()
    robot = Obedient(reach, trouble=lambda *_: clock.sleep(0.08))
    steps = roll_out(reach, robot, tmp_path, steps=5, clock=clock)
    assert np.diff([step["read_at"] for step in steps]) == pytest.approx([0.08] * 4)
    assert json.loads((tmp_path / "result.json").read_text())["guards"]["overrun"] == 4


def test_missed_beats_are_not_made_up_in_a_burst():
    clock = SimulatedClock()
    beat = Metronome(0.02, clock)
    clock.sleep(0.1)
    assert (beat.wait(), beat.remaining_s) == pytest.approx((0.1, 0.02))


def test_a_driver_that_fails_to_give_its_outcome_is_still_stopped(reach, tmp_path):
    robot = Obedient(reach)
    robot.outcome = lambda: 1 / 0
    with pytest.raises(RobotFault, match="outcome failed"):
        roll_out(reach, robot, tmp_path, steps=2)
    assert robot.stopped_after == len(robot.sent) == 3
