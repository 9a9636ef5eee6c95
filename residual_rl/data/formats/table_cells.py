"""What one cell of a table holds: a number, no value, a list, or text."""

import re

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
# As Python, C, MSVC, R and spreadsheets write it.
_NO_VALUE = re.compile(
    r"|-|na|n/a|<na>|null|none|[-+]?(?:nan(?:\(\w*\))?|inf|infinity|1\.#(?:ind|inf|qnan)0*)"
    r"|#(?:div/0!|n/a|value!|ref!|num!)",
    re.IGNORECASE,
)
_LIST = re.compile(r"(?:[\w.]+\((?:'\w', *)?)?[\[(].*[\])]", re.DOTALL)
# What Python prints around a list's numbers, as in array([1.], dtype=float32) or np.float64(1.).
_WRAPPING = re.compile(r"\b(?:dtype|device|grad_fn)=[^)\0]*|\b[a-z][\w.]*\((?:'\w',)?")
_PUNCTUATION = str.maketrans("[](),;", " " * 6)


def tidied(cell: str) -> str:
    """Return a cell without the space around it, and with a plain minus sign."""
    return cell.strip().replace("\N{MINUS SIGN}", "-")


def is_number(cell: str) -> bool:
    """Return whether a tidied cell is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether a tidied cell is empty, or says that it has no finite value."""
    return _NO_VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Return whether a tidied cell is neither a number nor missing."""
    return not (is_number(cell) or is_missing(cell))


def items_of(cells: list[str]) -> list[list[str]]:
    """Return the items of each cell, taken as a list."""
    joined = "\0".join(cells)  # one pass over many cells is far quicker than one over each
    if "(" in joined:
        joined = _WRAPPING.sub(" ", joined)
    return [cell.split() for cell in joined.translate(_PUNCTUATION).split("\0")]


def list_length(cell: str) -> int:
    """Return how many items a tidied cell has if it is a list of numbers, and otherwise 0."""
    if not _LIST.fullmatch(cell) or re.fullmatch(r"\([^, ]*\)", cell):  # (5) may stand for -5
        return 0
    (items,) = items_of([cell])
    return 0 if any(is_word(tidied(item)) for item in items) else len(items)


def count_numbers(row: list[str]) -> int:
    """Return how many of a row's tidied cells are numbers, or lists of them."""
    return sum(is_number(cell) or list_length(cell) > 0 for cell in row)


def is_comment(row: list[str]) -> bool:
    """Return whether a row of tidied cells starts with a # that is not a spreadsheet's error."""
    return row[0].startswith("#") and not is_missing(row[0])
