"""What a file holds before it is matched to a task: named series, each with its own times."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from residual_rl.core.arrays import Array

MAX_VALUES = 50_000_000


class ListItem(NamedTuple):
    """An item's `place` in the lists of one `length` that fill the column with the names `of`."""

    of: tuple[str, ...]
    place: int
    length: int


@dataclass(frozen=True)
class Channel:
    """names: its own, then the task entries that it would usually stand for.

    unit: empty where the file does not say, and None where the task's own would be a poor guess.
    times: in seconds; None for a table's column, whose time is another column.
    labels: for a column of text, what each of its whole numbers stands for.
    flaw: why it cannot be used, which matters only if it is.
    item: its place, if it is one item of a column of lists.
    """

    names: tuple[str, ...]
    values: Array
    unit: str | None = ""
    times: Array | None = None
    labels: tuple[str, ...] = ()
    flaw: str = ""
    item: ListItem | None = None


def plain(name: str) -> str:
    """Return a name without regard to letter case, spaces or punctuation."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))
