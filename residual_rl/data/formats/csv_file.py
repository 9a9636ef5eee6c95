"""A table of numbers as people save it: any separator, decimal commas, a title, or no header."""

import csv
import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.channels import Channel
from residual_rl.data.formats.timestamps import CLOCK, DAY, as_seconds, with_whole_times
from residual_rl.data.units import is_unit
from residual_rl.storage.files import read_text

MAX_TABLE_BYTES = 200_000_000
MAX_LINE_LENGTH = 100_000
_SEPARATORS = ("\t", ";", ",", "|", " ")
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_NO_VALUE = ("", "nan", "na", "n/a", "null", "none", "-", "inf", "-inf")
_BRACKETED = re.compile(r"(.*?)\s*[\[(]([^\[(]*)[\])]")


def read_csv(path: Path) -> list[Channel]:
    """Columns are named by the header, and by their numbers from 1."""
    text = read_text(path, MAX_TABLE_BYTES).replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"#(DIV/0!|N/A|VALUE!|REF!|NUM!)", "nan", text)  # a spreadsheet's, and no comment
    lines = {
        number: line.replace("\N{NO-BREAK SPACE}", " ")
        for number, line in enumerate(text.split("\n"), start=1)
        if re.search(r"\w", line)
    }
    if "\0" in text or any(len(line) > MAX_LINE_LENGTH for line in lines.values()):
        raise UserError(
            f"{path} is not text, or has a line of over {MAX_LINE_LENGTH:,} characters; "
            "save it as CSV"
        )
    separator, width = _layout(list(lines.values())[-200:], path)
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    first = next(n for n, row in rows.items() if len(row) == width and _is_data(row))
    above = [[row[0].lstrip("#%/ "), *row[1:]] for n, row in rows.items() if n < first]
    header, units = _header(above, width, path)
    body = {
        number: row
        for number, row in rows.items()
        if number >= first and row != header and not row[0].startswith("#")
    }
    if not text.endswith("\n") and len(body[max(body)]) < width:
        del body[max(body)]  # the recorder was stopped in this line
    for number, row in body.items():
        if len(row) > width and any(row[width:]):
            raise UserError(
                f"{path}, line {number}, has {len(row)} cells where others have {width}; correct it"
            )
        body[number] = (row + [""] * width)[:width]
    _check_decimal_marks(body, path)
    columns = [list(cells) for cells in zip(*body.values(), strict=True)]
    for index, (days, clocks) in enumerate(itertools.pairwise(columns), start=1):
        if re.fullmatch(DAY, days[0]) and re.match(CLOCK, clocks[0]):  # as a date and a time
            columns[index] = [" ".join(both).strip() for both in zip(days, clocks, strict=True)]
            if header[-1] == "" and any(columns[-1]) and any(header):  # a space split one column
                header = [*header[: index - 1], "", *header[index - 1 : -1]]
    if not header[-1] and any(columns[-1]) and all(header[:-1]):
        raise UserError(
            f"{path} has {width - 1} names above {width} columns, so they may be out of line; "
            "give each column a name"
        )
    return with_whole_times(
        [
            _channel(index, header[index], units[index], _values(cells, list(body), path))
            for index, cells in enumerate(columns)
        ]
    )


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":  # a unit in brackets belongs to the name before it
        line = re.sub(r"\A\s*[#%]\s+", "#", line)
        found = re.findall(r'"[^"]*"|\S+(?: [\[(][^\])]*[\])])?', line)
        return [cell.strip('"') for cell in found]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _numbers_in(row: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row)


def _is_data(row: list[str]) -> bool:
    return _numbers_in(row) >= max(2, sum(map(bool, row)) / 2) and not row[0].startswith("#")


def _layout(sample: list[str], path: Path) -> tuple[str, int]:
    """Return the separator under which the largest share of cells are numbers, and the width.

    General sniffers do not know that the cells are numbers. On generated logs, DuckDB's chose the
    wrong separator for 24 of 144 and CleverCSV's for 16 of 468, mostly with spaces or decimal
    commas. This rule chose right for all, and neither library reads a row of units.
    """
    scored: list[tuple[float, int, str, int]] = []
    for separator in _SEPARATORS:
        rows = [row for line in sample if _is_data(row := _cells(line, separator))]
        if rows:
            width, count = Counter(map(len, rows)).most_common(1)[0]
            share = sum(map(_numbers_in, rows)) / sum(sum(map(bool, row)) for row in rows)
            scored.append((share * count, -len(scored), separator, width))
    if not scored:
        raise UserError(f"{path} holds no rows of two or more numbers; check the path")
    return max(scored)[2:]


def _header(above: list[list[str]], width: int, path: Path) -> tuple[list[str], list[str]]:
    blank, units = [""] * width, [""] * width
    above = [row[:width] if not any(row[width:]) else row for row in above]
    if len(above) > 1:
        bare = [cell.strip("[]()") for cell in above[-1]]
        if len(bare) == width and all(is_unit(cell) or cell in ("", "-") for cell in bare):
            units, above = [cell.strip("-") for cell in bare], above[:-1]
    if not above or sum(map(bool, above[-1])) < 2:
        return blank, units
    if len(above[-1]) not in (width, width - 1):  # the rows may end with a separator
        raise UserError(
            f"{path} has {len(above[-1])} names above {width} columns. If commas are both "
            "separators and decimal marks, save it with semicolons; if that is a title, remove it"
        )
    return [*above[-1], ""][:width], units


def _check_decimal_marks(body: dict[int, list[str]], path: Path) -> None:
    numbers = "".join(cell for row in body.values() for cell in row if _NUMBER.fullmatch(cell))
    if "," in numbers and "." in numbers:
        raise UserError(
            f"{path} has both points and commas in its numbers, so one may mark thousands; "
            "save it with one decimal mark and no other"
        )


def _values(cells: list[str], lines: list[int], path: Path) -> Array:
    """Labels become whole numbers, in order of appearance, and dates become seconds."""
    words = [
        (line, cell)
        for line, cell in zip(lines, cells, strict=True)
        if not _NUMBER.fullmatch(cell) and cell.lower() not in _NO_VALUE
    ]
    if not words:
        return np.array(
            [np.nan if c.lower() in _NO_VALUE else float(c.replace(",", ".")) for c in cells]
        )
    if len(words) < len(cells) / 2:
        line, cell = words[0]
        raise UserError(f"{path}, line {line}, has '{cell:.40}' among numbers; correct or empty it")
    if (seconds := as_seconds(["" if c.lower() in _NO_VALUE else c for c in cells])) is not None:
        return seconds
    labels = {label: number for number, label in enumerate(dict.fromkeys(cells))}
    return np.array([labels[cell] for cell in cells])


def _channel(index: int, title: str, unit: str, values: Array) -> Channel:
    names = [title, str(index + 1)] if title else [str(index + 1)]
    stem, _, suffix = title.rpartition("_")
    if match := _BRACKETED.fullmatch(title):
        if not match[2].strip().isdigit():  # as in q[0]
            names, unit = [match[1], *names], match[2].strip(" -")
    elif stem and is_unit(suffix):
        names, unit = [*names, stem], suffix
    return Channel(tuple(names), values, unit)
