"""A LeRobot data set, v2.1 or v3: Parquet tables that meta/info.json describes."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.data.channels import Channel
from residual_rl.data.demonstration import Demonstration
from residual_rl.data.formats.arrow import batches, joined
from residual_rl.storage.files import parse_json, read_json_text

INFO = Path("meta", "info.json")
_USUALLY = {"observation.state": "joint_position", "action": "command.position"}
_BOOKKEEPING = {"timestamp": ("time", "s"), "episode_index": ("episode", "")}
_EPISODE, _REWARD, _SUCCESS = "episode_index", "next.reward", "next.success"


def read_lerobot(folder: Path) -> Iterator[Demonstration]:
    """Yield the episodes. Each is a run of rows with one `episode_index`."""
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


def read_lerobot_channels(folder: Path) -> Iterator[tuple[Path, list[Channel]]]:
    """Yield each file with its numeric columns. The format has no units, so they must be stated."""
    needed("pyarrow", "a LeRobot data set", 'Run: pip install "residual-rl[logs]"')
    features = read_info(folder)["features"]
    wanted = [
        name
        for name, feature in features.items()
        if str(feature.get("dtype")).startswith("float") or name in _BOOKKEEPING
    ]
    for file in data_files(folder):
        try:
            columns = joined((file, piece) for piece in batches(file, wanted))
            channels = [
                channel
                for name in wanted
                if name in columns
                for channel in _channels(name, features[name], columns[name])
            ]
        except UserError:
            raise
        except (ValueError, TypeError, OSError, RuntimeError, LookupError) as error:
            raise UserError(f"cannot read {file}: {error!s:.200}; copy it again") from None
        yield file, channels


def read_info(folder: Path) -> dict[str, Any]:
    """Return meta/info.json, whose `features` describe the columns."""
    info = parse_json(read_json_text(folder / INFO), folder / INFO)
    features = info.get("features")
    if not isinstance(features, dict) or not all(isinstance(f, dict) for f in features.values()):
        raise UserError(f"{folder / INFO} lists no features; copy the data set again")
    return info


def data_files(folder: Path) -> list[Path]:
    """Return the Parquet files, in the order of their episodes."""
    if not (files := sorted(folder.glob("data/*/*.parquet"))):
        raise UserError(f"{folder} has no data/chunk-*/*.parquet; download the whole data set")
    return files


def entry_names(feature: dict[str, Any]) -> list[str]:
    """Return the names of a feature's entries, or none if it lists none."""
    parts = feature.get("names")
    parts = next(iter(parts.values()), None) if isinstance(parts, dict) else parts
    return list(map(str, parts)) if isinstance(parts, list) else []


def _channels(name: str, feature: dict[str, Any], values: Array) -> list[Channel]:
    values = values.astype(float).reshape(len(values), -1)
    if name in _BOOKKEEPING:
        alias, unit = _BOOKKEEPING[name]
        return [Channel((name, alias), values[:, 0], unit)]
    if len(parts := entry_names(feature)) != values.shape[1]:
        parts = list(map(str, range(values.shape[1])))
    stems = [part.removesuffix(".pos") for part in parts]
    return [
        Channel((f"{name}.{part}", f"{name}.{stem}", f"{_USUALLY.get(name, name)}.{stem}"), v, None)
        for part, stem, v in zip(parts, stems, values.T, strict=True)
    ]


def _pieces(folder: Path, wanted: list[str]) -> Iterator[dict[str, Array]]:
    for file in data_files(folder):
        for columns in batches(file, wanted):
            edges = np.flatnonzero(np.diff(columns[_EPISODE].ravel())) + 1
            for start, stop in itertools.pairwise([0, *edges, None]):
                yield {name: values[start:stop] for name, values in columns.items()}


def _names(features: dict[str, Any], keys: list[str]) -> tuple[str, ...]:
    parts = [entry_names(features[key]) for key in keys]
    return tuple(itertools.chain(*parts)) if all(parts) else ()
