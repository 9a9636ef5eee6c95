"""A table's rows of data, without the comments, messages and closing lines among them."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.data.formats.table_cells import count_numbers, is_comment, is_word
from residual_rl.data.formats.table_layout import TableLayout

_STARTS_A_NUMBER = frozenset("0123456789")
_MOST_CLOSING_LINES = 100


def data_rows(
    lines: Iterable[str], layout: TableLayout, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row, at the header's width, after the line on which it starts.

    A warning names whatever is left out, apart from blank lines, comments and repeated headers.
    """
    width = len(layout.header)
    starts_with_numbers = layout.starts_with_numbers
    left_out: list[tuple[int, list[str]]] = []
    closing: list[tuple[int, list[str]]] = []  # rows such as "mean,1,2", unless data follows
    for line, row, is_whole in _records(lines, layout, path):
        is_usual = len(row) == width and row[0][:1] in _STARTS_A_NUMBER and row[1]
        if not is_usual:
            row = layout.dialect.tidied(row)
            if not any(map(str.isalnum, "".join(row))) or is_comment(row) or row == layout.header:
                continue
            if _is_message(row, width) or (len(row) < width and not is_whole):
                left_out.append((line, row))
                continue
            if starts_with_numbers and is_word(row[0]) and len(closing) < _MOST_CLOSING_LINES:
                closing.append((line, row))
                continue
            row = _at_width(row, width, line, path)
        if closing:
            yield from ((at, _at_width(cells, width, at, path)) for at, cells in closing)
            closing.clear()
        yield line, row
    if left_out or closing:
        line, row = min(left_out + closing)
        count = len(left_out) + len(closing)
        text = " ".join(layout.dialect.separator.join(row).split())
        more = f", and {count - 1:,} more such lines" if count > 1 else ""
        warn(f"{path.name}: left out line {line}, '{text:.40}', which is no whole row{more}.")


def _records(
    lines: Iterable[str], layout: TableLayout, path: Path
) -> Iterator[tuple[int, list[str], bool]]:
    """Yield the line, the cells, and whether the recorder got to the line's end."""
    last = ""

    def noting_the_last() -> Iterator[str]:
        nonlocal last
        for last in lines:  # noqa: UP028
            yield last

    reader = layout.dialect.reader(noting_the_last())
    line = 1
    try:
        for row in reader:
            end = reader.line_num
            if end > line and _swallows_rows(row, layout):
                raise csv.Error
            if line >= layout.first_line:
                yield line, row, last.endswith("\n")
            line = end + 1
    except csv.Error:
        raise UserError(
            f"{path}, line {line}, opens a quote that takes in later rows; close or remove it"
        ) from None


def _swallows_rows(row: list[str], layout: TableLayout) -> bool:
    """A quoted cell may have line breaks, but lines in it that look like data are lost rows."""
    for cell in row:
        for inner in cell.split("\n")[1:]:
            cells = layout.dialect.tidied(inner.split(layout.dialect.separator))
            is_row = len(cells) >= len(layout.header) and count_numbers(cells) >= 2
            if is_row and not cell.rstrip().endswith(("]", ")")):  # NumPy wraps a long list
                return True
    return False


def _is_message(row: list[str], width: int) -> bool:
    """A message starts with a word, and has no numbers or does not fill the row."""
    if not is_word(row[0]):
        return False
    return not count_numbers(row) or (len(row) != width and count_numbers(row) < 2)


def _at_width(row: list[str], width: int, line: int, path: Path) -> list[str]:
    if any(row[width:]):
        raise UserError(
            f"{path}, line {line}, has {len(row)} cells where others have {width}; correct it"
        )
    return (row + [""] * width)[:width]
