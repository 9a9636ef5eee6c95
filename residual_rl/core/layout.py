"""Names, sizes and units of a vector's entries."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name

XYZ = ("x", "y", "z")
ROLL_PITCH_YAW = ("roll", "pitch", "yaw")


@dataclass(frozen=True)
class Field:
    """A named group of entries. With no components it is a single number."""

    name: str
    components: tuple[str, ...] = ()
    unit: str = ""

    @property
    def entries(self) -> list[str]:
        """The name of each number, as in "grip_position.x"."""
        return [f"{self.name}.{component}" for component in self.components] or [self.name]


class Layout:
    """An ordered list of fields. `vector[:, layout["grip_position"]]` reads one of them."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = tuple(fields)
        self.entries: list[str] = []
        self._slices: dict[str, slice] = {}
        for field in self.fields:
            if field.name in self._slices:
                raise ValueError(f"two fields are named '{field.name}'")
            start = len(self.entries)
            self.entries += field.entries
            self._slices[field.name] = slice(start, len(self.entries))
        self.size = len(self.entries)
        self.units = {entry: field.unit for field in self.fields for entry in field.entries}

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def __contains__(self, name: str) -> bool:
        return name in self._slices

    @property
    def names(self) -> list[str]:
        """The fields' names, in order."""
        return list(self._slices)

    def indices(self, names: Iterable[str], kind: str = "entry") -> Array:
        """Return the positions of whole fields (`grip_position`) or entries (`grip_position.z`)."""
        found: list[int] = []
        for name in names:
            if name in self._slices:
                found += range(self.size)[self._slices[name]]
            elif name in self.entries:
                found.append(self.entries.index(name))
            else:
                field = name.partition(".")[0]
                valid = self.entries[self[field]] if field in self else self.names
                raise unknown_name(kind, name, valid)
        return np.array(list(dict.fromkeys(found)), dtype=np.intp)

    def pack(self, count: int, **values: Array | float) -> Array:
        """Return `count` vectors holding the given fields, and zero elsewhere."""
        vectors = np.zeros((count, self.size))
        for name, value in values.items():
            vectors[:, self[name]] = value[:, None] if getattr(value, "ndim", 0) == 1 else value  # type: ignore[index]
        return vectors
