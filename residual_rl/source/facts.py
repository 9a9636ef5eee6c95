"""Tells the numbers that state a fact, about the robot or about mathematics, from its gains."""

import ast
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from residual_rl.source.caps import is_a_gain, is_the_one_of_a_scaling, words_of
from residual_rl.source.files import is_number, last_name
from residual_rl.source.flow import Flow, Trail, is_constant

_PERIOD = "the control period"
_PHYSICAL = "a physical fact"
_CONVERSION = "a unit conversion"
_BY_NAME = {
    _PERIOD: r"\b(dt|delta t|timestep|time step|fps|(control|loop|sampl\w+) "
    r"(period|rate|freq\w*|time|hz))\b|^(period( s)?|(rate )?hz|t ?s)$",
    _PHYSICAL: r"\b(mass(es)?|inertia|gravity|wheelbase|links?|dh|gear ratio|track width"
    r"|wheel (radius|diameter|base|separation)|(arm|leg|pole|rod|thigh|shin|calf|tool) len\w*)\b"
    r"|^(l|l \d|m \d?|len \d|lengths?( \d)?|upper arm|forearm|thigh|shin|calf)$",
    _CONVERSION: r"\b(mm|cm|m|deg|rad|rpm|ticks?|counts?|ms|s) ?(to|2|per) ?"
    r"(mm|cm|m|deg|rad|rev|rpm|ticks?|counts?|ms)\b|^(pi|two pi)$",
}
_BY_VALUE = {
    _PHYSICAL: (9.8, 9.81, 9.80665),
    _CONVERSION: (
        *(math.pi, 2 * math.pi, math.pi / 2, 180 / math.pi, math.pi / 180, 180, 360),
        *(30 / math.pi, math.pi / 30, 25.4, 0.0254),
    ),
}
_PATTERNS = {fact: re.compile(pattern) for fact, pattern in _BY_NAME.items()}
_FORMULA = "part of a formula"
_RATE = re.compile(r"\b(rate|freq\w*|hz)\b")
_CLOCK = re.compile(r"\b(t|time|timer|clock|elapsed|seconds)\b")
_EARLIER = re.compile(r"\b(prev\w*|last|old)\b")
_OF_A_QUATERNION = re.compile(r"q?_?[wxyz]|q\d|(\w+\.)*(q|quat\w*)(\[\d\]|\.[wxyz])")
_SIGN = re.compile(r"\b(signs?|directions?|dir|axis)\b")
_TINY = 1e-6


def fact_behind(
    start: Any, value: float, names: Sequence[str], trail: Trail, flow: Flow, period_s: float
) -> str | None:
    """Return what a number is, if it is no matter of tuning.

    Args:
        start: the number's node, or that of the argument which it is the default of.
        names: those of the variables that hold it.
        period_s: the task's control period.
    """
    worked_out = [one[1] for one, use in trail.variables if use.is_steady and _is_fixed(use.node)]
    names = [*names, *worked_out]  # so both numbers of `DT = 1 / 50` are the period
    if is_a_gain(names, list(_PATTERNS.values())):
        return None
    words = [words_of(name).strip() for name in names]
    for fact, pattern in _PATTERNS.items():
        if any(map(pattern.search, words)):
            return fact
    if "g" in words and 9 < abs(value) <= 10:
        return _PHYSICAL
    is_the_rate = math.isclose(value * period_s, 1.0, rel_tol=1e-3)
    if is_the_rate and any(map(_RATE.search, words)):
        return _PERIOD
    for fact, values in _BY_VALUE.items():
        if any(math.isclose(abs(value), one, rel_tol=6e-4) for one in values):
            return fact
    if abs(value) == 1 and any(_SIGN.search(one) for one in words):
        return "a sign"
    if 0 < abs(value) <= _TINY:
        return "a guard against rounding"
    nodes = [use.node for use in trail.uses if use.is_scaled and use.is_steady]
    is_the_period = math.isclose(value, period_s, rel_tol=1e-3)
    if is_the_period and any(_is_used_as_a_period(node, flow) for node in nodes):
        return _PERIOD
    if is_the_rate and any(_is_used_as_a_rate(node, flow) for node in nodes):
        return _PERIOD
    if _only_raises(trail, flow):
        return "the limit of a check that raises an error"
    if any(_is_a_link(node, flow) for node in nodes):
        return "the length of a link"
    return _by_surroundings(start, flow) if is_number(start) else None


