"""A table as people save it: any separator, decimal commas, a title, lists in cells, or no header.

Python's `csv` parses it, a block of rows at a time. A fault in a column is kept with that column,
and is raised only if the column is used.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.channels import MAX_VALUES, Channel, ListItem
from residual_rl.data.formats.table_cells import list_length
from residual_rl.data.formats.table_columns import Column, ListColumn
from residual_rl.data.formats.table_layout import TableLayout, find_layout
from residual_rl.data.formats.table_rows import data_rows
from residual_rl.data.formats.timestamps import CLOCK, DAY, as_seconds, with_whole_times
from residual_rl.data.units import is_unit
from residual_rl.storage.files import open_text

MAX_TABLE_BYTES = 400_000_000
MAX_LINE_LENGTH = 100_000
MAX_WORDS = 3_000_000  # different cells of text
_SAMPLED_LINES = 1000
_SAMPLED_CHARACTERS = 1_000_000
_BLOCK_CELLS = 10_000
_BRACKETED = re.compile(r"(.*?)\s*[\[(]([^\[(]*)[\])]")


def read_csv(path: Path) -> list[Channel]:
    """Return a table's columns, named by the header and by their numbers from 1."""
    with open_text(path, MAX_TABLE_BYTES) as file:
        layout = find_layout(_sample(file, path), path)
        columns = [_column_like(cells) for cells in zip(*layout.sample, strict=True)]
        file.seek(0)
        _check_size(file, len(_single(columns)), path)
        file.seek(0)
        _fill(columns, data_rows(_lines(file, path), layout, path), path)

    header = _header(layout, path)
    doubtful = _with_doubtful_marks(columns)
    channels: list[Channel] = []
    day_cells = None
    for index, column in enumerate(columns):
        names, unit = _names_and_unit(index, header[index], layout.units[index])
        if isinstance(column, ListColumn):
            channels += _items(column, Channel(names, np.zeros(0), unit))
            continue
        numbers, codes = column.finish()
        channel = Channel(names, numbers, unit)
        if codes is not None:
            cells = np.array([*column.words, ""], dtype=object)[codes]
            if _is_clock_after_day(layout, index) and day_cells is not None:
                cells = np.array(
                    [" ".join(both).strip() for both in zip(day_cells, cells, strict=True)]
                )
            day_cells = cells
            channel = _with_words(channel, column, codes, cells.tolist())
        if column in doubtful and not (channel.flaw or channel.labels):
            flaw = (
                "the file has both points and commas in its numbers, so one may mark thousands; "
                "save it with one decimal mark and no other"
            )
            channel = replace(channel, flaw=flaw)
        channels.append(channel)
    return with_whole_times(channels)


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    for line in iter(functools.partial(file.readline, MAX_LINE_LENGTH + 1), ""):
        if len(line) > MAX_LINE_LENGTH or "\0" in line:
            raise UserError(
                f"{path} is not text, or has a line of over {MAX_LINE_LENGTH:,} characters; "
                "save it as CSV"
            )
        yield line


def _sample(file: TextIO, path: Path) -> list[str]:
    lines: list[str] = []
    characters = 0
    for line in itertools.islice(_lines(file, path), _SAMPLED_LINES):
        lines.append(line)
        characters += len(line)
        if characters > _SAMPLED_CHARACTERS:
            break
    return lines


def _check_size(file: TextIO, width: int, path: Path) -> None:
    """Counting lines takes a small share of the time that reading their cells does."""
    lines = 0
    for text in iter(functools.partial(file.read, _SAMPLED_CHARACTERS), ""):
        lines += text.count("\n")
        if lines * width > MAX_VALUES:
            raise UserError(f"{path} passes the limit of {MAX_VALUES:,} values; split it")


def _column_like(sample: Sequence[str]) -> Column | ListColumn:
    lengths = Counter(list_length(cell) for cell in sample if cell.endswith(("]", ")")))
    del lengths[0]
    return ListColumn(lengths.most_common(1)[0][0]) if lengths else Column()


def _single(columns: Sequence[Column | ListColumn]) -> list[Column]:
    nested = (one.items if isinstance(one, ListColumn) else [one] for one in columns)
    return list(itertools.chain.from_iterable(nested))


