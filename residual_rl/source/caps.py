"""Tells which numbers are caps, and which way each of them tightens."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from residual_rl.source.files import is_number, key_of, last_name
from residual_rl.source.flow import Flow, Trail, Use, after_arithmetic, is_constant

# The way in which a cap may move: to smaller values, to larger ones, or towards zero.
DOWN = "down"
UP = "up"
INWARDS = "inwards"
NEITHER = "neither"  # as the source does not tell which way is the safe one

GAIN = re.compile(r"\b(gains?|k[pidvf]?|stiffness|damping)\b")
CLIPPING = re.compile(r"clip|clamp|satur|limit|constrain|bound")
LEAST_OF = ("min", "minimum", "fmin")
GREATEST_OF = ("max", "maximum", "fmax")
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_CEILING = re.compile(
    r"\b(\w?max|maximum|max(speed|vel\w*|acc\w*|force|torque|step|rate|output)|most|upper|ceiling)\b"
)
_FLOOR = re.compile(r"\b(\w?min|minimum|least|lower|floor|clearance|margin|keepout)\b")
_LIMIT = re.compile(r"\b(\w*limits?|\w?lim|caps?|clip|clamp|bounds?|sat|saturation|windup)\b")
_SAFETY = re.compile(r"\b(safe|safety|emergency|estop|abort)\b")
_TABLE_OF_CAPS = re.compile(r"\b(limits|bounds|caps|max|min)$")
_LIBRARIES = ("np", "numpy", "jnp", "torch", "self")


def words_of(name: str) -> str:
    """Return a name in any style as lower-case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|_", " ", name).lower()


def is_a_gain(names: Sequence[str], rivals: Sequence[re.Pattern[str]]) -> bool:
    """Whether its names call a number a gain before they call it what one of `rivals` matches.

    The nearest name comes first. So after `KP = 4 * MASS`, the mass is still no gain.
    """
    for words in map(words_of, names):
        if GAIN.search(words):
            return True
        if any(pattern.search(words.strip()) for pattern in rivals):
            break
    return False


def tightening(value: float, names: Sequence[str], trail: Trail, flow: Flow) -> set[str]:
    """Return `DOWN` or `UP` if a number is a cap, both if it cannot move, and none if it is none.

    `names` are those of the variables that hold it.
    """
    is_gain = is_a_gain(names, (_FLOOR, _CEILING, _LIMIT, _SAFETY))
    steady = [use for use in trail.uses if use.is_steady]
    ways = {way for use in steady for way in _by_use(use, flow, is_gain)}
    if not (ways or is_gain):
        held = [(variable[1], use) for variable, use in trail.variables if use.is_steady]
        signs = [(name, 1) for name in (*names, *_tables_of_caps(trail, flow))]
        signs += [(name, use.sign) for name, use in held if not use.is_scaled][:1]
        entry = next((use.entry for use in steady if use.entry is not None), None)
        ways = {way for name, sign in signs for way in _by_name(name, sign, entry, trail)}
    if INWARDS in ways:
        ways = ways - {INWARDS} | {DOWN if value > 0 else UP}
    return {DOWN, UP} if NEITHER in ways else ways


def _tables_of_caps(trail: Trail, flow: Flow) -> list[str]:
    """As in `LIMITS = {"speed": 0.4}`, in `Limits(speed=0.4)` and in `class Limits`."""
    if not trail.variables:
        return []
    node = trail.variables[0][1].node
    names = []
    for parent in flow.ancestors(node):
        if isinstance(parent, ast.Dict):
            names.append(key_of(parent, node))
        elif isinstance(parent, ast.Call) and isinstance(node, ast.keyword):
            names.append(last_name(parent.func))
        elif isinstance(parent, ast.keyword):
            names.append(parent.arg or "")
        elif isinstance(parent, ast.Assign):
            names.append(last_name(parent.targets[0]))
        elif isinstance(parent, ast.AnnAssign):
            names.append(last_name(parent.target))
        elif isinstance(parent, ast.ClassDef):
            names.append(parent.name)
        node = parent
    return [name for name in names if _TABLE_OF_CAPS.search(words_of(name))]


def _by_name(name: str, sign: int, entry: int | None, trail: Trail) -> Iterator[str]:
    words = words_of(name)
    if _FLOOR.search(words):
        yield _towards(UP, sign)
    elif _CEILING.search(words):
        yield _towards(DOWN, sign)
    elif _LIMIT.search(words):
        lists = (use.node for use in trail.uses if isinstance(use.node, ast.List | ast.Tuple))
        ends = [getattr(one, "value", None) for one in getattr(next(lists, None), "elts", ())]
        is_a_range = len(ends) == 2 and all(isinstance(end, int | float) for end in ends)
        if is_a_range and ends[0] < ends[1]:  # type: ignore[operator]
            yield DOWN if entry else UP
        else:
            yield INWARDS if sign > 0 else NEITHER
    elif _SAFETY.search(words):
        yield NEITHER


def _towards(way: str, sign: int) -> str:
    if not sign:
        return NEITHER
    return way if sign > 0 else UP if way == DOWN else DOWN