def _is_fixed(node: Any) -> bool:
    """Whether an expression is arithmetic on constants alone."""
    if isinstance(node, ast.BinOp):
        return _is_fixed(node.left) and _is_fixed(node.right)
    return is_constant(node) or _is_pi(node)


def _by_surroundings(node: Any, flow: Flow) -> str | None:
    parent = flow.parents[node]
    value = node.value
    if isinstance(parent, ast.List | ast.Tuple) and all(map(is_number, parent.elts)):
        return _vector([one.value for one in parent.elts])  # type: ignore[attr-defined]
    if isinstance(parent, ast.List | ast.Tuple) and value in (0, 1, -1):
        is_a_row = isinstance(flow.parents[parent], ast.List | ast.Tuple)
        return _FORMULA if is_a_row or any(map(_is_trigonometry, parent.elts)) else None
    if isinstance(parent, ast.IfExp):
        ends = {getattr(one, "value", None) for one in (parent.body, parent.orelse)}
        return "a sign" if ends == {1, -1} else None
    if isinstance(parent, ast.Compare):
        return None if value else "a test of a sign"
    if isinstance(parent, ast.AugAssign):
        return "a sign" if value == -1 and isinstance(parent.op, ast.Mult) else None
    if value == 1 and is_the_one_of_a_scaling(node, flow):
        return _FORMULA
    if abs(value) == 1 and _is_within_an_arc(node, flow):
        return _FORMULA
    if not isinstance(parent, ast.BinOp):
        return None
    if isinstance(parent.op, ast.Sub):
        is_complement = node is parent.left or _is_trigonometry(parent.left)
        return _FORMULA if value == 1 and is_complement else None
    return _as_a_factor(node, flow) if isinstance(parent.op, ast.Mult | ast.Div) else None


def _as_a_factor(node: Any, flow: Flow) -> str | None:
    parent = flow.parents[node]
    value = node.value
    other = parent.right if node is parent.left else parent.left
    factors = [one for one in _factors(node, flow) if one is not node]
    is_divisor = isinstance(parent.op, ast.Div) and node is parent.right
    if value == -1 or repr(value) == "1":
        return "a sign"
    has_pi = any(map(_is_pi, factors))
    if (has_pi and value in (0.5, 2, 4, 30, 60)) or (is_divisor and value == 1000):
        return _CONVERSION
    if value in (1000, 0.001) and re.search(r"\b(mm|ms)\b", words_of(ast.unparse(other))):
        return _CONVERSION
    if value == (2 if is_divisor else 0.5):
        has_square = any(isinstance(getattr(one, "op", None), ast.Pow) for one in factors)
        is_a_mean = is_divisor and isinstance(getattr(other, "op", None), ast.Add)
        is_half_an_angle = len(factors) == 1 and _is_trigonometry(flow.parents[parent])
        return _FORMULA if has_square or is_a_mean or is_half_an_angle else None
    is_of_links = sum(map(_is_named_as_physical, factors)) > 1
    return _FORMULA if abs(value) == 2 and (is_of_links or _is_of_a_quaternion(other)) else None


def _is_pi(node: Any) -> bool:
    if is_number(node):
        return math.isclose(node.value, math.pi, rel_tol=6e-4)
    return last_name(node).lower() == "pi"


def _is_named_as_physical(node: Any) -> bool:
    return bool(_PATTERNS[_PHYSICAL].search(words_of(last_name(node)).strip()))


