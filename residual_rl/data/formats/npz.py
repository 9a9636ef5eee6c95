"""The .npz layouts of stable-baselines, imitation and PyTorchRL, an episode at a time."""

import contextlib
import itertools
import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.demonstration import (
    FLAT,
    Demonstration,
    check_expansion,
    check_size,
)

_MAX_MEMBERS = 1000


class _Member:
    """An array whose rows are read in order."""

    def __init__(self, where: str, file: IO[bytes]) -> None:
        self.where = where
        self._file = file
        old = npy.read_magic(file) == (1, 0)
        header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, by_column, self.dtype = header(file)
        self.shape = shape or (1,)
        self.left = shape[0] if shape else 1
        self._by_column = by_column and len(shape) > 1
        self._whole: Array | None = None

    def take(self, rows: int) -> Array:
        if self.dtype.kind not in "fiub":
            raise UserError(
                f"{self.where} holds pickles or text, which are never loaded; save it as numbers"
            )
        if not 0 < rows <= self.left:
            raise UserError(f"{self.where} is shorter than the other arrays say; save it again")
        self.left -= rows
        if not self._by_column:
            return self._read((rows, *self.shape[1:]))
        if self._whole is None:
            self._whole = self._read(self.shape[::-1]).T
        return self._whole[len(self._whole) - self.left - rows :][:rows]

    def rest(self) -> Array:
        return self.take(self.left) if self.left else np.zeros(0, dtype=np.int64)

    def _read(self, shape: tuple[int, ...]) -> Array:
        check_size(self.where, shape)
        raw = self._file.read(math.prod(shape) * self.dtype.itemsize)
        return np.frombuffer(raw, self.dtype).reshape(shape)


def read_npz(path: Path) -> Iterator[Demonstration]:
    """Yield the episodes of an .npz file. Pickled arrays in it are never loaded."""
    with zipfile.ZipFile(path) as archive, contextlib.ExitStack() as files:
        entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
        if len(entries) > _MAX_MEMBERS:
            raise UserError(f"{path} holds more than {_MAX_MEMBERS} arrays; save fewer")
        check_expansion(path, path.stat().st_size, sum(e.file_size for e in archive.infolist()))
        members = {
            entry.filename[:-4].lower(): _Member(
                f"'{entry.filename[:-4]}' in {path}", files.enter_context(archive.open(entry))
            )
            for entry in entries
        }
        skipped = tuple(name for name, one in members.items() if one.dtype.hasobject)
        if {"obs", "acts", "indices"} <= members.keys():
            series = members["obs"], members["acts"], members.get("rews")
            starts = [0, *members["indices"].rest().tolist()]
            final = 1
        elif {"obs", "actions", "episode_starts"} <= members.keys():
            series = members["obs"], members["actions"], members.get("rewards")
            marks = members["episode_starts"].rest().ravel()
            if len(marks) != series[1].left:
                raise UserError(
                    f"{path} has {len(marks)} episode_starts for {series[1].left} actions"
                )
            starts = [0, *(np.flatnonzero(marks[1:]) + 1).tolist()]
            final = 0
        elif {"observation", "action"} <= members.keys():
            series = members["observation"], members["action"], members.get("reward")
            starts = [0]
            final = int(series[0].left == series[1].left + 1)
        else:
            raise UserError(
                f"{path} holds {', '.join(members) or 'no arrays'}, which is no known layout. "
                "Expected obs, actions and episode_starts; obs, acts and indices; "
                "or Observation and Action"
            )
        observations, actions, rewards = series
        # PyTorchRL stores 0 for no skipping.
        skip = max(int(members["frameskip"].rest().item()), 1) if "frameskip" in members else None
        # imitation's `terminal` also marks a time limit, so no layout tells of a termination.
        for number, (start, stop) in enumerate(itertools.pairwise([*starts, actions.left]), 1):
            yield Demonstration(
                name=f"{path}, episode {number}",
                observation={FLAT: observations.take(stop - start + final)},
                action=actions.take(stop - start),
                reward=None if rewards is None else rewards.take(stop - start).ravel(),
                frame_skip=skip,
                skipped=skipped,
            )
        for member in filter(None, series):
            if member.left:
                raise UserError(
                    f"{member.where} is longer than the other arrays say; save it again"
                )
