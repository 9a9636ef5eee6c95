"""Minari data sets. The library itself would build the environment that a data set names."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.core.spec import TaskSpec
from residual_rl.data.demonstration import FLAT, Demonstration, joined_actions
from residual_rl.data.formats.arrow import batches, joined, refuse_pointer
from residual_rl.data.formats.hdf5 import INSTALL, SUCCESS_KEYS, read_hdf5, says_yes
from residual_rl.storage.files import parse_json, read_json_text, replacing, write_text

METADATA = "metadata.json"
MAIN = "main_data.hdf5"
_OURS = "residual_rl"  # a key of the metadata, for what Minari has no place for
_STATED = ("frame_skip", "control_period_s", "observation_names", "action_names", "action_parts")
_COLUMNS: tuple[str, ...] = ("observations", "actions", "rewards", "terminations")
_COLUMNS += tuple(f"infos/{key}" for key in SUCCESS_KEYS)
_MAX_METADATA_BYTES = 50_000_000  # a space lists every bound


def read_minari(folder: Path) -> Iterator[Demonstration]:
    """`folder` is the data set's `data`."""
    file = folder / METADATA
    about = parse_json(read_json_text(file, _MAX_METADATA_BYTES), file) if file.exists() else {}
    ours = about.get(_OURS, {})
    count = 0
    stated: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in ours.items() if k in _STATED
    }
    if not ours.get("has_rewards", True):
        stated["reward"] = None
    if (folder / MAIN).exists():
        refuse_pointer(folder / MAIN)
    for episode in read_hdf5(folder / MAIN) if (folder / MAIN).exists() else _from_tables(folder):
        count += 1
        yield dataclasses.replace(episode, **stated)
    if count < about.get("total_episodes", 0):
        raise UserError(
            f"{folder} holds {count} of the {about['total_episodes']} episodes that {METADATA} "
            "lists; download the whole data set"
        )


def _from_tables(folder: Path) -> Iterator[Demonstration]:
    """All but the observations and the infos are padded by a last row."""
    numbered = (path for path in folder.iterdir() if path.is_dir() and path.name.isdecimal())
    for episode in sorted(numbered, key=lambda path: int(path.name)):
        files = sorted(episode.glob("part-*"))
        if not files:
            raise UserError(f"{episode} has no part-0.arrow; download the whole data set")
        columns = joined((file, part) for file in files for part in batches(file, _COLUMNS))
        yield Demonstration(
            name=str(episode),
            observation=_parts(columns, "observations"),
            **joined_actions(
                str(episode), {key: part[:-1] for key, part in _parts(columns, "actions").items()}
            ),
            reward=columns["rewards"][:-1].ravel(),
            terminated=bool(columns["terminations"][-2]),
            success=_success(episode / METADATA, columns),
        )


def _success(file: Path, columns: dict[str, Array]) -> bool | None:
    """An episode may say so in its own metadata, or at each step, as Gymnasium's `info` does."""
    about = parse_json(read_json_text(file, _MAX_METADATA_BYTES), file) if file.exists() else {}
    for key in SUCCESS_KEYS:
        for said in (about.get(key), columns.get(f"infos/{key}")):
            if said is not None:
                return says_yes(said)
    return None


def _parts(columns: dict[str, Array], stem: str) -> dict[str, Array]:
    own = {name: values for name, values in columns.items() if name.partition("/")[0] == stem}
    return {name.partition("/")[2] or FLAT: values for name, values in own.items()}


def write_minari(folder: Path, episodes: Iterable[Demonstration], spec: TaskSpec | None) -> None:
    """An episode without a final observation repeats its last. One without rewards gets zeros."""
    h5py = needed("h5py", "writing a Minari data set", INSTALL)
    (data := folder / "data").mkdir()
    count = steps = largest = 0
    has_rewards = True
    with replacing(data / MAIN) as partial, h5py.File(partial, "w", track_order=True) as file:
        for episode in episodes:
            _add(file.create_group(f"episode_{count}"), episode, count)
            count = count + 1
            steps = steps + episode.steps
            largest = max(largest, int(episode.action.max()))
            has_rewards &= episode.reward is not None
    actions = _box(episode.action)
    if episode.action.ndim == 1 and episode.action.dtype.kind in "iu":
        choices = spec.codec.choices if spec and spec.codec else largest + 1
        actions = {"type": "Discrete", "dtype": "int64", "start": 0, "n": choices}
    elif spec and spec.action.size == episode.action[0].size:
        for side, limits in (("low", spec.action_low), ("high", spec.action_high)):
            actions[side] = limits.reshape(episode.action.shape[1:]).tolist()
    stem = re.sub(r"[^\w-]", "_", folder.resolve().name)
    about = {
        "dataset_id": stem if re.search(r"-v\d+$", stem) else f"{stem}-v0",
        "minari_version": "0.5.3",
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": count,
        "total_steps": steps,
        "observation_space": json.dumps(_observation_space(episode.observation)),
        "action_space": json.dumps(actions),
        _OURS: {"has_rewards": has_rewards, **{key: getattr(episode, key) for key in _STATED}},
    }
    write_text(data / METADATA, json.dumps(about))


def _add(group: Any, episode: Demonstration, number: int) -> None:
    for key, values in episode.observation.items():
        place = "observations" if list(episode.observation) == [FLAT] else f"observations/{key}"
        group[place] = values if episode.has_final else np.concatenate([values, values[-1:]])
    last = np.arange(episode.steps) == episode.steps - 1
    group["actions"] = episode.action
    group["rewards"] = np.zeros(len(last)) if episode.reward is None else episode.reward
    group["terminations"] = last & episode.terminated
    group["truncations"] = last & (not episode.terminated)
    group.create_group("infos")
    group.attrs.update({"id": number, "total_steps": episode.steps})
    if episode.success is not None:
        group.attrs["success"] = episode.success


def _observation_space(parts: dict[str, Array]) -> dict[str, Any]:
    if list(parts) == [FLAT]:
        return _box(parts[FLAT])
    root: dict[str, Any] = {"type": "Dict", "subspaces": {}}
    for key, values in parts.items():
        node = root
        (*groups, leaf) = key.split("/")
        for group in groups:
            node = node["subspaces"].setdefault(group, {"type": "Dict", "subspaces": {}})
        node["subspaces"][leaf] = _box(values)
    return root


def _box(values: Array) -> dict[str, Any]:
    kind = values.dtype
    shape = values.shape[1:]
    ends: tuple[float, float] = (-np.inf, np.inf) if kind.kind == "f" else (0, 1)
    if kind.kind in "iu":
        ends = np.iinfo(kind).min, np.iinfo(kind).max
    low, high = (np.full(shape, end).tolist() for end in ends)
    return {"type": "Box", "dtype": kind.name, "shape": list(shape), "low": low, "high": high}
