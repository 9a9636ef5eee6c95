"""What the statements at the top of a module bind, change and depend on."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from typing import Any

from residual_rl.source.files import DEFINITIONS, IMPORTS, last_name, root_name

_MUTATORS = (
    *("append", "appendleft", "extend", "insert", "pop", "popleft", "remove", "clear"),
    *("update", "setdefault", "add", "fill", "rotate", "sort", "reverse"),
)
# Calls that only build a value, so that making them again can do no harm.
_PLAIN_CALLS = (
    *("array", "asarray", "diag", "eye", "zeros", "ones", "full", "float", "int", "float32"),
    *("float64", "radians", "deg2rad", "sqrt", "cos", "sin", "dict", "list", "tuple", "deque"),
    "SimpleNamespace",
)


def outside_definitions(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement's nodes, but none within a function or a class that it defines."""
    yield node
    if not isinstance(node, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from outside_definitions(child)


def is_script_part(statement: ast.stmt) -> bool:
    """Whether it is the part that runs only when the file is the program."""
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


def bound_names(statement: ast.stmt) -> set[str]:
    """Return the names that it binds, or whose entries or attributes it sets."""
    names = set()
    for node in outside_definitions(statement):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, IMPORTS):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(root_name(node))
    return names


def local_names(function: Any) -> set[str]:
    """Return the names that a function, or one within it, has for itself."""
    nodes = list(ast.walk(function))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    shared = (node.names for node in nodes if isinstance(node, ast.Global))
    return names.difference(*shared)


def changed_globals(function: Any) -> set[str]:
    """Return the variables of its module in which a function keeps state."""
    names = set()
    for node in ast.walk(function):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            names.add(root_name(node))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            names.add(root_name(node.func) if node.func.attr in _MUTATORS else "")
    return names - local_names(function) - {""}


def read_names(function: Any) -> set[str]:
    """Return the names that a function uses for more than adding to them, as it would to a log."""
    nodes = list(ast.walk(function))
    logs = {node.value for node in nodes if getattr(node, "attr", None) in ("append", "extend")}  # type: ignore[attr-defined]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in logs}


def is_plain(statement: ast.stmt, live: Mapping[str, Any]) -> bool:
    """Whether it is an assignment that only builds a value from numbers and other variables."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign) or statement.value is None:
        return False
    calls = (node.func for node in ast.walk(statement) if isinstance(node, ast.Call))
    return all(
        last_name(called) in _PLAIN_CALLS or _is_a_record(live.get(last_name(called)))
        for called in calls
    )


def gives_live_value(statements: list[ast.stmt], name: str, live: Mapping[str, Any]) -> bool:
    """Whether plain statements make what a variable now is. A script may have set it since."""
    variables = {"__builtins__": builtins, **live}
    variables.pop(name, None)  # or setting an entry would change the live one
    try:
        exec(compile(ast.Module(statements, []), "<constants>", "exec"), variables)
    except Exception:
        return False
    return name in live and repr(variables.get(name)) == repr(live[name])


def _is_a_record(kind: Any) -> bool:
    return isinstance(kind, type) and any(
        hasattr(kind, mark) for mark in ("__dataclass_fields__", "_fields")
    )
