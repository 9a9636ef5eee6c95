"""Writes new numbers into a controller's source, as a diff. It changes no file."""

import ast
import difflib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.source.files import DEFINITIONS, IMPORTS, Literal, SourceFile, is_read
from residual_rl.source.reach import Reach
from residual_rl.source.statements import bound_names


@dataclass(frozen=True)
class Edit:
    """A file's bytes before and after. `before` is None for a new file."""

    path: Path
    before: bytes | None
    after: bytes

    def diff(self, folder: Path) -> bytes:
        """Return the unified diff that `patch -p1` applies in `folder`."""
        name = self.path.resolve().relative_to(folder).as_posix().encode()
        name += b"\t" if b" " in name else b""  # which tells `patch` where the name ends
        old_name = b"/dev/null" if self.before is None else b"a/" + name
        lines = difflib.diff_bytes(
            difflib.unified_diff,
            _lines(self.before or b""),
            _lines(self.after),
            old_name,
            b"b/" + name,
        )
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def changed_lines(
    before: Mapping[Literal, float], after: Mapping[Literal, float]
) -> list[tuple[str, str, str]]:
    """Return the place, old text and new text of each line that two sets of values differ in."""
    changed = []
    for file in dict.fromkeys(literal.file for literal in after):
        old, new = (file.edited(_texts(file, values)) for values in (before, after))
        for number, pair in enumerate(zip(old, new, strict=True), start=1):
            if pair[0] != pair[1]:
                changed.append((f"{file.path.name}:{number}", pair[0].strip(), pair[1].strip()))
    return changed


def source_edits(reach: Reach, values: Mapping[Literal, float], folder: Path) -> list[Edit]:
    """Return the edits within `folder` after which the controller runs with these values.

    An installed package is left as it is. What the controller needs of it goes into a new file,
    and the user's files name that file in its place.
    """
    changed = {literal.file for literal in values}
    copied = {file for file in changed if not reach.is_own(file.path)}
    for _ in reach.units:
        importers = (file for file, others in reach.imports.items() if others & copied)
        copied |= {file for file in importers if not reach.is_own(file.path)}
    modules = {file: _free_name(folder, f"tuned_{file.path.stem}") for file in copied}
    edits = []
    for file in reach.units:
        texts = _texts(file, values)
        if file in copied:
            text = _excerpt(reach, file, texts, modules)
            edits.append(Edit(folder / f"{modules[file]}.py", None, text.encode()))
            continue
        lines = _redirected(reach, file, texts, modules)
        if lines != file.lines:
            before, after = ("".join(one).encode(file.encoding) for one in (file.lines, lines))
            edits.append(Edit(file.path, before, after))
    return edits


def _texts(file: SourceFile, values: Mapping[Literal, float]) -> dict[Any, str]:
    return {
        literal.node: literal.spelled(value)
        for literal, value in values.items()
        if literal.file is file and value != getattr(literal.node, "value", None)
    }


def _redirected(
    reach: Reach, file: SourceFile, texts: dict[Any, str], modules: Mapping[SourceFile, str]
) -> list[str]:
    """Return a file's lines with new numbers, and with each use of copied code naming the copy."""
    texts = dict(texts)
    first_uses: dict[str, ast.stmt] = {}
    for unit in sorted(reach.units[file], key=lambda one: one.lineno) if modules else ():
        for node in ast.walk(unit):
            found = reach.resolved(file, node)
            if not (is_read(node) and (inspect.isfunction(found) or inspect.isclass(found))):
                continue
            home, definition = reach.definition(inspect.unwrap(found)) or (file, None)
            if home in modules and home is not file and definition in reach.units[home]:
                texts[node] = f"{modules[home]}.{found.__name__}"
                first_uses.setdefault(modules[home], unit)
    lines = file.edited(texts)
    ending = "\r\n" if "\r\n" in file.text else "\n"
    for module, unit in first_uses.items():
        imports = [one for one in file.tree.body if isinstance(one, IMPORTS)]
        earlier = [one.end_lineno or 1 for one in imports if one.lineno < unit.lineno]
        if earlier:
            lines[earlier[-1] - 1] += f"import {module}{ending}"
        else:
            lines[0] = f"import {module}{ending}{lines[0]}"
    return lines


def _excerpt(
    reach: Reach, file: SourceFile, texts: dict[Any, str], modules: Mapping[SourceFile, str]
) -> str:
    """Return a module with the reached definitions of a package's file. It imports the rest."""
    home = file.live["__name__"]
    units = sorted(reach.units[file], key=lambda one: one.lineno)
    units = [unit for unit in units if not isinstance(unit, IMPORTS)]
    nodes = [node for unit in units for node in ast.walk(unit)]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level:
            relative = "." * node.level + (node.module or "")
            module = importlib.util.resolve_name(relative, file.live["__package__"])
            texts = texts | {node: ast.unparse(ast.ImportFrom(module, node.names, 0))}
    lines = _redirected(reach, file, texts, modules)
    read = {node.id for node in nodes if isinstance(node, ast.Name)}
    needed = sorted(read.intersection(vars(sys.modules[home])).difference(*map(bound_names, units)))
    futures = [one for one in file.tree.body if getattr(one, "module", None) == "__future__"]
    head = [f'"""From {home}, with retuned numbers. That package\'s licence applies."""\n']
    head += [ast.unparse(one) for one in futures]
    head += [f"from {home} import {', '.join(needed)}"] if needed else []
    head += [f"import {modules[other]}" for other in reach.imports[file] if other in modules]
    bodies = ("".join(lines[_first_line(unit) - 1 : unit.end_lineno]).rstrip() for unit in units)
    return "\n\n\n".join(["\n".join(head), *dict.fromkeys(bodies)]) + "\n"


def _first_line(unit: ast.stmt) -> int:
    decorators: Iterable[ast.expr] = unit.decorator_list if isinstance(unit, DEFINITIONS) else ()
    return min([unit.lineno, *(one.lineno for one in decorators)])


def _free_name(folder: Path, name: str) -> str:
    while (folder / f"{name}.py").exists():
        name += "_again"
    return name


def _lines(content: bytes) -> list[bytes]:
    """`patch` ends a line at a line feed alone."""
    *whole, last = content.split(b"\n")
    return [line + b"\n" for line in whole] + ([last] if last else [])
