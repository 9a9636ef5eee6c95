"""Finds the recordings under a path, whatever their kind."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.data.channels import Channel
from residual_rl.data.formats.csv_file import read_csv
from residual_rl.data.formats.episode_logs import from_log
from residual_rl.data.formats.lerobot import INFO, read_lerobot_channels
from residual_rl.data.formats.ros_bag import BAG_SUFFIXES, read_bag
from residual_rl.data.recordings.column_map import ColumnMap
from residual_rl.data.recordings.motor_units import MotorUnits, states_units
from residual_rl.data.recordings.resampling import resampled
from residual_rl.task.task import Task

MAX_DEPTH = 3
MAX_FILES = 10_000
_LOG = ".jsonl"
_TABLES = (".csv", ".tsv")


def read_recordings(
    path: str | Path, task: Task, rules: Mapping[str, Any], motors: MotorUnits | None = None
) -> list[Recording]:
    """Return the recorded motion under a path, in the task's entries, units and control steps.

    Args:
        path: a file or a folder of rollout logs, CSV files, ROS 2 bags or LeRobot data sets.
        task: what was recorded.
        rules: the `columns` setting, which says which series is which entry.
        motors: what is known of a LeRobot data set's units, if `rules` states none.
    """
    root = Path(path).expanduser()
    spec = task.spec
    if not root.exists():
        raise UserError(f"{root} does not exist; check logs=")
    columns = ColumnMap(rules, spec, task.computed)
    recordings = []
    rig = task.rig() if "joint_position" in spec.observation else None
    joints = {joint.name: joint for joint in rig.joints} if rig else {}
    for number, source in enumerate(_sources(root, MAX_DEPTH) if root.is_dir() else [root]):
        if number == MAX_FILES:
            raise UserError(f"{root} holds more than {MAX_FILES:,} recordings; name fewer")
        if source.suffix.lower() == _LOG:
            recordings += from_log(source, spec)
            continue
        tables: Iterable[tuple[Path, list[Channel]]] = _tables(source)
        if (source / INFO).is_file() and not states_units(rules):
            tables = (motors or MotorUnits()).in_radians(list(tables), joints.values())
        for file, channels in tables:
            try:
                parts = list(resampled(file.name, columns.apply(channels), columns, spec, joints))
            except UserError as error:
                raise UserError(f"{file}: {error}") from None
            for count, part in enumerate(parts, start=1):
                name = f"{part.name}, part {count}" if len(parts) > 1 else part.name
                recordings.append(dataclasses.replace(part, name=name))
    if not recordings:
        raise UserError(
            f"{root} holds no recorded motion. Give rollout logs, CSV files, a ROS 2 bag or a "
            f"LeRobot data set, at most {MAX_DEPTH} folders deep"
        )
    return recordings


def _sources(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / INFO).is_file() or (folder / "metadata.yaml").is_file():
        yield folder
    else:
        paths = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
        kinds = (_LOG, *_TABLES, *BAG_SUFFIXES)
        files = [path for path in paths if path.is_file() and path.suffix.lower() in kinds]
        files = [path for path in files if path.name != "metrics.csv"]  # a run's own
        yield from files or (p for p in paths if p.is_file() and p.suffix.lower() == ".txt")
        for path in paths:
            if path.is_dir() and depth:
                yield from _sources(path, depth - 1)


def _tables(source: Path) -> Iterator[tuple[Path, list[Channel]]]:
    if (source / INFO).is_file():
        yield from read_lerobot_channels(source)
    elif source.suffix.lower() in (".parquet", ".hdf5", ".h5", ".npz", ".xlsx", ".xls", ".mat"):
        raise UserError(
            f"{source} is not read as a recording. Give a LeRobot data set's folder, a ROS 2 bag, "
            "or a table saved as CSV"
        )
    elif source.is_dir() or source.suffix.lower() in BAG_SUFFIXES or source.name == "metadata.yaml":
        yield source, read_bag(source)
    else:
        yield source, read_csv(source)
