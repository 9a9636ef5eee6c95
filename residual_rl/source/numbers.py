"""Finds the numbers that a controller depends on, and gives each a name and a lasting place."""

import ast
import collections
import hashlib
import re
import statistics
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from residual_rl.source.arguments import Argument, only_for_defaults
from residual_rl.source.files import (
    DEFINITIONS,
    FUNCTIONS,
    Literal,
    SourceFile,
    is_number,
    key_of,
    last_name,
)
from residual_rl.source.flow import argument_of
from residual_rl.source.reach import Reach
from residual_rl.source.roles import Role, Roles

MOST_NUMBERS = 200  # that are searched
_LARGEST_ARRAY = 24
_TALK = ("print", "warn", "warning", "debug", "info", "error", "sleep")
_COMPILERS = re.compile(r"\b(n?jit|guvectorize)\b")


@dataclass(frozen=True)
class Number:
    """One number of a controller.

    Attributes:
        name: as a parameter of the base. It is empty for an index and the like.
        place: finds it again, after edits to comments, layout, local names and other numbers.
            An argument that is passed by name has none.
        literal: where it is written, if that is known.
    """

    name: str
    value: float
    role: Role
    literal: Literal | None = None
    place: str = ""


def written_numbers(
    reach: Reach,
    roles: Roles,
    taken: Mapping[str, Argument],
    shared: Collection[tuple[str, int]],
    earlier: Mapping[str, float],
) -> list[Number]:
    """Return the numbers in the reached code, in the order of their files.

    Args:
        taken: the controller's own arguments, which keep their names and are not listed.
        shared: the file and line of each statement that the task runs too.
        earlier: by place, the values that a stored policy was trained from.
    """
    defaults = {one.default for one in taken.values()}
    unlisted = {
        node for unit in only_for_defaults(reach, taken.values()) for node in ast.walk(unit)
    }
    unlisted |= {one.literal.node for one in taken.values() if one.literal}
    places = [pair for pair in _places(reach, defaults) if pair[0].node not in unlisted]
    literals = [literal for literal, _ in places]
    size = usual_size(literals)
    found = []
    searched = 0
    for literal, place in places:
        value = literal.node.value  # type: ignore[attr-defined]
        if place in earlier:
            value = literal.typed(earlier[place])
        role = roles.of(literal.node, value, usual_size=size)
        reason = role.tunable and _why_held(literal, reach, shared, searched)
        role = Role(reason) if reason else role
        searched += role.tunable is not None
        found.append(Number("", value, role, literal, place))
    names = _names(literals, [number.role for number in found], taken)
    return [
        Number(name, n.value, n.role, n.literal, n.place)
        for name, n in zip(names, found, strict=True)
    ]


def usual_size(literals: list[Literal]) -> float:
    """Return the middle size of the fractions among some numbers, or 1 if there are none."""
    values = (literal.node.value for literal in literals)  # type: ignore[attr-defined]
    sizes = [abs(value) for value in values if type(value) is float and 0 < abs(value) < 1e6]
    return statistics.median_low(sizes or [1.0])


def statement_lines(reach: Reach) -> set[tuple[str, int]]:
    """Return the file and first line of each piece of the reached code."""
    return {(str(file.path.resolve()), node.lineno) for file, node in reach.code}


def _why_held(
    literal: Literal, reach: Reach, shared: Collection[tuple[str, int]], searched: int
) -> str | None:
    file = literal.file
    around = list(file.ancestors(literal.node))
    if literal.is_marked_fixed:
        return "marked as fixed"
    if literal.is_within(shared):
        return "used by the task too"
    if not reach.already_used.isdisjoint(around):
        return "used to make something that is not made again"
    tables = [one for one in around if isinstance(one, ast.List | ast.Tuple)]
    if tables and sum(map(is_number, ast.walk(tables[-1]))) > _LARGEST_ARRAY:
        return f"in a table of over {_LARGEST_ARRAY} entries"
    units = (one for one in reach.units[file] if isinstance(one, DEFINITIONS))
    if any(_COMPILERS.search(ast.unparse(one)) for unit in units for one in unit.decorator_list):
        return "in a file that would be compiled again for each episode"
    return f"past the first {MOST_NUMBERS}" if searched >= MOST_NUMBERS else None


