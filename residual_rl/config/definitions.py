"""Tells, without running a project's file, what it defines from what it merely imports."""

import ast
from collections.abc import Iterator
from pathlib import Path

from residual_rl.config.project import OBJECTS_FILE
from residual_rl.config.source_digests import module_file
from residual_rl.core.errors import UserError, unknown_name

_MOST_IMPORTS = 8  # in a chain from one of the project's files to the next
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def require_public(name: str, method: str | None) -> None:
    """Raise `UserError` for a method such as `__init__`, which no controller steps by."""
    if method and method.startswith("__") and method != "__call__":
        raise UserError(
            f"{name}.{method} is Python's own; name the method that takes an observation"
        )


def require_defined(path: Path, name: str) -> None:
    """Raise `UserError` unless the file defines the name, or takes it from the project's others.

    A config may come from a stranger. If it could name an import, `subprocess.run` would be one.
    """
    if _is_own(path, name, path.parent, _MOST_IMPORTS):
        return
    if any(name in _imported_names(node) for node in _top_level(path)):
        raise UserError(
            f"{path.name} only imports '{name}', and a config may name only what your own files "
            f"define. To use it, define a name for it there, as in `mine = {name}`"
        )
    defined = dict.fromkeys(filter(None, map(_defined_name, _top_level(path))))
    public = (one for one in defined if not one.startswith("_"))
    raise unknown_name(f"function or class in {path.name}", name, public)


def _is_own(path: Path, name: str, folder: Path, imports_left: int) -> bool:
    for node in _top_level(path):
        if _defined_name(node) == name:
            return True
        if not isinstance(node, ast.ImportFrom) or not imports_left:
            continue
        start = path.parents[node.level - 1] if node.level else folder
        source = module_file(start, node.module or "")
        for alias in node.names:
            is_named = (alias.asname or alias.name) == name
            if is_named and path == folder / OBJECTS_FILE:  # listing objects is that file's job
                return True
            original = alias.name if is_named else name
            may_lead_there = source is not None and (is_named or alias.name == "*")
            if may_lead_there and source and _is_own(source, original, folder, imports_left - 1):
                return True
    return False


def _top_level(path: Path) -> Iterator[ast.AST]:
    """Yield the nodes that run when the file is imported, and none within a function or class."""
    waiting: list[ast.AST] = [ast.parse(path.read_bytes(), path)]
    while waiting:
        node = waiting.pop(0)
        yield node
        if not isinstance(node, (*_SCOPES, ast.Lambda, ast.comprehension)):
            waiting += ast.iter_child_nodes(node)


def _defined_name(node: ast.AST) -> str | None:
    if isinstance(node, _SCOPES):
        return node.name
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else None


def _imported_names(node: ast.AST) -> list[str]:
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return []
    return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
