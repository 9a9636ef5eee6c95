"""Digests of a user's Python code and model, which change only when their meaning may have.

Comments, docstrings, layout, annotations, printing, the names of local variables and whatever the
named code never uses are all left out. The digests do not depend on Python's version.
"""

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from residual_rl.source.files import Literal, is_number

EVERYTHING = "*"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_NO_MEANING = ("annotation", "returns", "type_comment", "kind", "ctx")
_ASSET_FOLDERS = ("assetdir", "meshdir", "texturedir")


@dataclass(frozen=True)
class StoredNumbers:
    """The base's parameters. A run stores their values, so a digest leaves those out.

    Attributes:
        names: of arguments and fields whose defaults they are.
        positions: the file, line and column of each that is written as a number.
    """

    names: tuple[str, ...] = ()
    positions: frozenset[tuple[Path, int, int]] = frozenset()

    @classmethod
    def of(cls, names: Sequence[str], literals: Iterable[Literal]) -> "StoredNumbers":
        """Return the record of parameters with these names, some of which are written here."""
        nodes = ((one.file.path, one.node) for one in literals if is_number(one.node))
        return cls(tuple(names), frozenset((p, n.lineno, n.col_offset) for p, n in nodes))

    def within(self, path: Path) -> set[tuple[int, int]]:
        """Return the lines and columns of those in a file."""
        return {(line, column) for file, line, column in self.positions if file == path}


def file_digests(
    folder: Path, roots: Iterable[tuple[Path, str]], stored: StoredNumbers
) -> dict[str, str]:
    """Return a digest of each file that some names need, by its path within the project.

    Args:
        folder: the project. Imports of its other files are followed.
        roots: pairs of a file and a name that it defines, or `EVERYTHING`.
        stored: what is left out.
    """
    waiting = list(roots)
    entry_points = {name for _, name in waiting}
    wanted: dict[Path, set[str]] = {}
    digests = {}
    while waiting:
        path, name = waiting.pop()
        if name in wanted.setdefault(path, set()):
            continue
        wanted[path].add(name)
        plain = _Plain(stored.names, entry_points, stored.within(path))
        tree = plain.visit(ast.parse(path.read_bytes(), path))
        needed = _needed(tree.body, wanted[path])
        digests[path.relative_to(folder).as_posix()] = _digest(_spelled(needed))
        waiting += _imported_files(needed, path, folder)
    return digests


@functools.cache  # a program keeps running the code that it loaded, whatever its file now says
def object_digest(found: Any, stored: StoredNumbers) -> str | None:
    """Return the digest of one function's or class's own source, if Python can find that."""
    try:
        lines, first = inspect.getsourcelines(found)
        path = Path(inspect.getfile(found))
        text = textwrap.dedent("".join(lines))
        tree = ast.parse(text)
    except (OSError, TypeError, SyntaxError):
        return None
    indent = len(lines[0]) - len(text.splitlines(keepends=True)[0])
    positions = {(line - first + 1, column - indent) for line, column in stored.within(path)}
    return _digest(_spelled(_Plain(stored.names, {found.__name__}, positions).visit(tree).body))


def model_digests(path: Path) -> dict[str, str]:
    """Return a digest of a model file, and of each mesh and further model that it names."""
    from residual_rl.models.xml_files import read_xml

    digests = {}
    waiting = [(path.name, path)]
    folders = [path.parent]
    while waiting:
        name, file = waiting.pop()
        if name in digests:
            continue
        if file != path and file.suffix != ".xml":
            digests[name] = hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
            continue
        root = read_xml(file)
        text = ElementTree.canonicalize(ElementTree.tostring(root), strip_text=True)
        digests[name] = _digest(" ".join(text.split()))
        folders.append(file.parent)
        for compiler in root.iter("compiler"):
            folders += [file.parent / compiler.get(key, "") for key in _ASSET_FOLDERS]
        for element in root.iter():
            named = element.get("file") or element.get("filename") or ""
            places = [folder / named for folder in folders if (folder / named).is_file()]
            waiting += [(named, place) for place in places[:1]]
    return digests


def module_file(folder: Path, module: str) -> Path | None:
    """Return the file in a folder that `import module` would run, if there is one."""
    place = folder.joinpath(*module.split("."))
    files = (place / "__init__.py", Path(f"{place}.py"))
    return next((file for file in files if file.is_file()), None)


