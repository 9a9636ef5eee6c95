"""A LeRobot data set, v2.1 or v3: Parquet tables that meta/info.json describes."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.core.progress import warn
from residual_rl.data.channels import Channel
from residual_rl.data.demonstration import FLAT, Demonstration, joined_actions
from residual_rl.data.formats.arrow import batches, joined, refuse_pointer
from residual_rl.storage.files import parse_json, read_json_text

INFO = Path("meta", "info.json")
_ACTIONS: tuple[str, ...] = ("action", "actions")
_USUALLY = {
    **dict.fromkeys(("observation.state", "state"), "joint_position"),
    **dict.fromkeys(_ACTIONS, "command.position"),
}
_BOOKKEEPING = {"timestamp": ("time", "s"), "episode_index": ("episode", "")}
_EPISODE = "episode_index"
_FRAME = "frame_index"
_REWARDS = ("next.reward", "reward")
_SUCCESSES = ("next.success", "success", "is_success")
_NUMBERS = ("float", "int", "uint", "bool")


def read_lerobot(folder: Path) -> Iterator[Demonstration]:
    """Yield the episodes. One ends where `episode_index` changes, or `frame_index` starts again."""
    info = read_info(folder)
    features = info["features"]
    seen, sent, skipped = _roles(features, folder)
    pieces = _pieces(folder, [*seen, *sent, _EPISODE, _FRAME, *_REWARDS, *_SUCCESSES])
    frames = 0
    indices = Counter[int]()
    for (_, index), own in itertools.groupby(pieces, operator.itemgetter(0)):
        columns = joined((folder, piece) for _, piece in own)
        name = f"{folder}, episode {index}"
        missing = [key for key in (*seen, *sent) if key not in columns]
        if missing:
            raise UserError(
                f"{name} has no column of numbers for '{missing[0]}', which {INFO} lists. Correct "
                "its entry there, or remove it"
            )
        frames = frames + len(columns[sent[0]])
        indices[index] = indices[index] + 1
        parts = {key.partition(".")[2] if sent[1:] else FLAT: columns[key] for key in sent}
        reward, success = (_first_in(columns, keys) for keys in (_REWARDS, _SUCCESSES))
        yield Demonstration(
            name=name,
            observation={key.removeprefix("observation."): columns[key] for key in seen},
            **joined_actions(name, parts),
            reward=None if reward is None else reward.ravel(),
            success=None if success is None else bool(success[-1].any()),
            control_period_s=1 / info["fps"] if info.get("fps") else None,
            observation_names=_names(features, seen),
            action_names=_names(features, sent),
            skipped=skipped,
        )
    repeated = [str(index) for index, count in indices.items() if count > 1]
    if repeated:
        warn(f"{folder} repeats {_EPISODE} {', '.join(repeated):.80}; each run is its own episode.")
    if frames < info.get("total_frames", 0):
        raise UserError(
            f"{folder} holds {frames:,} of the {info['total_frames']:,} frames that {INFO} lists. "
            f"Download the whole data set, or to use this part, set total_frames to {frames} there"
        )


def _roles(features: dict[str, Any], folder: Path) -> tuple[list[str], list[str], tuple[str, ...]]:
    """Return the features that are observed, those that are the action, and those left unread.

    LeRobot's own names are `observation.*` and `action`. openpi's are `state` and `actions`, and
    sets of robots with several limbs have `action.left_arm` and the like.
    """
    numeric = [k for k, one in features.items() if str(one.get("dtype")).startswith(_NUMBERS)]
    sent = [key for key in _ACTIONS if key in numeric][:1] or [
        key for key in numeric if key.startswith(("action.", "actions."))
    ]
    seen = [key for key in numeric if key.startswith("observation")] or [
        key for key in numeric if "state" in key
    ]
    skipped = tuple(key for key in features if key not in numeric)
    if not sent or not (seen or skipped):
        raise UserError(
            f"{folder} has the features {', '.join(features):.400}, and none is called "
            f"{'observation.state' if sent else 'action'}. Name the right ones for a task, as in: "
            "+env=NAME 'columns={joint_position: {column: FEATURE.*, unit: rad}, "
            "command: {column: FEATURE.*, unit: rad}}'"
        )
    return seen, sent, skipped


def _first_in(columns: dict[str, Array], keys: tuple[str, ...]) -> Array | None:
    return next((columns[key] for key in keys if key in columns), None)


def read_lerobot_channels(folder: Path) -> Iterator[tuple[Path, list[Channel]]]:
    """Yield each file with its numeric columns. The format has no units, so they must be stated."""
    needed("pyarrow", "a LeRobot data set", 'Run: pip install "residual-rl[logs]"')
    info = read_info(folder)
    features = info["features"]
    has_warned = False
    wanted = [
        name
        for name, feature in features.items()
        if str(feature.get("dtype")).startswith("float") or name in _BOOKKEEPING
    ]
    for file in data_files(folder):
        columns = joined((file, piece) for piece in _batches(file, wanted, folder))
        channels = [
            channel
            for name in wanted
            if name in columns
            for channel in _channels(name, features[name], columns[name])
        ]
        if not has_warned and _is_counted(columns.get("timestamp"), info.get("fps")):
            has_warned = True
            warn(
                f"{folder} has no measured times: LeRobot numbered its frames at {info['fps']:g} a "
                "second. If the recording ran slower, by a fifth say, give "
                "columns='{time: {scale: 1.25}}'. Its actions are those asked for, so if it had "
                "a max_relative_target, give identify that setting too."
            )
        if channels:
            yield file, channels


def _is_counted(times: Array | None, rate: Any) -> bool:
    """Whether each time is a whole number of frames, as those of `lerobot-record` are."""
    if times is None or not isinstance(rate, int | float):
        return False
    frames = times.astype(float) * rate
    return bool(np.allclose(frames, np.round(frames), rtol=1e-6, atol=1e-4))


def read_info(folder: Path) -> dict[str, Any]:
    """Return meta/info.json, whose `features` describe the columns."""
    refuse_pointer(folder / INFO)
    info = parse_json(read_json_text(folder / INFO), folder / INFO)
    features = info.get("features")
    if not isinstance(features, dict) or not all(isinstance(f, dict) for f in features.values()):
        raise UserError(
            f"{folder / INFO} lists no features, as those of v2.0 and later do; convert it"
        )
    return info


def data_files(folder: Path) -> list[Path]:
    """Return the Parquet files, in the order of their episodes."""
    files = sorted(folder.glob("data/**/*.parquet"))
    if not files:
        raise UserError(f"{folder} has no data/chunk-*/*.parquet; download the whole data set")
    return files


def entry_names(feature: dict[str, Any]) -> list[str]:
    """Return the names of a feature's entries, or none if it lists none."""
    parts = feature.get("names")
    parts = next(iter(parts.values()), None) if isinstance(parts, dict) else parts
    if isinstance(parts, list) and len(parts) == 1 and isinstance(parts[0], list):
        parts = parts[0]  # as Unitree's converter writes them
    return list(map(str, parts)) if isinstance(parts, list) else []


