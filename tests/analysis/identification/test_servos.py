"""Each effect of a servo against a hand calculation, and a fit against known values."""

import numpy as np
import pytest

from residual_rl import UserError, api
from residual_rl.analysis.identification.estimates import Estimate, around
from residual_rl.analysis.identification.replays import Replays
from residual_rl.analysis.identification.servoed_joints import ServoedJoints
from residual_rl.analysis.identification.servos import ServoFit
from residual_rl.config.randomization_file import read_randomization
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.task.randomization import Term
from tests.so101 import JOINTS, waved, write_recording
from tests.support import constant, experiment, read, started

PAN = 0


def arm(**values):
    """The model with these values on every servo. Gravity puts no load on its first joint."""
    values = {"servo_gain": 10.0, "servo_damping": 3.0, "dry_friction": 0.0} | values
    terms = {
        name: value if isinstance(value, dict) else constant(name, value, "all")
        for name, value in values.items()
    }
    return experiment("so101", terms)


def moved(one, *moves, joint=PAN):
    """Settle at the start, then hold each (offset, steps). Return the joint's path."""
    env, path = started(one), []
    for offset, steps in ((0.0, 60), *moves):
        for _ in range(steps):
            env.running[...] = True
            env.step(env.spec.idle_action[None] + offset * np.eye(6)[joint])
            path.append(read(env, "joint_position")[0, joint] - env.spec.idle_action[joint])
    return np.array(path[60:])


@pytest.mark.parametrize(
    ("values", "up", "down"),
    [
        ({}, 0.3, 0.0),
        ({"servo_offset": -0.02}, 0.28, -0.02),
        ({"backlash": 0.04}, 0.28, 0.02),
        ({"dry_friction": 0.5}, 0.25, 0.05),  # it sticks once 10 N m/rad pull with 0.5 N m
        ({"dry_friction": 0.5, "load_friction": 0.5}, 0.2, 0.1),  # 10 e = 0.5 + 0.5 * 10 e
        ({"gain": 2.0, "dry_friction": 0.5}, 0.275, 0.025),  # a factor scales the servo's value
    ],
)
def test_where_a_joint_comes_to_rest(values, up, down):
    path = moved(arm(**values), (0.3, 90), (0.0, 90))
    assert (path[89], path[-1]) == pytest.approx((up, down), abs=0.002)


@pytest.mark.parametrize(("limit", "speed"), [("speed_limit", 0.5), ("torque_limit", 0.5 / 3.0)])
def test_a_limit_caps_the_speed(limit, speed):
    path = moved(arm(**{limit: 0.5}), (1.0, 45))
    assert 30 * (path[-1] - path[-2]) == pytest.approx(speed, rel=0.02)


def test_a_fraction_of_a_step_delays_the_joint_by_that_much():
    def lag_in_steps(delay):
        path = moved(arm(delay=constant("target_delay", delay)), (0.1, 60))
        return (1 - path / 0.1).sum()

    assert lag_in_steps(1.3) - lag_in_steps(0) == pytest.approx(1.3, abs=0.01)


def test_a_correction_shifts_the_target_by_its_weights_and_resumes():
    weights = [0.0] * 4 + [0.03] + [0.0] * 6  # a tent at the middle of the joint's range
    one = arm(
        fix={**constant("servo_correction", 0.5, "shoulder_pan"), "weights": weights}, backlash=0.0
    )
    assert moved(one, (0.0, 5))[-1] == pytest.approx(0.015, abs=1e-4)
    assert moved(one, (1.0, 100))[-1] == pytest.approx(1.0, abs=1e-3)

    env, other = (started(experiment("so101"), 2) for _ in range(2))
    command = np.tile(env.spec.idle_action + 0.1, (2, 1))
    env.step(command), env.step(command)
    other.load_state(env.state())
    env.step(command - 0.2), other.step(command - 0.2)
    np.testing.assert_allclose(other.observation, env.observation, atol=1e-9)


def test_terms_that_cannot_apply_are_refused():
    with pytest.raises(UserError, match="takes 11 weights"):
        arm(fix=constant("servo_correction", 1.0, "all"))
    with pytest.raises(UserError, match="has no position servo"):
        started(experiment("so101", {"gain": constant("servo_gain", 1, "all")}, control="torque"))
    with pytest.raises(UserError, match="Only a target_delay"):
        started(arm(delay=constant("action_delay", 1.5)))


