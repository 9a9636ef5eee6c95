"""LeRobot's units and its calibration file."""

import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.core.progress import reporting
from residual_rl.data.recordings.motor_units import MotorUnits
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.storage.motor_calibration import read_calibration
from tests.so101 import CLOSED, TICK, waved, write_calibration, write_recording
from tests.support import experiment

ARM = experiment("so101", {})


@pytest.fixture(scope="module")
def motion():
    return waved(ARM)


def assert_reads_as(folder, positions, commands, motors=None):
    read = read_recordings(folder, ARM.task, {}, motors)
    for one, position, command in zip(read, positions, commands, strict=True):
        np.testing.assert_allclose(one.observation[:, :6], position, atol=0.51 * TICK)
        np.testing.assert_allclose(one.command, command[:-1], atol=0.51 * TICK)


@pytest.mark.parametrize("unit", ["degrees", "percent"])
@pytest.mark.parametrize("calibrated", [False, True])
def test_a_recording_needs_no_column_map(motion, tmp_path, unit, calibrated):
    calibration = read_calibration(write_calibration(tmp_path / "arm.json")) if calibrated else {}
    assert_reads_as(
        write_recording(tmp_path / "logs", *motion, unit), *motion, MotorUnits(calibration)
    )


def test_actions_are_limited_as_lerobot_limited_them(motion, tmp_path):
    positions, commands = motion[0], motion[1].copy()
    commands[:, 10, 1] = positions[:, 10, 1] + np.radians(30)
    commands[:, 20, 5] = CLOSED - 0.1  # below 0 of 100
    logs = write_recording(tmp_path / "logs", positions, commands)
    free, limited = (
        read_recordings(logs, ARM.task, {}, MotorUnits(max_relative_target=most))[0]
        for most in (None, 5.0)
    )
    assert free.command[20, 5] == pytest.approx(CLOSED)
    leads = [one.command[10, 1] - one.observation[10, 1] for one in (free, limited)]
    assert leads == pytest.approx(np.radians([30, 5]), abs=TICK)


def test_counted_times_are_pointed_out_and_can_be_corrected(motion, tmp_path):
    logs = write_recording(tmp_path / "logs", *motion)
    with reporting(False) as warnings:
        as_counted = read_recordings(logs, ARM.task, {})[0]
    assert sum("no measured times" in warning for warning in warnings) == 1
    slower = read_recordings(logs, ARM.task, {"time": {"scale": 1.25}})[0]
    assert len(slower.command) == pytest.approx(1.25 * len(as_counted.command), abs=1)


def test_what_the_numbers_do_not_show_is_asked_for(motion, tmp_path):
    still = [part[:, :1].repeat(9, axis=1) for part in motion]
    logs = write_recording(tmp_path / "logs", *still, "percent")
    with pytest.raises(UserError, match="units=degrees or units=percent"):
        read_recordings(logs, ARM.task, {})
    assert_reads_as(
        logs, *still, MotorUnits(read_calibration(write_calibration(tmp_path / "a")), "percent")
    )


def test_another_arms_calibration_is_noticed(motion, tmp_path):
    leader = read_calibration(write_calibration(tmp_path / "a", elbow_flex={"range_max": 3140}))
    logs = write_recording(tmp_path / "logs", *motion, "percent")
    with pytest.raises(UserError, match="elbow_flex was recorded with a range of 2205 ticks"):
        read_recordings(logs, ARM.task, {}, MotorUnits(leader))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"range_max": 2031}, "is empty"),
        ({"id": 1}, "id of its own"),
        ({"id": "six"}, "gripper.id"),
    ],
)
def test_a_bad_calibration_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        read_calibration(write_calibration(tmp_path / "arm.json", gripper=change))


def test_a_reversed_motor_gives_one_angle_in_every_unit(tmp_path):
    motor = read_calibration(write_calibration(tmp_path / "a", elbow_flex={"drive_mode": 1}))[
        "elbow_flex"
    ]
    at_the_least = {"ticks": 903, "degrees": -1102.5 * 360 / 4095, "percent": 100}
    for unit, value in at_the_least.items():
        assert motor.scale(unit, ARM.task.joints[2]).angle(value) == pytest.approx(1102.5 * TICK)
