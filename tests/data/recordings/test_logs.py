"""Logs as robots and their people really write them."""

from types import SimpleNamespace as Record

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from residual_rl import UserError, api
from residual_rl.config.randomization_file import read_randomization
from residual_rl.core.progress import reporting
from residual_rl.data.formats.ros_bag import read_bag
from residual_rl.data.formats.trajectories import targets
from residual_rl.data.recordings.angles import slerp
from residual_rl.data.recordings.series import Series
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.toolkit import ModelTask
from tests.data.recordings import test_recordings as tables
from tests.support import INPUTS

LOGS = INPUTS / "logs"
ARM = ModelTask(model=str(INPUTS / "models" / "endless.urdf"))
HEADER = (LOGS / "unwrapped.csv").read_text().partition("\n")[0].split(",")
TIMES = 0.04 * np.arange(300)
MOTION = np.column_stack([np.sin(TIMES), 0.5 + 0.3 * np.sin(2 * TIMES), np.cos(TIMES)])


def read(path, columns=None):
    with reporting(False) as warnings:
        return read_recordings(path, ARM, columns or {}), " ".join(warnings)


def written(folder, position=MOTION, command=MOTION, times=TIMES):
    table = np.column_stack([times, position, command])
    (folder / "a.csv").write_text(tables.text(table, HEADER).replace("nan", ""))
    return folder / "a.csv"


def wrapped(angles, low=-np.pi):
    return (angles - low) % (2 * np.pi) + low


def test_thirty_frames_a_second_keep_their_ten_seconds():
    (one,), _ = read(LOGS / "thirty_hertz.csv")
    assert len(one.command) == 249


def test_a_wrapped_log_reads_as_the_unwrapped_one():
    ((one,), _), ((other,), _) = read(LOGS / "wrapped.csv"), read(LOGS / "unwrapped.csv")
    np.testing.assert_allclose(one.observation[:, :6], other.observation[:, :6], atol=3e-3)
    np.testing.assert_allclose(one.command, other.command, atol=1e-4)


@pytest.mark.parametrize("low", [-np.pi, 0.0])
@pytest.mark.parametrize("command_wraps", [False, True])
def test_a_joint_that_turns_many_times_follows_its_target_within_the_limits(
    tmp_path, low, command_wraps
):
    command, position = MOTION.copy(), MOTION.copy()
    command[:, 0] = 4 + 2.5 * TIMES
    position[:, 0] = wrapped(command[:, 0] - 0.1, low)
    command[:, 0] = wrapped(command[:, 0], low) if command_wraps else command[:, 0]
    recordings, _ = read(written(tmp_path, position, command))
    assert sum(len(one.command) for one in recordings) >= 297
    for one in recordings:
        np.testing.assert_allclose(one.command[:, 0] - one.observation[:-1, 0], 0.1, atol=1e-6)
        np.testing.assert_allclose(one.observation[:, 3], 2.5, atol=1e-4)
        assert np.abs(one.command).max() <= 2 * np.pi


def test_a_great_step_of_a_target_is_no_wrap(tmp_path):
    command, position = MOTION.copy(), MOTION.copy()
    command[:, 0] = np.where(TIMES < 4, -2.5, 2.5)
    position[:, 0] = np.clip(-2.5 + 3 * (TIMES - 4), -2.5, 2.5)
    (one,), _ = read(written(tmp_path, position, command))
    np.testing.assert_allclose(one.command, command[:-1], atol=1e-6)
    np.testing.assert_allclose(one.observation[:, :3], position, atol=1e-6)


def test_degrees_need_their_unit():
    with pytest.raises(UserError, match=r"far outside -2 to 2.* units and signs"):
        read(LOGS / "degrees.csv")
    (one,), _ = read(LOGS / "degrees.csv", {"joint_position": {"unit": "deg"}})
    assert one.observation[0, 1] == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("column", ["position", "command"])