def test_identify_finds_each_joints_own_servo_and_reports_its_file(tmp_path):
    gains, frictions = (9, 14, 6, 5, 11, 8), (0.1, 0.2, 0.3, 0.05, 0.15, 0.1)
    hidden = {"delay": constant("target_delay", 1.4)}
    for joint, gain, friction in zip(JOINTS, gains, frictions, strict=True):
        hidden[f"gain_{joint}"] = constant("servo_gain", gain, joint)
        hidden[f"friction_{joint}"] = constant("dry_friction", friction, joint)
    logs = write_recording(tmp_path / "logs", *waved(experiment("so101", hidden), steps=92))
    settings = {"randomization": "none", "correction": False, "threads": 1}
    fit = api.identify(env="so101", logs=logs, out=tmp_path / "fit", **settings)

    assert fit.parameters["delay"].value == pytest.approx(1.4, abs=0.2) and fit.warning is None
    found = [fit.servos[joint] for joint in JOINTS]
    # Gravity gives the scale of a joint that it loads. Of the others, only ratios show.
    assert [one.servo_gain.value for one in found[1:3]] == pytest.approx(gains[1:3], rel=0.15)
    assert not found[4].servo_gain.determined
    bands = [one.dry_friction.value / one.servo_gain.value for one in found]
    assert bands == pytest.approx(np.divide(frictions, gains), abs=0.005)

    errors, one = fit.open_loop_errors, experiment("so101")
    assert errors.fitted < min(errors.before, errors.fixed_lag) / 8
    joints = ServoedJoints(one.spec, one.spec.observation.indices(["joint_position"]))
    written = read_randomization(fit.path / "randomization.yaml")
    held_out = read_recordings(logs, one.task, {})[-1:]
    again = joints.open_loop_errors(Replays(one, threads=1), written, held_out)
    assert again.mean() == pytest.approx(errors.fitted)


def test_a_correction_learns_what_no_servo_term_can(tmp_path):
    bump = [0.0] * 4 + [0.03] + [0.0] * 6
    hidden = {"bump": {**constant("servo_correction", 1.0, "shoulder_pan"), "weights": bump}}
    logs = write_recording(tmp_path / "logs", *waved(experiment("so101", hidden), 2, 47))
    one = experiment("so101", {})
    recordings, replays = read_recordings(logs, one.task, {}), Replays(one, threads=1)
    joints = ServoedJoints(one.spec, one.spec.observation.indices(["joint_position.shoulder_pan"]))
    learned = ServoFit(replays, joints, recordings[:1], {}, {}, 100).corrected({})
    before, after = (joints.open_loop_errors(replays, t, recordings[1:]) for t in ({}, learned))
    assert after < before / 3


def test_a_fit_that_is_no_better_than_its_start_is_not_written(tmp_path):
    """The held-out recording moves as the start does, and the others two steps later."""
    delay = {"parameter": "target_delay", "distribution": "integer", "low": 0, "high": 0}
    prompt, commands = waved(experiment("so101", {}), steps=40)
    late, _ = waved(experiment("so101", {"delay": constant("target_delay", 2)}), steps=40)
    late[-1] = prompt[-1]
    logs = write_recording(tmp_path / "logs", late, commands)
    (tmp_path / "delay.yaml").write_text(str({"delay": delay}))
    settings = {"randomization": tmp_path / "delay.yaml", "fit": ["delay"], "windows": 8}
    fit = api.identify(env="so101", logs=logs, out=tmp_path / "fit", threads=1, **settings)
    assert not fit.kept and "no better than the start" in fit.warning and not fit.parameters
    assert read_randomization(fit.path / "randomization.yaml")["delay"].support == (0, 0)


def test_the_fixed_lag_rule_finds_a_pure_lag_and_the_summary_says_so_first(tmp_path):
    _, commands = waved(experiment("so101", {}), steps=40)
    late = np.concatenate([commands[:, :1].repeat(2, axis=1), commands[:, :-2]], axis=1)
    logs = write_recording(tmp_path / "logs", late, commands)
    delay = {"parameter": "target_delay", "distribution": "integer", "low": 0, "high": 1}
    (tmp_path / "delay.yaml").write_text(str({"delay": delay}))
    settings = {"randomization": tmp_path / "delay.yaml", "fit": ["delay"], "windows": 8}
    fit = api.identify(env="so101", logs=logs, out=tmp_path / "fit", threads=1, **settings)
    assert (fit.open_loop_errors.lag_steps, fit.open_loop_errors.fixed_lag) == pytest.approx(
        (2, 0), abs=1e-4
    )
    assert "or each joint following its command after a lag (0 deg)" in fit.warning
    assert fit.warning in (fit.path / "randomization.yaml").read_text().splitlines()[1]

    flipped = write_recording(tmp_path / "flipped", -late, commands)
    with pytest.raises(UserError, match="units and signs"):
        api.identify(env="so101", logs=flipped, out=tmp_path / "no", threads=1, **settings)


def test_an_undetermined_term_grows_to_take_in_its_best_value():
    payload = Term("payload", "uniform", (), 0.0, 0.13)
    assert around(payload, Estimate(0.1, None, False), 0.15) == payload
    assert around(payload, Estimate(0.3, None, False), 0.15).support == (0, 0.345)
    mass = around(Term("mass", "uniform", ("object",), 0.5, 2), Estimate(3, (2, 3.3), False), 0.15)
    assert (mass.support, mass.middle) == ((2, 4.5), 3)
