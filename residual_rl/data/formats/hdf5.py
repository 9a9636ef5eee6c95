"""HDF5 files of robomimic and Minari. Links and data that lie in other files are refused."""

import json
import re
from collections.abc import Iterator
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
)

INSTALL = 'Run: pip install "residual-rl[demos]"'
MAX_NESTING = 4


class _Reader:
    """Reads datasets, and keeps count of how far the file has expanded."""

    def __init__(self, path: Path) -> None:
        self.h5py = needed("h5py", "an HDF5 file", INSTALL)
        self._path, self._stored, self._expanded = path, path.stat().st_size, 0
        self.skipped: dict[str, None] = {}

    def member(self, group: Any, key: str) -> Any:
        if key not in list(group):
            raise UserError(f"{self._path}: {group.name} has no '{key}'; save the file again")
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
                raise UserError(f"{self._path} nests observations more than {MAX_NESTING} deep")
            found = (self.leaves(node, part, f"{name}/{part}") for part in node)
            return {path: place for part in found for path, place in part.items()}
        if node.dtype.kind not in "fiub" or (name and node.ndim > 3):
            self.skipped[name[1:] or FLAT] = None
            return {}
        return {name[1:] or FLAT: (group, key)}

    def numbered(self, group: Any, stem: str) -> Iterator[tuple[str, Any]]:
        keys = [key for key in group if re.fullmatch(rf"{stem}_\d+", key)]
        for key in sorted(keys, key=lambda key: (len(key), key)):
            yield f"{self._path}, {key}", self.member(group, key)


def read_hdf5(path: Path) -> Iterator[Demonstration]:
    """Yield the episodes of a robomimic or a Minari file."""
    reader = _Reader(path)
    with reader.h5py.File(path, "r", locking=False) as file:
        if "data" in list(file):
            yield from _robomimic(reader, reader.member(file, "data"))
        elif any(key.startswith("episode_") for key in file):
            yield from _minari(reader, file)
        else:
            raise UserError(
                f"{path} has neither robomimic's data/demo_0 nor Minari's episode_0; convert it"
            )


def _minari(reader: _Reader, file: Any) -> Iterator[Demonstration]:
    for name, episode in reader.numbered(file, "episode"):
        places = reader.leaves(episode, "observations")
        yield Demonstration(
            name=name,
            observation={key: reader.array(*place) for key, place in places.items()},
            action=reader.array(episode, "actions"),
            reward=reader.array(episode, "rewards").ravel(),
            terminated=bool(reader.array(episode, "terminations")[-1]),
            success=bool(episode.attrs["success"]) if "success" in episode.attrs else None,
            skipped=tuple(reader.skipped),
        )


def _robomimic(reader: _Reader, data: Any) -> Iterator[Demonstration]:
    """`dones` may mean a success or an end, so it is not read."""
    rate = json.loads(data.attrs.get("env_args", "{}")).get("env_kwargs", {}).get("control_freq")
    for name, episode in reader.numbered(data, "demo"):
        keys = list(episode)
        places = reader.leaves(
            episode, "obs" if "obs" in keys or "states" not in keys else "states"
        )
        observation = {key: reader.array(*place) for key, place in places.items()}
        after = reader.leaves(episode, "next_obs") if "next_obs" in keys else {}
        if after.keys() == places.keys():
            for key, place in after.items():
                final = reader.array(*place, last_row=True)
                observation[key] = np.concatenate([observation[key], final])
        yield Demonstration(
            name=name,
            observation=observation,
            action=reader.array(episode, "actions"),
            reward=reader.array(episode, "rewards").ravel() if "rewards" in keys else None,
            control_period_s=1 / rate if rate else None,
            skipped=tuple(reader.skipped),
        )
