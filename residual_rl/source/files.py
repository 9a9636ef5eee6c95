"""One file of Python source, parsed, and the numbers that are written in it."""

import ast
import functools
import io
import linecache
import re
import tokenize
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
CONSTRUCTORS = ("__init__", "__post_init__")
LAMBDA = "<lambda>"  # the name that Python gives each
MOST_BYTES = 1_000_000
_FIXED = re.compile(r"(?<!\w-)\bfixed\b(?!-\w)", re.IGNORECASE)  # but not "body-fixed"


class NoSource(Exception):
    """Says why some code cannot be read, in words that can follow "as"."""


class SourceFile:
    """A file, or a notebook's cell. In its `tree`, a number and its sign are one constant.

    Args:
        name: the file's name, as its code objects have it.
        live: the variables of the module that was made from it.

    Attributes:
        is_on_disk: false for a cell, which no patch can change.
    """

    def __init__(self, name: str, live: Mapping[str, Any]) -> None:
        self.path = Path(name)
        self.live = dict(live)
        self.is_on_disk = self.path.is_file()
        self.encoding = "utf-8"
        try:
            self.text = self._read() if self.is_on_disk else "".join(linecache.getlines(name))
            self.tree = _SignsJoined().visit(ast.parse(self.text, name))
        except UnicodeDecodeError:
            raise NoSource(f"{self.path.name} is not in UTF-8 (save it so)") from None
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            raise NoSource(f"{self.path.name} cannot be read ({type(error).__name__})") from None
        if not (self.text or self.is_on_disk):
            raise NoSource("Python has no source for the controller")
        self.parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def _read(self) -> str:
        if self.path.stat().st_size > MOST_BYTES:
            raise NoSource(f"{self.path.name} has over {MOST_BYTES:,} bytes")
        raw = self.path.read_bytes()
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(raw).readline)
        return raw.decode(self.encoding)

    @functools.cached_property
    def lines(self) -> list[str]:
        """Its lines with their own endings. Unlike `splitlines`, a form feed ends none."""
        return io.StringIO(self.text, newline="").readlines()

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around one, from the innermost."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def enclosing(self, node: ast.AST, kinds: Any) -> Any:
        """Return the innermost node of these kinds around one, or None."""
        return next((one for one in self.ancestors(node) if isinstance(one, kinds)), None)

    def is_marked_fixed(self, node: ast.expr) -> bool:
        """Whether a comment says so on its line, or where its statement begins or ends."""
        statement = self.enclosing(node, ast.stmt)
        lines = {node.lineno}
        if not hasattr(statement, "body"):
            lines |= {statement.lineno, statement.end_lineno}
        return not lines.isdisjoint(self._fixed_lines)

    @functools.cached_property
    def _fixed_lines(self) -> set[int]:
        tokens = tokenize.generate_tokens(io.StringIO(self.text, newline=None).readline)
        comments = (token for token in tokens if token.type == tokenize.COMMENT)
        return {comment.start[0] for comment in comments if _FIXED.search(comment.string)}

    def edited(self, texts: Mapping[Any, str]) -> list[str]:
        """Return its lines with a text in place of each of some nodes. The rest is untouched."""
        lines = [line.encode() for line in self.lines]  # the parser counts columns in UTF-8
        for node in sorted(texts, key=lambda one: (one.lineno, one.col_offset), reverse=True):
            first = node.lineno - 1
            last = node.end_lineno - 1
            before = lines[first][: node.col_offset]
            after = lines[last][node.end_col_offset :]
            emptied = [b""] * (last - first)  # so that later lines keep their numbers
            lines[first : last + 1] = [before + texts[node].encode() + after, *emptied]
        return [line.decode() for line in lines]


@dataclass(frozen=True)
class Literal:
    """Where a parameter is written: a number, or the expression that is an argument's default."""

    file: SourceFile
    node: ast.expr

    @property
    def where(self) -> str:
        """Its file and line, for a message."""
        return f"{self.file.path.name}:{self.node.lineno}"

    @property
    def is_marked_fixed(self) -> bool:
        """Whether a comment protects it."""
        return self.file.is_marked_fixed(self.node)

    def is_within(self, statements: Collection[tuple[str, int]]) -> bool:
        """Whether it lies in one of some statements, each given by its file and first line."""
        path = str(self.file.path.resolve())
        around = (one for one in self.file.ancestors(self.node) if isinstance(one, ast.stmt))
        return any((path, one.lineno) in statements for one in around)

    def typed(self, value: float) -> float:
        """Return a new value as it is written and run. A whole number stays one if it can."""
        was_whole = type(getattr(self.node, "value", None)) is int
        return int(value) if was_whole and float(value).is_integer() else value

    def spelled(self, value: float) -> str:
        """Return the text of a new value."""
        is_under_a_power = isinstance(getattr(self.file.parents[self.node], "op", None), ast.Pow)
        text = repr(self.typed(value))
        return f"({text})" if value < 0 and is_under_a_power else text


def is_number(node: ast.AST | None) -> bool:
    """Whether a node is a real number that is written out. True and False are none."""
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def last_name(node: ast.AST | None) -> str:
    """Return a variable's name, as `gain` of `gain`, of `self.gain` and of `gains["gain"]`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", None), str):
        return node.slice.value  # type: ignore[attr-defined]
    return node.id if isinstance(node, ast.Name) else ""


def is_read(node: ast.AST) -> bool:
    """Whether a node reads a variable, an attribute or an entry, and does not assign it."""
    return isinstance(getattr(node, "ctx", None), ast.Load)


def defined_name(node: ast.AST) -> str | None:
    """Return the `__name__` of the function or class that a node defines."""
    if isinstance(node, ast.Lambda):
        return LAMBDA
    return node.name if isinstance(node, DEFINITIONS) else None


def key_of(table: ast.Dict, value: Any) -> str:
    """Return the key of one of a dictionary's values, if that key is text."""
    if value not in table.values:
        return ""
    key = getattr(table.keys[table.values.index(value)], "value", None)
    return key if isinstance(key, str) else ""


def root_name(node: ast.AST) -> str:
    """Return the variable that an expression is a part of, as `a` of `a.b[0]`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


class _SignsJoined(ast.NodeTransformer):
    """A patch may turn 0.0 into -0.02, and the code must then still have the same shape."""

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.op, ast.USub | ast.UAdd) and is_number(node.operand)):
            return node
        value = node.operand.value  # type: ignore[attr-defined]
        signed = -value if isinstance(node.op, ast.USub) else value
        return ast.copy_location(ast.Constant(signed), node)