@pytest.mark.parametrize("empty", [slice(50, 250), slice(0, 200), slice(100, 300)])
def test_nothing_is_invented_where_a_column_is_empty(tmp_path, column, empty):
    holed = MOTION.copy()
    holed[empty, 1] = np.nan
    recordings, said = read(written(tmp_path, **{column: holed}))
    assert "position.lift had no value" in said and " 8" in said.replace("7.9", "8")
    assert 96 <= sum(len(one.command) for one in recordings) <= 101
    for one in recordings:
        np.testing.assert_allclose(one.observation[:-1, :3], one.command, atol=0.03)


def test_a_few_empty_cells_are_bridged(tmp_path):
    holed = MOTION.copy()
    holed[[7, 100, 101], 0] = np.nan
    (one,), said = read(written(tmp_path, holed))
    np.testing.assert_allclose(one.observation[:, :3], MOTION, atol=2e-3)
    assert not said


def test_a_second_publishers_zeros_are_left_out():
    (one,), said = read(LOGS / "two_publishers")
    assert "251 of 502" in said and "two publishers" in said
    assert np.abs(np.diff(one.observation[:, :3], axis=0)).max() < 0.15


@pytest.mark.parametrize("every", [1, 5, 40])
@pytest.mark.parametrize("motion", [MOTION, np.full((300, 3), 0.7)], ids=["moving", "at rest"])
def test_a_second_publisher_at_any_rate_is_left_out(tmp_path, every, motion):
    extra = TIMES[:-1:every] + 0.013
    order = np.argsort(times := np.r_[TIMES, extra])
    position = np.r_[motion, np.tile([0, -1.0, 0], (len(extra), 1))]
    command = np.r_[motion, np.full((len(extra), 3), np.nan)]
    (one,), said = read(written(tmp_path, position[order], command[order], times[order]))
    np.testing.assert_allclose(one.observation[:, :3], motion, atol=1e-6)
    assert "(0, -1, 0)" in said


def test_two_publishers_that_both_move_are_refused(tmp_path):
    position = MOTION * np.where(np.arange(300) % 2, 1, -1)[:, None]
    with pytest.raises(UserError, match="two publishers"):
        read(written(tmp_path, position))


def test_a_noisy_or_shaken_joint_is_one_publisher(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, MOTION.shape)
    shaken = 0.2 * np.sin(2 * np.pi * 5 * TIMES)[:, None] + 0 * MOTION
    for position in (MOTION + noise, shaken):
        (one,), said = read(written(tmp_path, position))
        assert len(one.command) == 299 and not said


@pytest.mark.parametrize("file", ["sec_nanosec.csv", "compressed/compressed.mcap.zstd"])
def test_ten_seconds_have_251_rows(file):
    (one,), _ = read(LOGS / file)
    assert len(one.observation) == 251


@pytest.mark.parametrize(
    ("names", "stamp"),
    [
        ("header.stamp.sec;header.stamp.nanosec", "{epoch};{ms}000000"),
        ("tv_sec;tv_usec", "{epoch};{ms}000"),
        ("time", "2026/03/{day:02} {clock}.{ms}"),
        ("time", "{day:02}.03.2026 {clock},{ms}"),
        ("time", "3/{day}/2026 {half_clock}.{ms} {half}"),
        ("time", "{day}-Mar-2026 {clock}:{ms}"),
        ("time", "2026-03-{day:02}T{clock}.{ms}+01:00"),
        ("time", "{clock}.{ms}"),
        ("date;time", "{day:02}/03/2026;{clock}.{ms}"),
    ],
)
def test_a_time_reads_the_same_however_it_is_spelled_even_over_midnight(tmp_path, names, stamp):
    lines = [";".join([names, *tables.HEADER[1:]])]
    for time, row in zip(tables.TIMES + 0.8, tables.TABLE[:, 1:], strict=True):
        late, ms = divmod(round(1000 * time), 1000)
        parts = {
            "clock": ["23:59:59", "00:00:00"][late],
            "half_clock": ["11:59:59", "12:00:00"][late],
            "half": ["PM", "AM"][late],
        }
        cell = stamp.format(epoch=1772668799 + late, day=4 + late, ms=f"{ms:03}", **parts)
        lines.append(";".join([cell, *(f"{value:.6f}" for value in row)]))
    (tmp_path / "a.csv").write_text("\n".join(lines) + "\n")
    tables.assert_is_the_recording(tmp_path)


