"""Finds where the value of each of a controller's own arguments is written."""

import ast
import functools
import inspect
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from residual_rl.source.files import FUNCTIONS, Literal, is_read, last_name
from residual_rl.source.flow import Flow, argument_of
from residual_rl.source.origins import plain_callable
from residual_rl.source.reach import Reach
from residual_rl.source.statements import bound_names


@dataclass(frozen=True)
class Argument:
    """An argument that holds a number. Each part is None where the source does not show it.

    Attributes:
        start: the node from which its uses are followed.
        default: the expression that gives its value.
        literal: what a patch replaces. That is its default, or a constant which only that reads.
        is_fixed: whether a comment protects its default, or the constant which that names.
    """

    start: Any = None
    default: ast.expr | None = None
    literal: Literal | None = None
    is_fixed: bool = False


def find_argument(
    reach: Reach, flow: Flow, taker: Any, name: str, shared: Collection[tuple[str, int]]
) -> Argument:
    """Return what the source says of one argument.

    Args:
        reach, flow: the controller's code.
        taker: the function or class that takes the argument.
        name: the argument's.
        shared: the file and line of each statement that the task runs too.
    """
    declaration = _declaration(reach, taker, name)
    start = declaration.value if isinstance(declaration, ast.AnnAssign) else declaration
    if isinstance(taker, functools.partial) and name in taker.keywords:
        default = _keyword_of_a_partial(reach, name)
    else:
        default = declaration and _default(declaration, flow)
    if default is None:
        return Argument(start)
    literal = _located(reach, default)
    constant, is_read_once = flow.constant_behind(default)
    if constant is None:
        return Argument(start, default, literal, literal.is_marked_fixed)
    named = _located(reach, constant)
    is_fixed = literal.is_marked_fixed or named.is_marked_fixed
    is_its_own = is_read_once and not named.is_within(shared)
    return Argument(start, default, named if is_its_own else literal, is_fixed)


def only_for_defaults(reach: Reach, arguments: Iterable[Argument]) -> set[ast.stmt]:
    """Return the statements that nothing reads but defaults which a patch would replace.

    Their numbers have no effect, as each argument is given its value. After a patch, they may not
    be reached at all.
    """
    replaced = {one.literal.node for one in arguments if one.literal}
    idle_nodes = {node for default in replaced for node in ast.walk(default)}
    nodes = [node for _, root in reach.code for node in ast.walk(root)]
    reads = list(filter(is_read, nodes))
    reached = (unit for units in reach.units.values() for unit in units)
    units = {unit for unit in reached if replaced.isdisjoint(ast.walk(unit))}
    idle: set[ast.stmt] = set()
    while True:
        of_defaults = {last_name(node) for node in reads if node in idle_nodes}
        of_others = {last_name(node) for node in reads if node not in idle_nodes}
        unread = (unit for unit in units - idle if bound_names(unit).isdisjoint(of_others))
        found = {unit for unit in unread if not bound_names(unit).isdisjoint(of_defaults)}
        if not found:
            return idle
        idle |= found
        idle_nodes |= {node for unit in found for node in ast.walk(unit)}


def _declaration(reach: Reach, taker: Any, name: str) -> Any:
    """Return the argument of this name, or the dataclass's field, if its source was reached."""
    reached = {node for _, node in reach.code}
    owners = taker.__mro__[:-1] if inspect.isclass(taker) else [_function_behind(taker)]
    for _, owner in filter(None, map(reach.definition, owners)):
        for node in owner.body if isinstance(owner, ast.ClassDef) else [owner]:
            if isinstance(node, ast.AnnAssign) and last_name(node.target) == name:
                return node
            is_the_taker = node is owner or getattr(node, "name", "") == "__init__"
            if is_the_taker and isinstance(node, (*FUNCTIONS, ast.Lambda)) and node in reached:
                given = (one for one in ast.walk(node.args) if isinstance(one, ast.arg))
                return next((one for one in given if one.arg == name), None)
    return None


def _function_behind(taker: Any) -> Any:
    while isinstance(taker, functools.partial):
        taker = taker.func
    found = plain_callable(getattr(taker, "__func__", taker))
    return plain_callable(found.__call__) if inspect.isclass(found) else found


def _default(declaration: Any, flow: Flow) -> ast.expr | None:
    if isinstance(declaration, ast.AnnAssign):
        keywords = getattr(declaration.value, "keywords", ())
        return next((one.value for one in keywords if one.arg == "default"), declaration.value)
    given = flow.parents[declaration]
    defaults = filter(None, (*given.defaults, *given.kw_defaults))
    return next((one for one in defaults if argument_of(given, one) is declaration), None)


def _keyword_of_a_partial(reach: Reach, name: str) -> ast.expr | None:
    """As in `control = partial(pid, gain=2.0)`, which overrides the function's own default."""
    nodes = (node for _, root in reach.code for node in ast.walk(root))
    calls = (one for one in nodes if last_name(getattr(one, "func", None)) == "partial")
    values = [one.value for call in calls for one in call.keywords if one.arg == name]  # type: ignore[attr-defined]
    return values[0] if len(values) == 1 else None


def _located(reach: Reach, node: ast.expr) -> Literal:
    file = next(one for one in reach.units if node in one.parents)
    return Literal(file, node)
