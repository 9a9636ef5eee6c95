"""What the statements at the top of a module bind, change and depend on."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from typing import Any

from residual_rl.source.files import (
    CONSTRUCTORS,
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    last_name,
    root_name,
)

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


def filled_names(statement: ast.stmt, body: list[ast.stmt]) -> set[str]:
    """Return the tables that it adds to, as `GAINS.update(kp=2)` or a decorator may."""
    if isinstance(statement, ast.Expr | ast.For):
        calls = (one.func for one in outside_definitions(statement) if isinstance(one, ast.Call))
        return {root_name(one) for one in calls if getattr(one, "attr", None) in _MUTATORS}
    decorators = getattr(statement, "decorator_list", ())
    names = {last_name(getattr(one, "func", one)) for one in decorators}
    definitions = (one for one in body if getattr(one, "name", None) in names) if names else ()
    return set().union(*map(changed_globals, definitions))


def is_a_definition(statement: ast.stmt) -> bool:
    """Whether it defines a class or a function, which may be a lambda."""
    is_an_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
    is_a_lambda = is_an_assignment and isinstance(statement.value, ast.Lambda)  # type: ignore[attr-defined]
    return is_a_lambda or isinstance(statement, DEFINITIONS)


def sets_outer_variables(definition: Any) -> bool:
    """Whether it assigns a variable of a function around it, and so cannot run on its own."""
    try:
        compile(ast.Module([definition], []), "<definition>", "exec")
    except SyntaxError:
        return True
    return False


def changes_itself(definition: ast.ClassDef) -> bool:
    """Whether an instance of a class changes its attributes once it is made."""
    methods = (one for one in definition.body if isinstance(one, FUNCTIONS))
    return any("self" in _changed(one) for one in methods if one.name not in CONSTRUCTORS)


def needed_by(statements: list[ast.stmt], body: list[ast.stmt]) -> set[ast.stmt]:
    """Return the assignments in a module's body that some statements read, at first hand or not."""
    assignments = [one for one in body if isinstance(one, ast.Assign | ast.AnnAssign)]
    needed: set[ast.stmt] = set()
    waiting = list(statements)
    while waiting:
        nodes = (one for one in ast.walk(waiting.pop()) if isinstance(one, ast.Name))
        names = {one.id for one in nodes if isinstance(one.ctx, ast.Load)}
        found = {one for one in assignments if bound_names(one) & names} - needed
        needed |= found
        waiting += found
    return needed


def local_names(function: Any) -> set[str]:
    """Return the names that a function, or one within it, has for itself."""
    nodes = list(ast.walk(function))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    shared = (node.names for node in nodes if isinstance(node, ast.Global))
    return names.difference(*shared)


def changed_globals(function: Any) -> set[str]:
    """Return the variables of its module in which a function keeps state."""
    return _changed(function) - local_names(function) - {""}


def _changed(function: Any) -> set[str]:
    names = set()
    for node in ast.walk(function):
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            names.add(root_name(node))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            names.add(root_name(node.func) if node.func.attr in _MUTATORS else "")
    return names


def read_names(function: Any) -> set[str]:
    """Return the names that a function uses for more than adding to them, as it would to a log."""
    nodes = list(ast.walk(function))
    methods = [node for node in nodes if getattr(node, "attr", None) in ("append", "extend")]
    methods += [getattr(node.value, "func", node) for node in nodes if isinstance(node, ast.Expr)]
    logs = {method.value for method in methods if isinstance(method, ast.Attribute)}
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