@given(st.integers(0, 1000))
def test_orientations_turn_as_scipys_do_whatever_their_signs(seed):
    draws = np.random.default_rng(seed)
    turns, at = Rotation.from_quat(draws.normal(size=(6, 4))), np.arange(6.0)
    parts = turns.as_quat() * draws.choice([-1, 1], (6, 1))
    ours = slerp([Series(at, part) for part in parts.T], times := np.linspace(0, 5, 51))
    assert (Rotation.from_quat(ours) * Slerp(at, turns)(times).inv()).magnitude().max() < 1e-6
    assert ((ours[1:] * ours[:-1]).sum(axis=1) > 0).all()


def bag_of(folder, make):
    store = get_typestore(Stores.ROS2_HUMBLE)
    state = "std_msgs/Header header\nstring[] joint_names\n" + "".join(
        f"trajectory_msgs/JointTrajectoryPoint {part}\n" for part in ("desired", "actual", "error")
    )
    store.register(get_types_from_msg(state, "control_msgs/msg/JointTrajectoryControllerState"))
    kinds, none = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}, np.zeros(0)

    def point(angle, speed=(), due=0):
        angles, speeds = np.array([angle], float), np.array(speed, float)
        return kinds["JointTrajectoryPoint"](angles, speeds, none, none, kinds["Duration"](due, 0))

    message = make(kinds, kinds["Header"](kinds["Time"](12, 0), ""), point)
    with Writer(folder / "bag", version=9) as bag:
        topic = bag.add_connection("/arm/topic", message.__msgtype__, typestore=store)
        bag.write(topic, 10 * 10**9, store.serialize_cdr(message, message.__msgtype__))
    return read_bag(folder / "bag")


def test_a_trajectory_starts_at_its_stamp_and_is_a_spline(tmp_path):
    due, angles, speeds = [0, 1, 3], [0.0, 1.0, -0.5], [0.0, 0.4, 0.0]

    def make(kinds, header, point):
        points = [point(a, [s], d) for a, s, d in zip(angles, speeds, due, strict=True)]
        return kinds["JointTrajectory"](header, ["pan"], points)

    (channel,) = bag_of(tmp_path, make)
    assert (channel.times[0], channel.times[-1]) == (12, 15)
    spline = CubicHermiteSpline(due, angles, speeds)
    np.testing.assert_allclose(channel.values, spline(channel.times - 12), atol=1e-9)


def test_a_lone_move_is_a_ramp_from_where_the_joint_was():
    point = Record(
        positions=[2.0], velocities=[], effort=[], time_from_start=Record(sec=4, nanosec=0)
    )
    move = Record(header=Record(stamp=Record(sec=0, nanosec=0)), joint_names=["a"], points=[point])
    rows = np.array(targets([(10.0, move)], {"a": np.array([[9.0, 1.0]])})["position.a"])
    np.testing.assert_allclose(np.interp([10, 11, 14], *rows.T), [1, 1.25, 2])


def test_a_controllers_reference_serves_as_the_command(tmp_path):
    def make(kinds, header, point):
        return kinds["JointTrajectoryControllerState"](header, ["pan"], *map(point, (3, 2, 1)))

    (channel,) = bag_of(tmp_path, make)
    assert "command.position.pan" in channel.names and channel.values.tolist() == [3]


def test_a_load_outside_the_declared_range_is_covered_by_the_written_one(tmp_path):
    project = api.new(model=INPUTS / "models" / "endless.urdf", out=tmp_path / "mine")
    given = {"logs": LOGS / "short_heavy.csv", "fit": ["payload"], "threads": 1}
    fit = api.identify(env="mine", project=project, out=tmp_path / "fit", **given)
    low, high = read_randomization(fit.path / "randomization.yaml")["payload"].support
    assert low < 0.3 < high
