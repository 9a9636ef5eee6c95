"""Symmetries of a task, declared by entry names and applied as affine maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout

LARGEST_GROUP = 48


@dataclass(frozen=True)
class AffineMap:
    """x -> matrix @ x + offset, along the last axis."""

    matrix: Array
    offset: Array

    def __call__(self, vectors: Array) -> Array:
        """Return the transformed vectors. Both have shape (..., entries)."""
        return vectors @ self.matrix.T + self.offset

    def after(self, first: "AffineMap") -> "AffineMap":
        """Return the map that applies `first`, and then this one."""
        return AffineMap(self.matrix @ first.matrix, self(first.offset))

    def matches(self, other: "AffineMap") -> bool:
        """Return whether the two maps are the same, but for rounding."""
        return np.allclose(self.matrix, other.matrix) and np.allclose(self.offset, other.offset)

    def linear(self) -> "AffineMap":
        """Return the map that acts on differences of vectors."""
        return AffineMap(self.matrix, np.zeros_like(self.offset))

    def restricted(self, kept: Array, layout: Layout, setting: str) -> "AffineMap":
        """Return the map on the entries `kept`, which must not depend on any other."""
        dropped = np.setdiff1d(np.arange(layout.size), kept)
        rows, columns = np.nonzero(self.matrix[np.ix_(kept, dropped)])
        if len(rows):
            one = layout.entries[kept[rows[0]]]
            other = layout.entries[dropped[columns[0]]]
            raise UserError(
                f"{setting} leaves out '{other}' but keeps its symmetric image '{one}'. "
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
        """Return the map that mirrors a vector of this layout."""
        matrix = np.zeros((layout.size, layout.size))
        offset = np.zeros(layout.size)
        for row, entry in enumerate(layout.entries):
            source = _source(entry, self.swap, layout)
            matrix[row, layout.entries.index(source)] = -1.0 if _among(entry, self.negate) else 1.0
            offset[row] = 2.0 * self.about.get(entry, 0.0)
        return AffineMap(matrix, offset)


@dataclass(frozen=True)
class Rotation:
    """A turn about the z axis that carries equal limbs into each other's places.

    vectors: patterns of the entries, without their `.x` or `.y`, that turn with the world.
    cycles: words in entry names. Each limb moves to the place of the next in its cycle.
    """

    angle_rad: float
    vectors: tuple[str, ...] = ()
    cycles: tuple[tuple[str, ...], ...] = ()

    def on(self, layout: Layout) -> AffineMap:
        """Return the map that turns a vector of this layout about z."""
        matrix = np.zeros((layout.size, layout.size))
        cos = np.cos(self.angle_rad)
        sin = np.sin(self.angle_rad)
        for row, entry in enumerate(layout.entries):
            source = _source(entry, self.cycles, layout)
            vector, _, axis = source.rpartition(".")
            if axis in ("x", "y") and _among(vector, self.vectors):
                columns = layout.indices([f"{vector}.x", f"{vector}.y"], "entry of a turned vector")
                matrix[row, columns] = (cos, -sin) if axis == "x" else (sin, cos)
            else:
                matrix[row, layout.entries.index(source)] = 1.0
        return AffineMap(matrix, np.zeros(layout.size))


@dataclass(frozen=True)
class Product:
    """One transform, and then another."""

    first: Transform
    second: Transform

    def on(self, layout: Layout) -> AffineMap:
        """Return the map that applies `first` and then `second` to a vector of this layout."""
        return self.second.on(layout).after(self.first.on(layout))


def group_of(generators: Sequence[Transform], *layouts: Layout) -> tuple[Transform, ...]:
    """Return all products of the generators that differ on these layouts, but the identity."""

    def effect(element: Transform) -> AffineMap:
        return side_by_side([element.on(layout) for layout in layouts])

    known = [effect(Mirror())]
    elements = []
    waiting = list(generators)
    while waiting:
        element = waiting.pop(0)
        image = effect(element)
        if not any(map(image.matches, known)):
            known.append(image)
            elements.append(element)
            waiting += [Product(element, generator) for generator in generators]
        if len(known) > LARGEST_GROUP:
            raise UserError(
                f"these symmetries generate more than {LARGEST_GROUP} elements; "
                "check that each angle divides a whole turn"
            )
    return tuple(elements)


def _among(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _source(entry: str, cycles: Sequence[Sequence[str]], layout: Layout) -> str:
    """Return the entry whose value moves to `entry`."""
    moves = ((word, cycle[i - 1]) for cycle in cycles for i, word in enumerate(cycle))
    source = next((entry.replace(*move) for move in moves if move[0] in entry), entry)
    if source not in layout.entries:
        raise UserError(
            f"the symmetry exchanges '{entry}' with '{source}', which does not exist. "
            "Add it, or set symmetry=false"
        )
    return source