def _is_of_a_quaternion(node: Any) -> bool:
    """As the brackets of `2 * (w * z + x * y)` are."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub)):
        return False
    terms = re.split(r" [-+*] ", ast.unparse(node).replace(" ** 2", " * x"))
    return len(terms) == 4 and all(map(_OF_A_QUATERNION.fullmatch, terms))


def _is_within_an_arc(node: Any, flow: Flow) -> bool:
    """As in `acos(clip(c, -1, 1))`, where the limits only keep rounding out."""
    calls = list(itertools.takewhile(lambda one: isinstance(one, ast.Call), flow.ancestors(node)))
    return any(last_name(one.func) in ("acos", "asin", "arccos", "arcsin") for one in calls)


def _only_raises(trail: Trail, flow: Flow) -> bool:
    """As in `if force > 30: raise`. A gain that is checked in that way has other uses too."""
    passed_on = {use.node for _, use in trail.variables}
    nodes = {use.node for use in trail.uses}
    ends = [one for one in nodes - passed_on if flow.parents[one] not in nodes]
    return bool(ends) and all(_is_in_a_check(one, flow) for one in ends)


def _is_in_a_check(node: Any, flow: Flow) -> bool:
    statement = next(one for one in flow.ancestors(node) if isinstance(one, ast.stmt))
    if isinstance(statement, ast.If):
        statement = statement.body[-1]
    return isinstance(statement, ast.Assert | ast.Raise)


def _vector(values: list[float]) -> str | None:
    is_unit = math.isclose(math.hypot(*values), 1.0, abs_tol=0.01)
    if len(values) == 4 and is_unit:
        return "a unit quaternion"
    is_of_signs = set(values) <= {-1, 0, 1} and any(values) and set(values) != {1}
    return (
        "a direction"
        if len(values) > 1 and (is_of_signs or (is_unit and len(values) == 3))
        else None
    )


def _product(node: Any, flow: Flow) -> Any:
    while isinstance(getattr(flow.parents[node], "op", None), ast.Mult | ast.Div | ast.USub):
        if isinstance(flow.parents[node], ast.AugAssign):
            break
        node = flow.parents[node]
    return node


def _factors(node: Any, flow: Flow) -> list[Any]:
    factors = []
    waiting = [_product(node, flow)]
    while waiting:
        one = waiting.pop()
        if isinstance(one, ast.BinOp) and isinstance(one.op, ast.Mult | ast.Div):
            waiting += [one.left, one.right]
        else:
            factors.append(one)
    return factors


def _is_used_as_a_period(node: Any, flow: Flow) -> bool:
    """As in `total += error * 0.05`, `time += 0.05`, `steps * 0.05` or `(error - last) / 0.05`."""
    parent = flow.parents[node]
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div):
        return node is parent.right
    factors = [one for one in _factors(node, flow) if one is not node]
    if any(flow.is_counter(flow.variable(one)) for one in factors):
        return True
    total = flow.parents[_product(node, flow)]
    if isinstance(total, ast.AugAssign):
        summed: ast.expr = total.target
    elif isinstance(total, ast.BinOp):
        targets = getattr(flow.parents[total], "targets", ())
        summed = total.left
        if ast.unparse(summed) not in map(ast.unparse, targets):
            return False
    else:
        return False
    return bool(factors or _CLOCK.search(words_of(last_name(summed))))


def _is_used_as_a_rate(node: Any, flow: Flow) -> bool:
    """As in `steps / 20`, or `(error - last) * 20`."""
    parent = flow.parents[node]
    if not isinstance(parent, ast.BinOp):
        return False
    if isinstance(parent.op, ast.Div):
        return node is parent.right and flow.is_counter(flow.variable(parent.left))
    other = parent.right if node is parent.left else parent.left
    is_a_change = isinstance(other, ast.BinOp) and isinstance(other.op, ast.Sub)
    earlier = words_of(last_name(other.right)) if is_a_change else ""  # type: ignore[attr-defined]
    return isinstance(parent.op, ast.Mult) and bool(_EARLIER.search(earlier))


def _is_a_link(node: Any, flow: Flow) -> bool:
    """As in `0.3 * cos(q1) + 0.25 * cos(q1 + q2)`."""
    if not any(map(_is_trigonometry, _factors(node, flow))):
        return False
    total = _product(node, flow)
    while isinstance(flow.parents[total], ast.BinOp):
        total = flow.parents[total]
    angles = [ast.unparse(one.args[0]) for one in ast.walk(total) if _is_trigonometry(one)]  # type: ignore[attr-defined]
    return any(longer.startswith(f"{angle} + ") for angle in angles for longer in angles)


def _is_trigonometry(node: Any) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) in ("sin", "cos") and bool(node.args)
