"""A LeRobot data set, v2.1 or v3. An episode is a run of rows with one `episode_index`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.demonstrations.demonstration import Demonstration
from residual_rl.data.demonstrations.tables import batches, joined
from residual_rl.data.recordings.lerobot import INFO, data_files, entry_names, read_info

_EPISODE, _REWARD, _SUCCESS = "episode_index", "next.reward", "next.success"


def read_lerobot(folder: Path) -> Iterator[Demonstration]:
    info = read_info(folder)
    features = info["features"]
    seen = [name for name in features if name.startswith("observation")]
    skipped = tuple(name for name in seen if features[name].get("dtype") in ("image", "video"))
    seen = [name for name in seen if name not in skipped]
    pieces = _pieces(folder, [*seen, "action", _EPISODE, _REWARD, _SUCCESS])
    frames = 0
    for index, own in itertools.groupby(pieces, lambda piece: int(piece[_EPISODE].flat[0])):
        columns = joined((folder, piece) for piece in own)
        frames += len(columns["action"])
        yield Demonstration(
            name=f"{folder}, episode {index}",
            observation={name.removeprefix("observation."): columns[name] for name in seen},
            action=columns["action"],
            reward=columns[_REWARD].ravel() if _REWARD in columns else None,
            success=bool(columns[_SUCCESS][-1].any()) if _SUCCESS in columns else None,
            control_period_s=1 / info["fps"] if info.get("fps") else None,
            observation_names=_names(features, seen),
            action_names=_names(features, ["action"]),
            skipped=skipped,
        )
    if frames < info.get("total_frames", 0):
        raise UserError(
            f"{folder} holds {frames:,} of the {info['total_frames']:,} frames that {INFO} lists; "
            "download the whole data set"
        )


def _pieces(folder: Path, wanted: list[str]) -> Iterator[dict[str, Array]]:
    for file in data_files(folder):
        for columns in batches(file, wanted):
            edges = np.flatnonzero(np.diff(columns[_EPISODE].ravel())) + 1
            for start, stop in itertools.pairwise([0, *edges, None]):
                yield {name: values[start:stop] for name, values in columns.items()}


def _names(features: dict[str, Any], keys: list[str]) -> tuple[str, ...]:
    parts = [entry_names(features[key]) for key in keys]
    return tuple(itertools.chain(*parts)) if all(parts) else ()