class _Plain(ast.NodeTransformer):
    """Takes out of a syntax tree what cannot change a policy."""

    def __init__(
        self, parameters: Sequence[str], entry_points: set[str], positions: set[tuple[int, int]]
    ) -> None:
        self._parameters = parameters
        self._positions = positions
        self._entry_points = {"__init__", *entry_points}

    def visit_Constant(self, node: ast.expr) -> ast.AST:
        position = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
        return ast.Constant(None) if position in self._positions else self.generic_visit(node)

    visit_UnaryOp = visit_Constant  # a number's sign

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        is_print = isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "print"
        return (
            None if is_print or isinstance(node.value, ast.Constant) else self.generic_visit(node)
        )

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_If(self, node: ast.If) -> ast.AST | None:
        is_script = ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse
        return None if is_script else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for line in node.body if node.name in self._entry_points else ():
            if isinstance(line, ast.AnnAssign) and ast.unparse(line.target) in self._parameters:
                line.value = None  # a dataclass's field
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func).endswith("Tunable") and node.args:
            node.args[0] = ast.Constant(None)
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        given = node.args
        if node.name in self._entry_points:
            positional = [*given.posonlyargs, *given.args]
            for place in range(-len(given.defaults), 0):
                if positional[place].arg in self._parameters:
                    given.defaults[place] = ast.Constant(None)
            for place, argument in enumerate(given.kwonlyargs):
                if argument.arg in self._parameters:
                    given.kw_defaults[place] = None
        self.generic_visit(node)
        _number_locals(node)
        return node


def _number_locals(function: ast.FunctionDef) -> None:
    nodes = list(ast.walk(function))
    kept = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.Global | ast.Nonlocal):
            kept.update(node.names)
    names = [node for node in nodes if isinstance(node, ast.Name)]
    stored = dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))
    numbers = {name: str(number) for number, name in enumerate(stored) if name not in kept}
    for name in names:
        name.id = numbers.get(name.id, name.id)


def _needed(body: Sequence[ast.stmt], roots: set[str]) -> list[ast.stmt]:
    """Return a module's statements without the definitions and imports that no root leads to."""
    imports = [one for line in body if isinstance(line, _IMPORTS) for one in _one_each(line)]
    statements: list[ast.stmt] = sorted(imports, key=ast.unparse)
    statements += [line for line in body if not isinstance(line, _IMPORTS)]
    used = set(roots)
    needed: list[ast.stmt] = []
    while True:
        takes_all = bool(used & {EVERYTHING, "globals", "eval"})
        found = [one for one in statements if takes_all or _binds(one) in (None, *used)]
        if len(found) == len(needed):
            return needed
        needed = found
        used |= {node.id for one in needed for node in ast.walk(one) if isinstance(node, ast.Name)}


def _one_each(line: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
    if isinstance(line, ast.Import):
        return [ast.Import([alias]) for alias in line.names]
    return [ast.ImportFrom(line.module, [alias], line.level) for alias in line.names]


def _binds(statement: ast.stmt) -> str | None:
    """Return the one name that a statement defines, or None if it may do anything else."""
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        return statement.name
    if isinstance(statement, _IMPORTS):
        alias = statement.names[0]
        return None if alias.name == "*" else alias.asname or alias.name.partition(".")[0]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if len(targets) == 1 and isinstance(targets[0], ast.Name):
            return targets[0].id
    return None


def _imported_files(
    statements: Sequence[ast.stmt], path: Path, folder: Path
) -> Iterator[tuple[Path, str]]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if not isinstance(node, _IMPORTS):
            continue
        for alias in node.names:
            start = folder
            modules: Mapping[str, str] = {alias.name: EVERYTHING}
            if isinstance(node, ast.ImportFrom):
                start = path.parents[node.level - 1] if node.level else folder
                parent = node.module or ""
                modules = {parent: alias.name, f"{parent}.{alias.name}": EVERYTHING}
            for module, name in modules.items():
                file = module_file(start, module)
                if file and file.is_relative_to(folder) and not module.startswith("residual_rl"):
                    yield file, name


def _spelled(node: Any) -> str:
    """As `ast.dump`, but without the empty fields, which come and go with Python's version."""
    if isinstance(node, list):
        return f"[{','.join(map(_spelled, node))}]"
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={_spelled(value)}"
        for name, value in ast.iter_fields(node)
        if name not in _NO_MEANING and value not in (None, [])
    )
    return f"{type(node).__name__}({','.join(fields)})"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
