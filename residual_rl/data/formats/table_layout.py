"""How a table is laid out, as its first lines show: its separator, header and row of units."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.core.errors import UserError
from residual_rl.data.formats.table_cells import count_numbers, is_comment, is_word, tidied
from residual_rl.data.units import is_unit

_SEPARATORS = ("\t", ";", ",", "|", " ")


@dataclass(frozen=True)
class Dialect:
    """bare_lists: whether lists such as [1, 2] stand without quotes around them."""

    separator: str
    bare_lists: bool = False

    def reader(self, lines: Iterable[str]) -> Any:
        """Return a `csv.reader` of the lines."""
        if self.separator == " ":
            lines = (" ".join(line.split()) + "\n" for line in lines)
        if self.bare_lists:
            bare = re.compile(rf"(^|{re.escape(self.separator)}) *(\[[^\[\]\"]*\])")
            lines = (bare.sub(r'\1"\2"', line) for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def tidied(self, row: list[str]) -> list[str]:
        """Return a row's cells, tidied. A space does not part a name from its unit or a #."""
        cells = [tidied(cell) for cell in row]
        if self.separator != " ":
            return cells
        joined: list[str] = []
        for cell in cells:
            if joined in (["#"], ["%"]):
                joined[0] = "#" + cell
            elif joined and re.fullmatch(r"[\[(][^\d\s.-][^\])]*[\])]", cell):
                joined[-1] += " " + cell
            else:
                joined.append(cell)
        return joined


@dataclass(frozen=True)
class TableLayout:
    """header, units: a cell for each column, which is empty where the file has none.

    first_line: that of the first row of data, counted from 1.
    sample: the first rows of data, tidied.
    """

    dialect: Dialect
    header: list[str]
    units: list[str]
    first_line: int
    sample: list[list[str]]

    @property
    def starts_with_numbers(self) -> bool:
        """Whether its first column is one of numbers, as a time is."""
        firsts = [row[0] for row in self.sample]
        return 2 * sum(bool(cell) and not is_word(cell) for cell in firsts) > len(firsts)


def find_layout(lines: list[str], path: Path) -> TableLayout:
    """Return the layout under which the largest share of the lines' cells are numbers.

    General sniffers do not know that the cells are numbers. On generated logs, DuckDB's chose the
    wrong separator for 24 of 144 and CleverCSV's for 16 of 468, mostly with spaces or decimal
    commas. This rule chose right for all, and neither library reads a row of units.
    """
    has_brackets = any("[" in line for line in lines)
    dialects = [
        Dialect(separator, bare_lists)
        for separator in _SEPARATORS
        for bare_lists in (False, True)[: 1 + has_brackets]
    ]
    dialect = max(dialects, key=lambda one: _score(_data_rows(dict(_rows(lines, one)))))
    rows = dict(_rows(lines, dialect))
    data = _data_rows(rows)
    if not data:
        raise UserError(f"{path} holds no rows of two or more numbers; check the path")

    width = Counter(map(len, data.values())).most_common(1)[0][0]
    data = {line: row for line, row in data.items() if len(row) == width}
    usual = statistics.median_high(map(count_numbers, data.values()))
    # A header may have a few numbers among its names, but far fewer than a row of data.
    first_line = next(
        line
        for line, row in data.items()
        if 2 * count_numbers(row) >= min(usual, sum(map(bool, row)))
    )
    above = [[row[0].lstrip("#%/ "), *row[1:]] for line, row in rows.items() if line < first_line]
    header, units = _header(above, width, path)
    sample = [row for line, row in data.items() if line >= first_line]
    return TableLayout(dialect, header, units, first_line, sample)


def _rows(lines: list[str], dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not blank, after the line on which it starts."""
    reader = dialect.reader(lines)
    line = 1
    try:
        for row in reader:
            if re.search(r"\w", "".join(row)):
                yield line, dialect.tidied(row)
            line = reader.line_num + 1
    except csv.Error:  # a quote that never closes, perhaps only under this separator
        return


def _data_rows(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    return {
        line: row for line, row in rows.items() if not is_comment(row) and count_numbers(row) >= 2
    }


def _score(data: dict[int, list[str]]) -> float:
    if not data:
        return 0.0
    alike = Counter(map(len, data.values())).most_common(1)[0][1]
    cells = sum(sum(map(bool, row)) for row in data.values())
    return alike * sum(map(count_numbers, data.values())) / cells


def _header(above: list[list[str]], width: int, path: Path) -> tuple[list[str], list[str]]:
    blank = [""] * width
    units = [""] * width
    above = [row[:width] if not any(row[width:]) else row for row in above]
    if len(above) > 1:
        bare = [cell.strip("[]()") for cell in above[-1]]
        if len(bare) == width and all(is_unit(cell) or cell in ("", "-") for cell in bare):
            units = [cell.strip("-") for cell in bare]
            above = above[:-1]
    if not above or sum(map(bool, above[-1])) < 2:
        return blank, units
    if len(above[-1]) not in (width, width - 1):  # the rows may end with a separator
        raise UserError(
            f"{path} has {len(above[-1])} names above {width} columns. If commas are both "
            "separators and decimal marks, save it with semicolons; if that is a title, remove it"
        )
    return [*above[-1], ""][:width], units