def _by_use(use: Use, flow: Flow, is_gain: bool) -> Iterator[str]:
    node = use.node
    parent = flow.parents[use.node]
    call = flow.parents[parent] if isinstance(parent, ast.keyword | ast.Starred) else parent
    called = last_name(call.func) if isinstance(call, ast.Call) else ""
    if CLIPPING.search(called.lower()) and node is not call.func:
        yield from _by_clipping(use, parent, call)
    if not use.is_scaled:
        return
    is_listed = isinstance(node, ast.List | ast.Tuple) and not all(map(is_number, node.elts))
    if called in (*LEAST_OF, *GREATEST_OF) and (len(call.args) > 1 or is_listed):
        if not _scales_down(call):
            yield _towards(DOWN if called in LEAST_OF else UP, use.sign)
    elif _is_within_an_end(node, flow):
        way = DOWN if last_name(flow.parents[parent].func) in LEAST_OF else UP
        yield _towards(way, after_arithmetic(replace(use, node=parent), node).sign)
    elif called in ("sorted", "median") and is_listed and len(node.elts) == 3 and use.entry != 1:
        yield _towards(DOWN if use.entry else UP, use.sign)
    elif isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div):
        outer = flow.parents[parent]
        if isinstance(outer, ast.Call) and _scales_down(outer):
            cap = parent.left if last_name(outer.func) in LEAST_OF else parent.right
            yield from [INWARDS] if node is cap else []
    elif isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult) and not is_gain:
        other = parent.right if node is parent.left else parent.left
        if _is_within_one(other):
            yield INWARDS
    yield from _by_branch(use, flow)


def _is_within_an_end(node: Any, flow: Flow) -> bool:
    """As in `min(tilt, np.pi / 6)`, and in `min(wanted, self.last + 0.1)`, which caps a rate."""
    end = flow.parents[node]
    call = flow.parents.get(end)
    if not (isinstance(end, ast.BinOp) and isinstance(call, ast.Call)):
        return False
    others = [one for one in call.args if one is not end]
    if last_name(call.func) not in (*LEAST_OF, *GREATEST_OF) or all(map(is_constant, others)):
        return False
    if isinstance(end.op, ast.Add | ast.Sub):
        variable = flow.variable(end.left)
        outlasts_a_step = variable is not None and variable[0] is None
        return node is end.right and outlasts_a_step and bool(flow.changes(variable))
    return any(last_name(getattr(one, "operand", one)) == "pi" for one in (end.left, end.right))


def _is_within_one(node: Any) -> bool:
    if not isinstance(node, ast.Call):
        return False
    called = last_name(node.func)
    ends = [one.value for one in node.args[-2:] if is_number(one)]  # type: ignore[attr-defined]
    return called == "tanh" or (bool(CLIPPING.search(called)) and ends == [-1, 1])


def is_the_one_of_a_scaling(node: Any, flow: Flow) -> bool:
    """Whether it is the 1 of `min(1, cap / size)` or of `max(1, size / cap)`."""
    call = flow.parents[node]
    return isinstance(call, ast.Call) and _scales_down(call)


def _scales_down(call: ast.Call) -> bool:
    has_one = any(is_number(one) and one.value == 1 for one in call.args)  # type: ignore[attr-defined]
    has_ratio = any(isinstance(getattr(one, "op", None), ast.Div) for one in call.args)
    return last_name(call.func) in (*LEAST_OF, *GREATEST_OF) and has_one and has_ratio


def _by_clipping(use: Use, parent: Any, call: ast.Call) -> Iterator[str]:
    is_method = isinstance(call.func, ast.Attribute) and call.func.attr in ("clip", "clamp")
    is_method = is_method and last_name(call.func.value) not in _LIBRARIES  # type: ignore[attr-defined]
    ends = call.args if is_method else call.args[1:]
    if isinstance(parent, ast.keyword):
        words = words_of(parent.arg or "")
        if _FLOOR.search(words) or words in ("lo", "low"):
            yield _towards(UP, use.sign)
        elif _CEILING.search(words) or words in ("hi", "high"):
            yield _towards(DOWN, use.sign)
    elif isinstance(parent, ast.Starred):
        yield _towards(DOWN if use.entry else UP, use.sign)
    elif use.node in ends[:2]:
        if len(ends) == 1 and not call.keywords:
            yield INWARDS if use.is_scaled else _towards(DOWN, use.sign)
        else:
            yield _towards(DOWN if ends.index(use.node) else UP, use.sign)


def _by_branch(use: Use, flow: Flow) -> Iterator[str]:
    """As in `if speed > 0.4: speed = 0.4`, where both numbers are the cap."""
    branches = filter(None, map(_as_a_branch, flow.ancestors(use.node)))
    test, lines, otherwise = next(branches, (None, [], []))
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ORDERINGS)):
        return
    applied = [node for line in lines for node in ast.walk(line)]
    rises = isinstance(test.ops[0], ast.Gt | ast.GtE)
    for cap, capped, is_ceiling in (
        (test.comparators[0], test.left, rises),
        (test.left, test.comparators[0], not rises),
    ):
        copies = [node for node in applied if _is_alike(node, cap)]
        if is_number(cap):  # the same number may be there by chance
            read = {last_name(node) for node in ast.walk(capped)}
            targets = (target for line in lines for target in getattr(line, "targets", ()))
            kept = [*targets, *otherwise]
            if not any(last_name(node) in read - {""} for one in kept for node in ast.walk(one)):
                continue
        if copies and (use.node is cap or (is_number(cap) and use.node in copies)):
            yield _towards(DOWN if is_ceiling else UP, use.sign)


def _as_a_branch(node: Any) -> tuple[Any, list[Any], list[Any]] | None:
    """Return its test, what follows if that holds, and any value that it gives if not."""
    if isinstance(node, ast.If):
        return node.test, node.body, []
    if isinstance(node, ast.IfExp):
        return node.test, [node.body], [node.orelse]
    if isinstance(node, ast.Call) and last_name(node.func) == "where" and len(node.args) == 3:
        return node.args[0], node.args[1:2], node.args[2:]
    return None


def _is_alike(node: Any, cap: Any) -> bool:
    if is_number(cap):
        return is_number(node) and node.value == cap.value
    name = last_name(cap.operand if isinstance(cap, ast.UnaryOp) else cap)
    return bool(name) and last_name(node) == name
