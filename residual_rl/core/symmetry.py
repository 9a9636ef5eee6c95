"""Symmetries of a task, declared by entry names and applied as affine maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout


@dataclass(frozen=True)
class AffineMap:
    """x -> matrix @ x + offset, along the last axis."""

    matrix: Array
    offset: Array

    def __call__(self, vectors: Array) -> Array:
        return vectors @ self.matrix.T + self.offset

    def linear(self) -> "AffineMap":
        """Return the map that acts on differences of vectors."""
        return AffineMap(self.matrix, np.zeros_like(self.offset))

    def restricted(self, kept: Array, layout: Layout, setting: str) -> "AffineMap":
        """Return the map on the entries `kept`, which must not depend on any other."""
        dropped = np.setdiff1d(np.arange(layout.size), kept)
        rows, columns = np.nonzero(self.matrix[np.ix_(kept, dropped)])
        if len(rows):
            one, other = layout.entries[kept[rows[0]]], layout.entries[dropped[columns[0]]]
            raise UserError(
                f"{setting} leaves out '{other}' but keeps its mirror image '{one}'. "
                "Treat both alike, or set symmetry=false"
            )
        return AffineMap(self.matrix[np.ix_(kept, kept)], self.offset[kept])


def side_by_side(maps: Sequence[AffineMap]) -> AffineMap:
    """Return the map on the concatenation of the vectors that `maps` act on."""
    offset = np.concatenate([part.offset for part in maps])
    matrix = np.zeros((len(offset), len(offset)))
    start = 0
    for part in maps:
        end = start + len(part.offset)
        matrix[start:end, start:end] = part.matrix
        start = end
    return AffineMap(matrix, offset)


class Transform(Protocol):
    """One element of a task's symmetry group, other than the identity."""

    def on(self, layout: Layout) -> AffineMap:
        """Return what the element does to vectors of this layout."""


@dataclass(frozen=True)
class Mirror:
    """A reflection. One declaration serves observations, actions and parameters alike.

    negate: patterns of the entries that change sign, such as `*.y`.
    swap: pairs of words that trade places in entry names, such as `("left", "right")`.
    about: for negated entries, the value that stays put where it is not zero.
    """

    negate: tuple[str, ...] = ()
    swap: tuple[tuple[str, str], ...] = ()
    about: Mapping[str, float] = field(default_factory=dict)

    def on(self, layout: Layout) -> AffineMap:
        matrix = np.zeros((layout.size, layout.size))
        offset = np.zeros(layout.size)
        for row, entry in enumerate(layout.entries):
            source = self._partner(entry)
            if source not in layout.entries:
                raise UserError(
                    f"the mirror swaps '{entry}' with '{source}', which does not exist. "
                    "Add it, or set symmetry=false"
                )
            negated = any(fnmatchcase(entry, pattern) for pattern in self.negate)
            matrix[row, layout.entries.index(source)] = -1.0 if negated else 1.0
            offset[row] = 2.0 * self.about.get(entry, 0.0)
        return AffineMap(matrix, offset)

    def _partner(self, entry: str) -> str:
        for one, other in self.swap:
            if one in entry:
                return entry.replace(one, other)
            if other in entry:
                return entry.replace(other, one)
        return entry