def _fill(
    columns: Sequence[Column | ListColumn], rows: Iterator[tuple[int, list[str]]], path: Path
) -> None:
    singles = _single(columns)
    block_rows = max(_BLOCK_CELLS // len(singles), 100)
    is_empty = True
    for block in iter(lambda: list(itertools.islice(rows, block_rows)), []):
        is_empty = False
        lines, cells = zip(*block, strict=True)
        for column, own in zip(columns, zip(*cells, strict=True), strict=True):
            column.add(own, lines)
        if sum(len(column.words) for column in singles) > MAX_WORDS:
            raise UserError(
                f"{path} passes the limit of {MAX_WORDS:,} different cells of text; split it"
            )
    if is_empty:
        raise UserError(f"{path} holds no rows of two or more numbers; check the path")


def _is_clock_after_day(layout: TableLayout, index: int) -> bool:
    row = layout.sample[0]
    return bool(index and re.fullmatch(DAY, row[index - 1]) and re.match(CLOCK, row[index]))


def _header(layout: TableLayout, path: Path) -> list[str]:
    header = layout.header
    if header[-1] or not any(header) or not any(row[-1] for row in layout.sample):
        return header
    for index in range(len(header)):
        if _is_clock_after_day(layout, index):  # a space split one column
            return [*header[: index - 1], "", *header[index - 1 : -1]]
    if all(header[:-1]):
        raise UserError(
            f"{path} has {len(header) - 1} names above {len(header)} columns, so they may be out "
            "of line; give each column a name"
        )
    return header


def _with_doubtful_marks(columns: Sequence[Column | ListColumn]) -> list[Column]:
    """Return the columns whose numbers have a decimal mark that is not the file's usual one."""
    singles = [column for column in columns if isinstance(column, Column)]
    uses = Counter(mark for column in singles for mark in column.marks)
    rare = {mark for mark, other in (".,", ",.") if uses[mark] <= uses[other]}
    return [column for column in singles if column.marks & rare]


def _with_words(channel: Channel, column: Column, codes: Array, cells: list[str]) -> Channel:
    """Dates become seconds. Labels become whole numbers, in order of appearance."""
    has_word = codes >= 0
    has_number = np.isfinite(channel.values)
    if has_word.mean() < 0.5:
        return _flawed(channel, column)
    if not has_number.any():
        seconds = as_seconds(cells)
        if seconds is not None:
            return replace(channel, values=seconds)
    others, places = np.unique(channel.values[~has_word], return_inverse=True)
    labels = codes.astype(np.int64)
    labels[~has_word] = len(column.words) + places
    spelled = ("" if np.isnan(number) else f"{number:g}" for number in others)
    return replace(channel, values=labels, labels=(*column.words, *spelled))


def _flawed(channel: Channel, column: Column) -> Channel:
    if column.first_word is None:
        return channel
    line, word = column.first_word
    word = " ".join(word.split())
    return replace(
        channel, flaw=f"line {line}, has '{word:.40}' among numbers; correct or empty it"
    )


def _items(column: ListColumn, whole: Channel) -> Iterator[Channel]:
    """A list's items are named as `q.0`. A list of one also goes by its column's own names."""
    length = len(column.items)
    for place, item in enumerate(column.items):
        names = tuple(f"{name}.{place}" for name in whole.names) + whole.names * (length == 1)
        channel = Channel(names, item.finish()[0], whole.unit)
        channel = replace(_flawed(channel, item), item=ListItem(whole.names, place, length))
        if column.misfit is not None:
            line, cell = column.misfit
            text = " ".join(cell.split())
            flaw = f"line {line}, has '{text:.40}' among lists of {length}; correct or empty it"
            channel = replace(channel, flaw=flaw)
        yield channel


def _names_and_unit(index: int, title: str, unit: str) -> tuple[tuple[str, ...], str]:
    names = (title, str(index + 1)) if title else (str(index + 1),)
    stem, _, suffix = title.rpartition("_")
    bracketed = _BRACKETED.fullmatch(title)
    if bracketed and not bracketed[2].strip().isdigit():  # q[0] is no unit
        return (bracketed[1], *names), bracketed[2].strip(" -")
    if not bracketed and stem and is_unit(suffix):
        return (*names, stem), suffix
    return names, unit
