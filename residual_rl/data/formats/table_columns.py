"""A table's column, gathered a block of rows at a time so that its text need not be kept."""

import contextlib
from collections.abc import Sequence

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.data.formats.table_cells import is_missing, is_number, items_of, tidied


class Column:
    """Cells that are numbers, words, or neither.

    Attributes:
        words: each different word, with its number in order of appearance.
        first_word: the line and the text of the first.
        marks: the decimal marks that its numbers have.
    """

    def __init__(self) -> None:
        self.words: dict[str, int] = {}
        self.first_word: tuple[int, str] | None = None
        self.marks: set[str] = set()
        self._numbers: list[Array] = []
        self._codes: dict[int, Array] = {}  # for the blocks that have words; -1 where there is none

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Take the next rows' cells. `lines` are where those rows start in the file."""
        joined = "\0".join(cells)
        plain = joined.replace(",", ".").split("\0") if "," in joined else cells
        with contextlib.suppress(ValueError):
            filled = plain if all(plain) else [cell or "nan" for cell in plain]
            self._numbers.append(np.fromiter(map(float, filled), float, len(filled)))
            self.marks.update(mark for mark in ".," if mark in joined)
            return
        numbers = np.full(len(cells), np.nan)
        codes = np.full(len(cells), -1, dtype=np.int32)
        for row, cell in enumerate(map(tidied, cells)):
            if cell in self.words:
                codes[row] = self.words[cell]
            elif is_number(cell):
                numbers[row] = float(cell.replace(",", "."))
                self.marks.update(mark for mark in ".," if mark in cell)
            elif not is_missing(cell):
                codes[row] = self.words[cell] = len(self.words)
                self.first_word = self.first_word or (lines[row], cell)
        self._codes[len(self._numbers)] = codes
        self._numbers.append(numbers)

    def finish(self) -> tuple[Array, Array | None]:
        """Return each row's number or NaN, and, if there are words, each row's word or -1."""
        blocks = self._numbers
        self._numbers = []
        numbers = np.concatenate(blocks)
        numbers[np.isinf(numbers)] = np.nan
        if not self.words:
            return numbers, None
        codes = [self._codes.get(at, np.full(len(block), -1)) for at, block in enumerate(blocks)]
        return numbers, np.concatenate(codes)


class ListColumn:
    """Cells that each hold a list of one length, as a `Column` for each item.

    Attributes:
        misfit: the line and the text of the first cell that is neither such a list nor empty.
    """

    def __init__(self, length: int) -> None:
        self.items = [Column() for _ in range(length)]
        self.misfit: tuple[int, str] | None = None

    def add(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Take the next rows' cells. `lines` are where those rows start in the file."""
        rows = items_of(list(cells))
        for row, items in enumerate(rows):
            if len(items) != len(self.items):
                if items and not is_missing(tidied(cells[row])):
                    self.misfit = self.misfit or (lines[row], cells[row])
                rows[row] = [""] * len(self.items)
        for column, own in zip(self.items, zip(*rows, strict=True), strict=True):
            column.add(own, lines)