def _places(reach: Reach, defaults: Collection[Any]) -> Iterator[tuple[Literal, str]]:
    """A place is a scope, the shape of a statement, and a count among those that are alike.

    The `defaults` of the controller's arguments have no part in it, as a patch may replace them.
    """
    counts: collections.Counter[str] = collections.Counter()
    for file, root in reach.code:
        owner = file.parents[root]
        scope = root.name if isinstance(root, FUNCTIONS) else _target_name(root)
        scope = f"{owner.name}.{scope}" if isinstance(owner, ast.ClassDef) else scope
        numbers = filter(is_number, _meant(root, defaults))
        for node in sorted(numbers, key=lambda one: (one.lineno, one.col_offset)):
            statement = root if isinstance(root, ast.Lambda) else file.enclosing(node, ast.stmt)
            parts = _meant(statement, defaults, with_bodies=False)
            shape = " ".join(type(part).__name__ for part in parts)
            kind = f"{scope}:{hashlib.sha256(shape.encode()).hexdigest()[:6]}"
            counts[kind] += 1
            yield Literal(file, node), f"{kind}:{counts[kind]}"


def _meant(node: Any, defaults: Collection[Any], with_bodies: bool = True) -> Iterator[Any]:
    """Yield a node and those in it, but not `defaults`, annotations, messages or assertions."""
    called = getattr(node.value, "func", None) if isinstance(node, ast.Expr) else None
    is_talk = last_name(called) in _TALK or isinstance(node, ast.Assert | ast.Raise | ast.JoinedStr)
    if is_talk or node in defaults:
        return
    yield node
    for field, value in ast.iter_fields(node):
        if field in ("annotation", "returns", "ctx"):
            continue
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST) and (with_bodies or not isinstance(child, ast.stmt)):
                yield from _meant(child, defaults, with_bodies)


def _names(literals: list[Literal], roles: list[Role], taken: Collection[str]) -> list[str]:
    """Numbers with one name among them are counted, as in `offset_1` and `offset_2`."""
    stems = [
        _stem(one.file, one.node) if not role.is_structure or _is_named(one) else ""
        for one, role in zip(literals, roles, strict=True)
    ]
    totals = collections.Counter(stems)
    used = {*taken, *(stem for stem in stems if totals[stem] == 1)}
    names = []
    for stem in stems:
        name = stem
        if stem and (totals[stem] > 1 or stem in taken):
            counted = (f"{stem}_{count}" for count in range(1, len(used) + 2))
            name = next(one for one in counted if one not in used)
            used.add(name)
        names.append(name)
    return names


def _is_named(literal: Literal) -> bool:
    return isinstance(
        literal.file.parents[literal.node], ast.Assign | ast.AnnAssign | ast.arguments
    )


def _stem(file: SourceFile, node: Any) -> str:
    """Return the name of what a number goes into, or else that of its function."""
    for parent in file.ancestors(node):
        name = ""
        if isinstance(parent, ast.keyword) and parent.arg not in ("default", "default_factory"):
            name = parent.arg or ""
        elif isinstance(parent, ast.arguments):
            name = argument_of(parent, node).arg
        elif isinstance(parent, ast.Dict):
            name = key_of(parent, node)
        elif isinstance(parent, ast.Yield | ast.Await):  # what comes back is the observation
            name = file.enclosing(parent, FUNCTIONS).name
        elif isinstance(parent, ast.Tuple) and isinstance(file.parents[parent], ast.Assign):
            targets = getattr(file.parents[parent].targets[0], "elts", ())  # type: ignore[attr-defined]
            if len(targets) == len(parent.elts):
                name = _target_name(targets[parent.elts.index(node)])
        elif isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign):
            name = _target_name(parent)
        elif isinstance(parent, DEFINITIONS) and not parent.name.startswith("__"):
            name = parent.name
        name = re.sub(r"\W+", "_", name).strip("_")
        if name.isidentifier():
            return name
        node = parent
    return "number"


def _target_name(node: Any) -> str:
    target = getattr(node, "targets", [getattr(node, "target", node)])[0]
    while isinstance(target, ast.Subscript | ast.Tuple) and not last_name(target):
        target = target.elts[0] if isinstance(target, ast.Tuple) else target.value
    return last_name(target)
