"""One recording, as many tools would save it."""

import json

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from residual_rl import UserError
from residual_rl.core.layout import Field, Layout
from residual_rl.core.spec import TaskSpec
from residual_rl.data.formats.csv_file import read_csv
from residual_rl.data.formats.ros_bag import read_bag
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.task.task import Task

JOINTS = ("pan", "lift")
TIMES = 0.04 * np.arange(12)
POSITION = np.column_stack([0.5 * TIMES, 1 - 2 * TIMES])
COMMAND = np.round(np.column_stack([np.sin(9 * TIMES), np.cos(9 * TIMES)]), 4)
HEADER = [
    "time",
    *(f"{part}.{j}" for part in ("joint_position", "command.position") for j in JOINTS),
]
TABLE = np.column_stack([TIMES, POSITION, COMMAND])


class Arm(Task):
    spec = TaskSpec(
        Layout([Field("joint_position", JOINTS, "rad"), Field("joint_velocity", JOINTS, "rad/s")]),
        Layout([Field("position", JOINTS, "rad")]),
        np.full(2, -2.0),
        np.full(2, 2.0),
        control_period_s=0.04,
        episode_steps=50,
    )


def text(table=TABLE, header=HEADER, separator=",", decimal="."):
    rows = [[f"{value:.10g}".replace(".", decimal) for value in row] for row in table]
    return "".join(separator.join(row) + "\n" for row in ([header] if header else []) + rows)


def assert_is_the_recording(path, columns=None, count=1):
    recordings = read_recordings(path, Arm(), columns or {})
    assert len(recordings) == count
    for one in recordings:
        np.testing.assert_allclose(one.observation[:, :2], POSITION, atol=1e-5)
        np.testing.assert_allclose(one.observation[:, 2:], [[0.5, -2]] * 12, atol=1e-3)
        np.testing.assert_allclose(one.command, COMMAND[:-1], atol=1e-5)


IN_DEGREES = TABLE * [1000, *[180 / np.pi] * 4]
BY_NUMBER = {"time": 1, "joint_position": [2, 3], "command": [4, 5]}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (text(), {}),
        (text(separator=";", decimal=","), {}),
        (text(separator="\t", decimal=",").upper(), {}),
        (text(separator="  "), {}),
        (text().replace("\n", "\n#DIV/0!,1,2,0,0\n", 1), {}),
        (text(separator=", ").replace("\n", ",\r\n\r\n"), {}),
        ("Arm log, 3 May\n,,,,\n# " + text() + "0.48,0.24", {}),
        (text(header=None, separator=" ", decimal=","), BY_NUMBER),
        ("Arm log\n" + text(header=None), BY_NUMBER),
        (text(TABLE[:, 1:], HEADER[1:]), {"time": None}),
        (text(TABLE[[0, 1, 3, 2, *range(4, 12), 11]]), {}),
        (text(IN_DEGREES, ["time_ms", *(f"{name} [deg]" for name in HEADER[1:])], " "), {}),
        (",".join(HEADER) + "\n" + text(IN_DEGREES, ["ms", *["°"] * 4]), {}),
        (
            text(TABLE * [1, 1, -1, 100, 100], ["t", "q_pan", "q_lift", "u1", "u2"]),
            {
                "joint_position": {"column": "q_*", "scale": [1, -1]},
                "command.position": {"column": ["u1", "u2"], "scale": 0.01},
            },
        ),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content, columns):
    (tmp_path / "a.CSV").write_bytes(content.encode("utf-16"))
    assert_is_the_recording(tmp_path, columns)


def test_uneven_times_are_put_on_the_steps_and_a_clock_that_restarts_begins_an_episode(tmp_path):
    times = np.sort(np.r_[0, np.random.default_rng(0).uniform(0, 0.44, 300), 0.44])
    held = COMMAND[(times / 0.04).astype(int)]
    table = np.column_stack([times, 0.5 * times, 1 - 2 * times, held])
    (tmp_path / "a.csv").write_text(text(np.vstack([table, table])))
    assert_is_the_recording(tmp_path, count=2)


@pytest.mark.parametrize("hertz", [10, 20, 24, 24.9, 25, 25.2, 30, 37, 50, 500])
def test_a_recording_keeps_its_duration_at_any_rate(tmp_path, hertz):
    times = np.arange(round(10 * hertz)) / hertz
    (tmp_path / "a.csv").write_text(text(np.column_stack([times, *[0.1 * times] * 4])))
    (one,) = read_recordings(tmp_path, Arm(), {})
    assert 0.04 * len(one.command) == pytest.approx(times[-1], abs=0.04)
    steps = np.arange(len(one.observation))
    np.testing.assert_allclose(one.observation[:, 0], 0.1 * 0.04 * steps, atol=1e-3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(decimal=","), "If commas are both separators and decimal marks"),
        (text(separator=";").replace("0.08;", "0,08;", 1), "both points and commas"),
        (text().replace("0.2,0.1,", "0.2,oops,"), "line 7, has 'oops' among numbers"),
        (text(header=None), "no column for command.position.pan.* There are: 1, 2, 3"),
        (text(TABLE * [1000, 1, 1, 1, 1]), "State the time's unit"),
        (text(TABLE * [1, 1, 1, 57, 57]), "far outside -2 to 2. State its unit"),
        (text().replace("joint_position.pan", "joint_position.pan (mm)"), "'mm' cannot be turned"),
        (text(TABLE * [1, 1, 1, 1, np.nan]), "'command.position.lift' is empty"),
        ("", "no rows of two or more numbers"),
        ("\0\1\2 3 4", "not text"),
    ],
)
def test_an_ambiguous_or_damaged_table_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_recordings(tmp_path / "a.csv", Arm(), {})


