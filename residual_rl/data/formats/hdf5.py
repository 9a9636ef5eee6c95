"""HDF5 files of robomimic and Minari. Links and data that lie in other files are refused."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.data.demonstration import (
    FLAT,
    Demonstration,
    check_expansion,
    check_size,
    joined_actions,
)

INSTALL = 'Run: pip install "residual-rl[demos]"'
MAX_NESTING = 4
SUCCESS_KEYS = ("success", "is_success")


def says_yes(value: Any) -> bool:
    """Return the truth of a flag, or of the last of several, as a number or as text."""
    said = np.ravel(value)[-1]
    is_text = isinstance(said, str | bytes)
    return said.lower() in ("true", b"true", "1", b"1") if is_text else bool(said)


class _Reader:
    """Reads datasets, and keeps count of how far the file has expanded."""

    def __init__(self, path: Path) -> None:
        self.h5py = needed("h5py", "an HDF5 file", INSTALL)
        self._path = path
        self._stored = path.stat().st_size
        self._expanded = 0
        self.skipped: dict[str, None] = {}

    def member(self, group: Any, key: str) -> Any:
        if key not in list(group):
            raise UserError(
                f"{self._path}: {group.name} has {_listed(group)}, and no '{key}'. Rename one of "
                "those, or leave that episode out"
            )
        if isinstance(group.get(key, getlink=True), self.h5py.HardLink):
            node = group[key]
            if isinstance(node, self.h5py.Group) or not (node.is_virtual or node.external):
                return node
        raise UserError(f"{self._path}: '{key}' links elsewhere; save the data in the file itself")

    def array(self, group: Any, key: str, last_row: bool = False) -> Array:
        dataset = self.member(group, key)
        if isinstance(dataset, self.h5py.Group) or dataset.dtype.kind not in "fiub":
            raise UserError(f"{self._path}: '{key}' is not one array of numbers; save it as one")
        check_size(self._path, dataset.shape)
        check_size(self._path, dataset.chunks or ())
        self._expanded += dataset.nbytes
        check_expansion(self._path, self._stored, self._expanded)
        return dataset[-1:] if last_row else np.asarray(dataset[()])

    def leaves(self, group: Any, key: str, name: str = "") -> dict[str, tuple[Any, str]]:
        """Return the group and key of every array under `key`, without camera images."""
        node = self.member(group, key)
        if isinstance(node, self.h5py.Group):
            if name.count("/") >= MAX_NESTING:
                raise UserError(f"{self._path} nests its arrays more than {MAX_NESTING} deep")
            found = (self.leaves(node, part, f"{name}/{part}") for part in node)
            return {path: place for part in found for path, place in part.items()}
        if node.dtype.kind not in "fiub" or (name and node.ndim > 3):
            self.skipped[name[1:] or FLAT] = None
            return {}
        return {name[1:] or FLAT: (group, key)}

    def arrays(self, group: Any, key: str) -> dict[str, Array]:
        return {name: self.array(*place) for name, place in self.leaves(group, key).items()}

    def success(self, episode: Any) -> bool | None:
        """An episode may say so in an attribute, or at each step, as Gymnasium's `info` does."""
        infos = self.member(episode, "infos") if "infos" in list(episode) else None
        for key in SUCCESS_KEYS:
            if key in episode.attrs:
                return says_yes(episode.attrs[key])
            for group in (episode, infos):
                if isinstance(group, self.h5py.Group) and key in list(group):
                    return bool(self.array(group, key).ravel()[-1])
        return None

    def numbered(self, group: Any, stem: str) -> Iterator[tuple[str, Any]]:
        keys = [key for key in group if re.fullmatch(rf"{stem}_\d+", key)]
        for key in sorted(keys, key=lambda key: (len(key), key)):
            yield f"{self._path}, {key}", self.member(group, key)


def read_hdf5(path: Path) -> Iterator[Demonstration]:
    """Yield the episodes of a robomimic or a Minari file."""
    reader = _Reader(path)
    with reader.h5py.File(path, "r", locking=False) as file:
        data = reader.member(file, "data") if "data" in list(file) else None
        data = data if isinstance(data, reader.h5py.Group) else file
        if data is not file and any(re.fullmatch(r"demo_\d+", key) for key in data):
            yield from _robomimic(reader, data)
        elif any(re.fullmatch(r"episode_\d+", key) for key in file):
            yield from _minari(reader, file)
        else:
            raise UserError(
                f"{path} holds {_listed(data)} in {data.name}, and neither robomimic's data/demo_0 "
                "nor Minari's episode_0. Save each episode as data/demo_N, with obs and actions"
            )


def _minari(reader: _Reader, file: Any) -> Iterator[Demonstration]:
    for name, episode in reader.numbered(file, "episode"):
        yield Demonstration(
            name=name,
            observation=reader.arrays(episode, "observations"),
            **joined_actions(name, reader.arrays(episode, "actions")),
            reward=reader.array(episode, "rewards").ravel(),
            terminated=bool(reader.array(episode, "terminations")[-1]),
            success=reader.success(episode),
            skipped=tuple(reader.skipped),
        )


def _robomimic(reader: _Reader, data: Any) -> Iterator[Demonstration]:
    """`dones` may mean a success or an end, so it is not read."""
    period_s = _control_period(data)
    for name, episode in reader.numbered(data, "demo"):
        keys = list(episode)
        places = reader.leaves(episode, _first_of(("obs", "observations", "states"), keys))
        actions = reader.arrays(episode, _first_of(("actions", "action", "action_dict"), keys))
        observation = {key: reader.array(*place) for key, place in places.items()}
        after = reader.leaves(episode, "next_obs") if "next_obs" in keys else {}
        if after.keys() == places.keys():
            for key, place in after.items():
                final = reader.array(*place, last_row=True)
                observation[key] = np.concatenate([observation[key], final])
        yield Demonstration(
            name=name,
            observation=observation,
            **joined_actions(name, actions),
            reward=reader.array(episode, "rewards").ravel() if "rewards" in keys else None,
            success=reader.success(episode),
            control_period_s=period_s,
            skipped=tuple(reader.skipped),
        )


def _control_period(data: Any) -> float | None:
    """robosuite states a rate. Isaac Lab states a physics step, and how many make a command's."""
    try:
        about = json.loads(data.attrs.get("env_args", data.attrs.get("env_info", "{}")))
    except ValueError:  # some tools write Python's own notation
        return None
    rate = about.get("env_kwargs", about).get("control_freq")
    if rate:
        return 1 / rate
    physics = about.get("sim_args", {})
    return physics.get("dt", 0) * physics.get("decimation", 0) or None


def _first_of(names: Sequence[str], keys: list[str]) -> str:
    return next((name for name in names if name in keys), names[0])


def _listed(group: Any) -> str:
    return f"{', '.join(group) or 'nothing':.200}"
