"""Logs with text, lists or a row for each joint. Only the columns that are used must be numbers."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from residual_rl import UserError
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.core.progress import reporting
from residual_rl.core.spec import TaskSpec
from residual_rl.data.formats import csv_file
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.task.task import Task
from tests.support import INPUTS

LOGS = INPUTS / "logs"
JOINTS = ("turn", "lift", "elbow")
PLAIN = (LOGS / "plain.csv").read_text()
TABLE = np.loadtxt(LOGS / "plain.csv", delimiter=",", skiprows=1)
ROWS = [(row[0], row[1:4], row[4:7]) for row in TABLE]


class Arm(Task):
    spec = TaskSpec(
        Layout([Field("joint_position", JOINTS, "rad"), Field("desired_goal", XYZ, "m")]),
        Layout([Field("position", JOINTS, "rad")]),
        np.full(3, -2.0),
        np.full(3, 2.0),
        control_period_s=0.04,
        episode_steps=50,
    )


@pytest.fixture
def read(tmp_path):
    """Assert that some text holds the motion of plain.csv. Return the warnings."""

    def check(text, columns=None, episodes=1):
        (tmp_path / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        with reporting(False) as warnings:
            recordings = read_recordings(tmp_path / "a.csv", Arm(), columns or {})
        assert len(recordings) == episodes
        for one in recordings:
            np.testing.assert_allclose(one.observation[:, :3], TABLE[:, 1:4], atol=1e-6)
            np.testing.assert_allclose(one.command, TABLE[:-1, 4:7], atol=1e-6)
            if "desired_goal" in str(text):
                np.testing.assert_allclose(one.observation[:, 3:], TABLE[:, 7:])
        return warnings

    return check


def written(header, rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue()


def with_columns(names, cells_of, **dialect):
    header, *rows = csv.reader(PLAIN.splitlines())
    return written(header + names, [row + cells_of(n) for n, row in enumerate(rows)], **dialect)


def by_joint(keys=JOINTS, header="time,name,position,command", late_s=0.0):
    return [header.split(",")] + [
        [time + late_s * joint, key, position[joint], command[joint]]
        for time, position, command in ROWS
        for joint, key in enumerate(keys)
    ]


def joined(rows):
    return written(rows[0], rows[1:])


@pytest.mark.parametrize("name", ["plain", "event_column", "list_cells", "minus_nan"])
def test_a_log_holds_the_same_motion_whatever_its_shape(read, name):
    assert read((LOGS / f"{name}.csv").read_text()) == []


@pytest.mark.parametrize(
    "cells_of",
    [
        lambda n: ['two\nlines, and a "quote"' * (n % 7 == 0)],
        lambda n: [f"word {n}"] * 15,
        lambda n: ["timeout" if n == 20 else 0.5, "-nan(ind)", "1,024", True],
        lambda n: [list(range(n % 4)), {"a": n}, "turn"],
    ],
    ids=["line breaks", "mostly text", "mixed", "ragged lists"],
)
def test_columns_that_are_not_used_may_hold_anything(read, cells_of):
    names = [f"extra_{number}" for number in range(len(cells_of(0)))]
    assert read(with_columns(names, cells_of)) == []


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.text('ab1 ,;"\n#[]é', max_size=8), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_quotes_changes_no_other_column(tmp_path_factory, notes, separator):
    path = tmp_path_factory.getbasetemp() / "noted.csv"
    text = with_columns(["note"], lambda n: [notes[n % len(notes)]], delimiter=separator)
    path.write_text(text, encoding="utf-8", newline="")
    values = [channel.values for channel in csv_file.read_csv(path)[:10]]
    np.testing.assert_array_equal(np.transpose(values), TABLE)


@pytest.mark.parametrize(
    "ending",
    [
        "Stopped by the operator\n",
        "Stopped by the operator,,,,,,,,,\n\n",
        "51 rows written\nDone, after 2.0 s",
        "mean,0.3,-0.5,1.1,0.3,-0.5,1.1,0.3,0.1,0.25\n",
        "2.04,0.56,-0.4",
    ],
)
def test_a_closing_line_is_left_out_with_a_warning(read, ending):
    (warning,) = read(PLAIN + ending)
    assert f"left out line 53, '{ending[:10]}" in warning


def test_a_message_between_two_rows_is_left_out_with_a_warning(read):
    (warning,) = read(PLAIN.replace("\n0.08,", "\n[WARN] loop overran\n0.08,"))
    assert "left out line 4, '[WARN] loop overran'" in warning


@pytest.mark.parametrize(
    "spelled",
    [str, repr, list, tuple, lambda q: repr(q.astype("f")), lambda q: f"array('d', {q.tolist()})"],
)
def test_a_list_reads_the_same_however_python_printed_it(read, spelled):
    rows = [[time, spelled(position), spelled(command)] for time, position, command in ROWS]
    read(written(["time", "joint_position", "action"], rows))


def test_lists_may_lack_quotes_and_have_other_names(read):
    lines = [f"{time}, {q.tolist()}, {u.tolist()}\n" for time, q, u in ROWS]
    rules = {"joint_position": "q.*", "command": ["u.0", "u.1", "u[2]"]}
    read("".join(["t, q, u\n", *lines]), rules)


def test_a_list_of_names_gives_the_order_of_the_items(read):
    rows = [[time, list(JOINTS[::-1]), q[::-1], u[::-1]] for time, q, u in ROWS]
    header = ["time", "name", "position", "command"]
    read(written(header, rows))
    rows[9][1] = list(JOINTS)
    with pytest.raises(UserError, match="names of its items change"):
        read(written(header, rows))


def test_rows_for_each_joint_may_come_in_any_order_or_with_their_own_stamps(read):
    header, *rows = by_joint()
    read(written(header, sorted(rows, key=lambda row: row[1])))
    read(written(header, rows * 2), episodes=2)
    read(joined(by_joint(late_s=1e-9)))
    read(written(header[1:], [row[1:] for row in rows]), {"time": None})


def test_a_row_for_each_joint_is_read_by_name(read):
    (note,) = read((LOGS / "row_per_joint.csv").read_text())
    assert note == "The table has a row for each joint or entry, and is read by its 'name'."


def test_a_joints_name_may_vary_in_case_and_rows_of_other_joints_are_named(read):
    rows = by_joint()
    rows[1][1] = "Turn"
    (warning,) = read(joined([*rows, [0.0, "wrist", 0.1, 0.1]]))
    assert "Left out the rows of 'wrist'," in warning


def test_rows_for_each_joint_may_go_by_number_or_name_whole_entries(read):
    rules = {"joint_position": ["q.1", "q.2", "q.5"], "command": ["u.1", "u.2", "u.5"]}
    read(joined(by_joint((1, 2, 5), "t,motor_id,q,u")), rules)
    entries = PLAIN.split()[0].split(",")[1:]
    rows = [[row[0], *pair] for row in TABLE for pair in zip(entries, row[1:], strict=True)]
    read(written(["time", "signal", "value"], rows))


def test_a_byte_of_another_encoding_far_into_a_file_is_only_text(read):
    padding = "x" * 30_000
    read(with_columns(["note"], lambda n: [padding + "°" * (n == 50)]).encode("cp1252"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN.replace("0.08,0.0000", "0.08,lost"), "'joint_position.turn', line 4, has 'lost'"),
        (PLAIN.replace("-0.0479", "(0.0479)"), r"line 2, has '\(0.0479\)' among numbers"),
        (PLAIN.replace("\n0.08,", "\nlate,"), "'time', line 4, has 'late'"),
        (
            with_columns(["note"], lambda n: ["@" * (n in (3, 9))]).replace("@", '"'),
            "line 5, opens a",
        ),
        (
            written(["t", "joint_position", "command"], [[t, [*q, 0], u] for t, q, u in ROWS]),
            "lists of 4",
        ),
        (
            written(
                ["t", "joint_position", "command"], [[t, q[: 3 - (t == 1)], u] for t, q, u in ROWS]
            ),
            "line 27, .* among lists of 3",
        ),
        (joined(by_joint("abc")), "a row for each 'name', found no column .* position.a"),
    ],
    ids=[
        "word",
        "brackets",
        "word for a time",
        "open quote",
        "long list",
        "short list",
        "other joints",
    ],
)
def test_a_fault_in_what_is_used_is_named(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_a_table_of_too_many_values_is_refused_before_its_cells_are_read(read, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_VALUES", 500)
    monkeypatch.delattr(csv_file, "data_rows")
    with pytest.raises(UserError, match="limit of 500 values"):
        read(PLAIN)