@given(st.text('0123456789,;. \t\n"-e#[](a', max_size=120))
def test_any_text_is_read_or_refused(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text(content)
    try:
        channels = read_csv(path)
    except UserError:
        return
    assert len({len(channel.values) for channel in channels}) == 1


def write_bag(path, plugin):
    store = get_typestore(Stores.ROS2_HUMBLE)
    kinds, none = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}, np.zeros(0)
    header = kinds["Header"](kinds["Time"](0, 0), "")
    with Writer(path, version=9, storage_plugin=plugin) as bag:
        topics = {}
        for time, position, command in zip(TIMES, POSITION, COMMAND, strict=True):
            point = kinds["JointTrajectoryPoint"](
                command, none, none, none, kinds["Duration"](1, 0)
            )
            for topic, message in {
                "/joint_states": kinds["JointState"](
                    header, ["lift", "pan"], position[::-1].copy(), none, np.full(2, np.nan)
                ),
                "/arm/joint_trajectory": kinds["JointTrajectory"](header, list(JOINTS), [point]),
            }.items():
                kind = message.__msgtype__
                if topic not in topics:
                    topics[topic] = bag.add_connection(topic, kind, typestore=store)
                stamp = 1_700_000_000 * 10**9 + round(1e9 * time)
                bag.write(topics[topic], stamp, store.serialize_cdr(message, kind))


@pytest.mark.parametrize("plugin", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
def test_a_bag_is_matched_by_joint_name(tmp_path, plugin):
    write_bag(tmp_path / "bag", plugin)
    assert_is_the_recording(tmp_path)
    (file,) = (path for path in (tmp_path / "bag").iterdir() if path.suffix != ".yaml")
    assert_is_the_recording(file)
    file.write_bytes(file.read_bytes()[:300])
    with pytest.raises(UserError, match="damaged, cut short"):
        read_recordings(tmp_path, Arm(), {})


def test_a_new_trajectory_in_a_bag_replaces_what_is_left_of_the_last(tmp_path):
    store = get_typestore(Stores.ROS2_HUMBLE)
    kinds, none = {name.rpartition("/")[2]: kind for name, kind in store.types.items()}, np.zeros(0)
    with Writer(tmp_path / "bag", version=9) as bag:
        kind = kinds["JointTrajectory"].__msgtype__
        topic = bag.add_connection("/arm/joint_trajectory", kind, typestore=store)
        for sent_s, angle in ((10.0, 1.0), (11.5, 2.0)):
            points = [
                kinds["JointTrajectoryPoint"](
                    np.array([angle]), none, none, none, kinds["Duration"](due, 0)
                )
                for due in (1, 2, 3)
            ]
            message = kinds["JointTrajectory"](
                kinds["Header"](kinds["Time"](0, 0), ""), ["pan"], points
            )
            bag.write(topic, round(1e9 * sent_s), store.serialize_cdr(message, kind))
    (channel,) = read_bag(tmp_path / "bag")
    assert (channel.times[0], channel.times[-1]) == (11.0, 14.5)
    assert (np.diff(channel.times) > 0).all()
    targets = np.interp([11.4, 12.0, 12.5, 13.0], channel.times, channel.values)
    np.testing.assert_allclose(targets, [1.0, 1.5, 2.0, 2.0])


def write_lerobot(root, files):
    names = [f"{joint}.pos" for joint in JOINTS]
    features = {
        "observation.state": {"dtype": "float32", "shape": [2], "names": names},
        "action": {"dtype": "float32", "shape": [2], "names": {"motors": names}},
        "observation.images.top": {"dtype": "video"},
        **{"timestamp": {"dtype": "float32"}, "episode_index": {"dtype": "int64"}},
    }
    (root / "meta").mkdir()
    (root / "meta" / "info.json").write_text(json.dumps({"features": features}))
    (folder := root / "data" / "chunk-000").mkdir(parents=True)
    each = 2 // len(files)
    for number, name in enumerate(files):
        table = {
            "observation.state": np.degrees(POSITION).tolist() * each,
            "action": np.degrees(COMMAND).tolist() * each,
            "timestamp": np.tile(TIMES, each),
            "episode_index": np.repeat(number + np.arange(each), 12),
        }
        parquet.write_table(pa.table(table), folder / f"{name}.parquet")
    return folder / f"{name}.parquet"


@pytest.mark.parametrize("files", [["episode_000000", "episode_000001"], ["file-000"]])
def test_a_lerobot_set_needs_its_units_stated(tmp_path, files):
    last = write_lerobot(tmp_path, files)
    with pytest.raises(UserError, match="has no unit"):
        read_recordings(tmp_path, Arm(), {})
    degrees = {"unit": "deg"}
    assert_is_the_recording(tmp_path, {"joint_position": degrees, "command": degrees}, count=2)
    last.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="git lfs pull"):
        read_recordings(tmp_path, Arm(), {"joint_position": degrees, "command": degrees})
