"""Tells which numbers are caps, and which way each of them tightens."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any

from residual_rl.source.files import is_number, last_name
from residual_rl.source.flow import Flow, Trail, Use

# The way in which a cap may move: to smaller values, to larger ones, or towards zero.
DOWN = "down"
UP = "up"
INWARDS = "inwards"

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
_LIBRARIES = ("np", "numpy", "jnp", "torch", "self")


def words_of(name: str) -> str:
    """Return a name in any style as lower-case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|_", " ", name).lower()


def tightening(value: float, names: Sequence[str], trail: Trail, flow: Flow) -> set[str]:
    """Return `DOWN` or `UP` if a number is a cap, both if it cannot move, and none if it is none.

    `names` are those of the variables that hold it.
    """
    is_gain = any(GAIN.search(words_of(name)) for name in names)
    steady = [use for use in trail.uses if use.is_steady]
    ways = {way for use in steady for way in _by_use(use, flow, is_gain)}
    if not (ways or is_gain):
        held = [(variable[1], use) for variable, use in trail.variables if use.is_steady]
        signs = [(name, 1) for name in names]
        signs += [(name, use.sign) for name, use in held if not use.is_scaled][:1]
        entry = next((use.entry for use in steady if use.entry is not None), None)
        ways = {way for name, sign in signs for way in _by_name(name, sign, entry, trail)}
    if INWARDS in ways:
        ways = ways - {INWARDS} | {DOWN if value > 0 else UP}
    return ways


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
            yield INWARDS


def _towards(way: str, sign: int) -> str:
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
    if called in (*LEAST_OF, *GREATEST_OF) and len(call.args) > 1:
        if not _scales_down(call):
            yield _towards(DOWN if called in LEAST_OF else UP, use.sign)
    elif isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div):
        outer = flow.parents[parent]
        if isinstance(outer, ast.Call) and _scales_down(outer):
            cap = parent.left if last_name(outer.func) in LEAST_OF else parent.right
            yield from [INWARDS] if node is cap else []
    elif isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult) and not is_gain:
        other = parent.right if node is parent.left else parent.left
        if isinstance(other, ast.Call) and last_name(other.func) == "tanh":
            yield INWARDS
    yield from _by_branch(use, flow)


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
            yield INWARDS
        else:
            yield _towards(DOWN if ends.index(use.node) else UP, use.sign)


def _by_branch(use: Use, flow: Flow) -> Iterator[str]:
    """As in `if speed > 0.4: speed = 0.4`, where both numbers are the cap."""
    branch = use.node
    while branch in flow.parents and not isinstance(branch, ast.If | ast.IfExp):
        branch = flow.parents[branch]
    test = getattr(branch, "test", None)
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], ORDERINGS)):
        return
    lines = branch.body if isinstance(branch, ast.If) else [branch.body]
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
            kept = [*targets, *([branch.orelse] if isinstance(branch, ast.IfExp) else [])]
            if not any(last_name(node) in read - {""} for one in kept for node in ast.walk(one)):
                continue
        if copies and (use.node is cap or (is_number(cap) and use.node in copies)):
            yield _towards(DOWN if is_ceiling else UP, use.sign)


def _is_alike(node: Any, cap: Any) -> bool:
    if is_number(cap):
        return is_number(node) and node.value == cap.value
    name = last_name(cap.operand if isinstance(cap, ast.UnaryOp) else cap)
    return bool(name) and last_name(node) == name
