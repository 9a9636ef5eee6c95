"""Tells the numbers that state a fact, about the robot or about mathematics, from its gains."""

import ast
import math
import re
from collections.abc import Sequence
from typing import Any

from residual_rl.source.caps import GAIN, is_the_one_of_a_scaling, words_of
from residual_rl.source.files import is_number, last_name
from residual_rl.source.flow import Flow, Trail

_PERIOD = "the control period"
_PHYSICAL = "a physical fact"
_CONVERSION = "a unit conversion"
_BY_NAME = {
    _PERIOD: r"\b(dt|timestep|time step|fps|(control|loop|sampl\w+) "
    r"(period|rate|freq\w*|time|hz))\b|^(period( s)?|(rate )?hz|ts)$",
    _PHYSICAL: r"\b(mass(es)?|inertia|gravity|wheelbase|links?|dh|gear ratio|track width"
    r"|wheel (radius|diameter|base|separation)|(arm|leg|pole|rod|thigh|shin|calf|tool) len\w*)\b"
    r"|^(g|l|l \d|m \d?|len \d|lengths?( \d)?|upper arm|forearm|thigh|shin|calf)$",
    _CONVERSION: r"\b(mm|cm|m|deg|rad|rpm|ticks?|counts?|ms|s) ?(to|2|per) ?"
    r"(mm|cm|m|deg|rad|rev|rpm|ticks?|counts?|ms)\b|^(pi|two pi)$",
}
_BY_VALUE = {
    _PHYSICAL: (9.8, 9.81, 9.80665),
    _CONVERSION: (math.pi, 2 * math.pi, math.pi / 2, 180 / math.pi, math.pi / 180, 25.4, 0.0254),
}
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
    words = [words_of(name).strip() for name in names]
    if any(GAIN.search(one) for one in words):
        return None
    for fact, pattern in _BY_NAME.items():
        if any(re.search(pattern, one) for one in words):
            return fact
    for fact, values in _BY_VALUE.items():
        if any(math.isclose(abs(value), one, rel_tol=6e-4) for one in values):
            return fact
    if abs(value) == 1 and any(_SIGN.search(one) for one in words):
        return "a sign"
    if 0 < abs(value) <= _TINY:
        return "a guard against rounding"
    nodes = [use.node for use in trail.uses if use.is_scaled and use.is_steady]
    if any(_is_the_period(node, value, flow, period_s) for node in nodes):
        return _PERIOD
    if any(_is_a_link(node, flow) for node in nodes):
        return "the length of a link"
    return _by_surroundings(start, flow) if is_number(start) else None


def _by_surroundings(node: Any, flow: Flow) -> str | None:
    parent = flow.parents[node]
    value = node.value
    if isinstance(parent, ast.List | ast.Tuple) and all(map(is_number, parent.elts)):
        return _vector([one.value for one in parent.elts])  # type: ignore[attr-defined]
    if isinstance(parent, ast.List | ast.Tuple) and value in (0, 1, -1):
        is_a_row = isinstance(flow.parents[parent], ast.List | ast.Tuple)
        return "part of a formula" if is_a_row or any(map(_is_trigonometry, parent.elts)) else None
    if isinstance(parent, ast.IfExp):
        ends = {getattr(one, "value", None) for one in (parent.body, parent.orelse)}
        return "a sign" if ends == {1, -1} else None
    if isinstance(parent, ast.Compare):
        return None if value else "a test of a sign"
    if value == 1 and is_the_one_of_a_scaling(node, flow):
        return "part of a formula"
    if not isinstance(parent, ast.BinOp):
        return None
    other = parent.right if node is parent.left else parent.left
    if isinstance(parent.op, ast.Sub):
        is_complement = node is parent.left or _is_trigonometry(other)
        return "part of a formula" if value == 1 and is_complement else None
    if not isinstance(parent.op, ast.Mult | ast.Div):
        return None
    factors = _factors(node, flow)
    is_divisor = isinstance(parent.op, ast.Div) and node is parent.right
    if value == -1 or repr(value) == "1":
        return "a sign"
    has_pi = any(last_name(one).lower() == "pi" for one in factors)
    if (has_pi and value in (0.5, 2, 4, 180, 360)) or (is_divisor and value in (1000, 180)):
        return _CONVERSION
    if value in (1000, 0.001) and re.search(r"\b(mm|ms)\b", words_of(ast.unparse(other))):
        return _CONVERSION
    has_square = any(isinstance(getattr(one, "op", None), ast.Pow) for one in factors)
    is_a_mean = is_divisor and isinstance(getattr(other, "op", None), ast.Add)
    is_half = value == (2 if is_divisor else 0.5)
    return "part of a formula" if is_half and (has_square or is_a_mean) else None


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


def _is_the_period(node: Any, value: float, flow: Flow, period_s: float) -> bool:
    """As in `total += error * 0.05`, or `(error - last) / 0.05`, where a step takes 0.05 s."""
    parent = flow.parents[node]
    if not (math.isclose(value, period_s, rel_tol=1e-3) and isinstance(parent, ast.BinOp)):
        return False
    if isinstance(parent.op, ast.Div):
        return node is parent.right
    total = flow.parents[_product(node, flow)]
    if isinstance(total, ast.BinOp):
        targets = getattr(flow.parents[total], "targets", ())
        is_summed = ast.unparse(total.left) in map(ast.unparse, targets)
    else:
        is_summed = isinstance(total, ast.AugAssign)
    return isinstance(parent.op, ast.Mult) and is_summed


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