def _channels(name: str, feature: dict[str, Any], values: Array) -> list[Channel]:
    values = values.astype(float).reshape(len(values), -1)
    if name in _BOOKKEEPING:
        alias, unit = _BOOKKEEPING[name]
        return [Channel((name, alias), values[:, 0], unit)]
    parts = entry_names(feature)
    if len(parts) != values.shape[1]:
        parts = list(map(str, range(values.shape[1])))
    stems = [part.removesuffix(".pos") for part in parts]
    return [
        Channel((f"{name}.{part}", f"{name}.{stem}", f"{_USUALLY.get(name, name)}.{stem}"), v, None)
        for part, stem, v in zip(parts, stems, values.T, strict=True)
    ]


def _pieces(folder: Path, wanted: list[str]) -> Iterator[tuple[tuple[int, int], dict[str, Array]]]:
    """Yield runs of rows, each under its episode's place in the data set and its index."""
    place = 0
    last = (-1, -1)
    for file in data_files(folder):
        for columns in _batches(file, wanted, folder):
            if _EPISODE not in columns:
                raise UserError(f"{file} has no {_EPISODE}, so its episodes are unknown; add it")
            episodes = columns[_EPISODE].ravel()
            begins = np.diff(episodes, prepend=last[0]) != 0
            frames = columns.get(_FRAME, episodes).ravel()
            if _FRAME in columns:
                begins |= np.diff(frames, prepend=last[1]) < 0
            last = int(episodes[-1]), int(frames[-1])
            for start, stop in itertools.pairwise([0, *(np.flatnonzero(begins[1:]) + 1), None]):
                place += int(begins[start])
                rows = {name: values[start:stop] for name, values in columns.items()}
                yield (place, int(episodes[start])), rows


def _batches(file: Path, wanted: list[str], folder: Path) -> Iterator[dict[str, Array]]:
    if _lacks_footer(file):
        others = [other for other in data_files(folder) if not _lacks_footer(other)]
        indices = [part[_EPISODE] for other in others for part in batches(other, [_EPISODE])]
        whole = np.concatenate([part.ravel() for part in indices] or [np.zeros(0)])
        raise UserError(
            f"{file} is cut short: it has no Parquet footer. The recording may not have been "
            "closed, and a new copy would not help then."
            + f" The other {len(np.unique(whole))} episodes, of {len(whole):,} steps, are whole. "
            f"To use them, move it away and set total_frames to {len(whole)} in {INFO}"
            * bool(others)
        )
    try:
        yield from batches(file, wanted)
    except (UserError, PermissionError):
        raise
    except (ValueError, TypeError, OSError, RuntimeError, LookupError) as error:
        cause = " ".join(str(error).split())
        raise UserError(f"{file} is damaged or cut short ({cause:.200}); copy it again") from None


def _lacks_footer(file: Path) -> bool:
    """A writer puts the mark at the start when it opens the file, and at the end when it closes."""
    with file.open("rb") as source:
        start = source.read(4)
        source.seek(max(file.stat().st_size - 4, 4))
        return start == b"PAR1" != source.read(4)


def _names(features: dict[str, Any], keys: list[str]) -> tuple[str, ...]:
    parts = [entry_names(features[key]) for key in keys]
    return tuple(itertools.chain(*parts)) if all(parts) else ()
