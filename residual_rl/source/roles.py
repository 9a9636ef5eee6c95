"""Decides from its names and its uses whether a number may be retuned, and how far."""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from residual_rl.core.base_policy import Tunable
from residual_rl.source import caps
from residual_rl.source.facts import fact_behind
from residual_rl.source.files import CONSTRUCTORS, is_number, last_name
from residual_rl.source.flow import Flow, Trail, Use, is_counting

_TUNED_WITHIN = 4.0  # times a number, either way
_LABEL = "a label"
_SHAPE = "a shape or a count"
_SHAPING = (
    *("range", "arange", "zeros", "ones", "empty", "eye", "identity", "reshape", "tile", "repeat"),
    *("split", "roll", "default_rng", "seed", "RandomState", "Random", "pop", "squeeze"),
    *("unsqueeze", "expand_dims", "view", "insert", "delete", "transpose", "permute"),
)
# The first argument of these is data.
_SHAPING_LATER = ("round", "deque", "enumerate", "take", "pad", "stack", "concatenate", "norm")
_POWERS = ("pow", "power", "float_power", "matrix_power")
_MAKE_A_FRACTION = ("float", "radians", "deg2rad")
_SHAPING_KEYWORDS = ("axis", "dim", "maxlen", "shape", "size", "ord", "num", "ndmin", "seed")
_TAKE_FRACTIONS = (
    *(*caps.LEAST_OF, *caps.GREATEST_OF, "abs", "sqrt", "where", "interp", "tanh"),
    *("dot", "matmul", "multiply", "hstack", "concatenate"),
)
_COUNT = re.compile(
    r"\b(n|num|number|count|size|window|horizon|iterations|order|seed|index|idx|id|dim|dof)\b"
)
_PHASE = re.compile(r"\b(phase|state|stage|mode|status)\b")
_STEPS = re.compile(r"\b(steps|ticks|frames|wait|dwell|patience)\b")
_SHARE = re.compile(
    r"\b(alpha|beta|share|fraction|frac|blend|mix|smoothing|decay|duty|leak|forgetting|discount)\b"
)


@dataclass(frozen=True)
class Role:
    """What a number does.

    Attributes:
        what: in a few words, for `check`.
        tunable: its range, or None if it is left alone.
        is_structure: whether another value would make another program, as for an index.
    """

    what: str
    tunable: Tunable | None = None
    is_structure: bool = False


class Roles:
    """The roles of the numbers in some code.

    Args:
        flow: of that code.
        period_s: the task's control period.
        is_discrete: whether the task's actions are choices, which a controller names by number.
        is_an_instance: whether the controller is given ready-made, so that no constructor runs.
    """

    def __init__(
        self, flow: Flow, period_s: float, is_discrete: bool, is_an_instance: bool = False
    ) -> None:
        self._is_an_instance = is_an_instance
        self._flow = flow
        self._period_s = period_s
        self._is_discrete = is_discrete

    def of(self, start: Any, value: float, name: str = "", usual_size: float = 1.0) -> Role:
        """Return the role of a number.

        Args:
            start: its node, or that of the argument which has it. None if there is no source.
            value: the number.
            name: that of the argument, if it is one.
            usual_size: of the code's other numbers. A zero that stands alone may move this far.
        """
        trail = Trail() if start is None else self._flow.trail(start)
        held = [variable[1] for variable, use in trail.variables if use.is_scaled and use.is_steady]
        names = [one for one in dict.fromkeys([name, *held]) if one and not one.endswith("()")]
        words = " | ".join(map(caps.words_of, names))
        is_int = type(value) is int
        if is_int and self._is_one_of_a_numbering(start) and not caps.GAIN.search(words):
            return Role(_LABEL, is_structure=True)
        is_wait = is_int and value > 1 and self._is_a_wait(value, words, trail)
        structure = self._structure(trail, is_int, is_wait, words)
        if structure:
            return Role(structure, is_structure=True)
        if not math.isfinite(value):
            return Role("not finite")
        fact = fact_behind(start, value, names, trail, self._flow, self._period_s)
        if fact and not is_wait:
            return Role(fact)
        if not is_wait and self._starts_a_state(value, trail):
            return Role("where a state starts")
        if self._is_an_instance and self._is_used_by_a_constructor(trail):
            return Role("used when the instance was made; pass its class to have it searched")
        is_gain = bool(caps.GAIN.search(words))
        if is_int and not (is_wait or is_gain or self._takes_fractions(trail, words)):
            return Role("a whole number that may count or choose")
        ways = caps.tightening(value, names, trail, self._flow)
        if len(ways) > 1 or (ways and not value):
            return Role("a cap that cannot tighten")
        if not value:
            size = self._size_beside(start) or usual_size
            return Role("a zero", Tunable(0.0, 0.0 if is_gain else -size, size))
        what = "a number of steps" if is_wait else "a gain or an offset"
        low, high = sorted((value / _TUNED_WITHIN, value * _TUNED_WITHIN))
        if is_wait:
            low = max(round(low), 1)
        elif 0 < value <= 1 and (_SHARE.search(words) or self._is_a_share(value, trail)):
            what = "a share"
            high = min(high, 1.0)
        tunable = Tunable(
            float(value), low, high, caps.DOWN not in ways, caps.UP not in ways, is_wait
        )
        return Role("a cap, which may only tighten" if ways else what, tunable)

    def _structure(self, trail: Trail, is_int: bool, is_wait: bool, words: str) -> str | None:
        for use in trail.uses:
            is_itself = use.is_scaled and (is_int or use.is_steady)
            found = self._structure_at(use, is_int, is_wait) if is_int or is_itself else None
            if found and (is_itself or found in ("an index", _SHAPE)):
                return found
        return _LABEL if is_int and not is_wait and _PHASE.search(words) else None

    def _structure_at(self, use: Use, is_int: bool, is_wait: bool) -> str | None:
        node = use.node
        parent = self._flow.parents[use.node]
        if _is_the_exponent(node, parent):
            return "an exponent"
        if isinstance(parent, ast.Compare) and not is_wait:
            others = [one for one in (parent.left, *parent.comparators) if one is not node]
            if isinstance(parent.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                return _LABEL
            if is_int and any(_PHASE.search(caps.words_of(last_name(one))) for one in others):
                return _LABEL
            if any(last_name(getattr(one, "func", None)) == "len" for one in others):
                return _SHAPE
        if isinstance(parent, ast.MatchValue | ast.Set) or self._is_in_an_enum(node):
            return _LABEL
        if isinstance(parent, ast.Dict) and node in parent.keys:
            return _LABEL
        if not is_int:
            return None
        if isinstance(parent, ast.Slice) or node is getattr(parent, "slice", None):
            return "an index"
        counted = getattr(parent, "target", getattr(parent, "left", None))
        if is_counting(parent, last_name(counted)) and node is not counted:
            is_step = self._flow.is_counter(self._flow.variable(counted))
            return "the step of a counter" if is_step else None
        return _SHAPE if self._shapes(node, parent, is_wait) else None

    def _shapes(self, node: Any, parent: Any, is_wait: bool) -> bool:
        if isinstance(parent, ast.keyword):
            return parent.arg in _SHAPING_KEYWORDS
        if isinstance(parent, ast.Call) and node in parent.args:
            called = last_name(parent.func)
            position = parent.args.index(node)
            if called in _SHAPING:
                return not self._counts_yields(node)
            is_a_shape = (called, position) in (("full", 0), ("linspace", 2))
            return is_a_shape or (called in _SHAPING_LATER and position > 0)
        if not isinstance(parent, ast.BinOp):
            return False
        other = parent.right if node is parent.left else parent.left
        if isinstance(other, ast.List | ast.Tuple) and isinstance(parent.op, ast.Mult):
            return True
        is_bitwise = isinstance(parent.op, ast.BitAnd | ast.BitOr | ast.LShift | ast.RShift)
        is_divisor = isinstance(parent.op, ast.Mod | ast.FloorDiv) and node is parent.right
        return is_bitwise or (is_divisor and not is_wait)

    def _counts_yields(self, node: Any) -> bool:
        """As in `for _ in range(10): yield action`, which is how a generator waits."""
        call = self._flow.parents[node]
        if not (isinstance(call, ast.Call) and last_name(call.func) == "range"):
            return False
        loop = self._flow.parents[call]
        if not (isinstance(loop, ast.For) and call.args == [node]):
            return False
        inside = [one for line in loop.body for one in ast.walk(line)]
        indices = (one.slice for one in inside if isinstance(one, ast.Subscript))
        in_indices = {last_name(one) for index in indices for one in ast.walk(index)} - {""}
        pauses = any(isinstance(one, ast.Yield | ast.Await) for one in inside)
        return pauses and last_name(loop.target) not in in_indices

    def _is_one_of_a_numbering(self, node: Any) -> bool:
        """As in `REACH, GRASP, LIFT = 0, 1, 2`."""
        row: Any = self._flow.parents.get(node)
        targets = getattr(self._flow.parents.get(row), "targets", [None])
        if not (isinstance(row, ast.Tuple) and isinstance(targets[0], ast.Tuple)):
            return False
        values = [getattr(one, "value", None) for one in row.elts]
        count = len(values)
        return count > 2 and values in (list(range(count)), list(range(1, count + 1)))

    def _is_in_an_enum(self, node: Any) -> bool:
        owner = self._flow.parents.get(self._flow.parents[node])
        return any(
            last_name(base).endswith(("Enum", "Flag")) for base in getattr(owner, "bases", ())
        )

    def _is_a_wait(self, value: float, words: str, trail: Trail) -> bool:
        """Whether it is set against a count of steps, or is where a countdown starts."""
        if any(use.is_scaled and self._counts_yields(use.node) for use in trail.uses):
            return True
        variables = [variable for variable, use in trail.variables if use.is_scaled]
        for use in trail.uses:
            parent = self._flow.parents[use.node]
            is_period = isinstance(getattr(parent, "op", None), ast.Mod) and value > 2
            if use.is_scaled and (isinstance(parent, ast.Compare) or is_period):
                variables += map(self._flow.variable, ast.iter_child_nodes(parent))  # type: ignore[arg-type]
        counters = [one[1] for one in variables if self._flow.is_counter(one)]
        if counters:
            return not any(_PHASE.fullmatch(caps.words_of(name).strip()) for name in counters)
        return bool(_STEPS.search(words))

    def _starts_a_state(self, value: float, trail: Trail) -> bool:
        for variable, use in trail.variables[:1]:
            changes = self._flow.changes(variable)
            statement = self._flow.parents.get(use.node)
            is_set = isinstance(statement, ast.Assign | ast.AnnAssign | ast.Dict)
            if not (use.is_scaled and changes and is_set):
                continue
            is_in_a_branch = isinstance(self._flow.parents[statement], ast.If)
            outlasts_a_step = variable[0] is None
            is_summed = any(isinstance(one, ast.AugAssign) for one in changes)
            if not value:
                return outlasts_a_step or is_summed or not is_in_a_branch
            return outlasts_a_step and not is_in_a_branch
        return False

    def _is_used_by_a_constructor(self, trail: Trail) -> bool:
        steady = (use.node for use in trail.uses if use.is_steady)
        around = (one for node in steady for one in self._flow.ancestors(node))
        return any(getattr(one, "name", "") in CONSTRUCTORS for one in around)

    def _takes_fractions(self, trail: Trail, words: str) -> bool:
        """Whether a whole number, as in `3 * error`, may as well be any other."""
        around = self._flow.parents[trail.uses[0].node] if trail.uses else None
        if last_name(getattr(around, "func", None)) in _MAKE_A_FRACTION:
            return True
        uses = {self._kind_of(use) for use in trail.uses if use.is_scaled}
        is_a_choice = self._is_discrete and "command" in uses
        return bool(uses - {""}) and not (is_a_choice or "unknown" in uses or _COUNT.search(words))

    def _kind_of(self, use: Use) -> str:
        node = use.node
        parent = self._flow.parents[use.node]
        if isinstance(parent, ast.BinOp | ast.Compare | ast.AugAssign):
            return "sum"
        is_a_list = isinstance(node, ast.List | ast.Tuple)
        if isinstance(parent, ast.Return | ast.Yield):
            return "command"
        if node is getattr(parent, "test", None) or isinstance(parent, ast.BoolOp):
            return "unknown" if use.is_steady else ""
        call = self._flow.parents[parent] if isinstance(parent, ast.keyword) else parent
        if not isinstance(call, ast.Call) or self._flow.knows(call):
            return "command" if is_a_list else ""
        called = last_name(call.func)
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        has_fractions = any(type(getattr(one, "value", None)) is float for one in given)
        if called in _TAKE_FRACTIONS or caps.CLIPPING.search(called) or has_fractions:
            return "sum"
        return "unknown" if use.is_steady else ""

    def _is_a_share(self, value: float, trail: Trail) -> bool:
        """As in `(1 - a) * old`, in `total *= 0.9`, and as the weights of a filter are."""
        for node in (use.node for use in trail.uses if use.is_scaled and use.is_steady):
            parent = self._flow.parents[node]
            if _complement_of(parent) is node:
                return True
            is_a_factor = isinstance(getattr(parent, "op", None), ast.Mult)
            if is_a_factor and (isinstance(parent, ast.AugAssign) or self._filters(node, value)):
                return True
        return False

    def _filters(self, weight: Any, value: float) -> bool:
        """As in `old = 0.9 * old + 0.1 * new`, and in `old += 0.1 * (new - old)`."""
        product = self._flow.parents[weight]
        other = product.right if weight is product.left else product.left
        total = self._flow.parents[product]
        statement = total if isinstance(total, ast.stmt) else self._flow.parents[total]
        targets = [statement.target] if isinstance(statement, ast.AugAssign) else []
        if total is not statement:
            targets = getattr(statement, "targets", [])
        kept = [ast.unparse(one) for one in targets]
        if isinstance(other, ast.BinOp) and isinstance(other.op, ast.Sub):
            is_added = isinstance(getattr(total, "op", None), ast.Add)
            if is_added and ast.unparse(other.right) in kept:
                return True
        if total is statement:
            return False
        nodes = list(ast.walk(total))
        weights = [one.value for one in nodes if is_number(one)]  # type: ignore[attr-defined]
        is_blend = len(weights) == 2 and math.isclose(sum(weights), 1.0)
        is_blend |= any(getattr(_complement_of(one), "value", None) == value for one in nodes)
        is_filter = any(one in ast.unparse(total) for one in kept)
        return ast.unparse(other) in kept or (is_filter and is_blend)

    def _size_beside(self, start: Any) -> float:
        entries = getattr(self._flow.parents.get(start), "elts", ())
        return float(max((abs(one.value) for one in entries if is_number(one)), default=0))


def _is_the_exponent(node: Any, parent: Any) -> bool:
    if isinstance(parent, ast.Call):
        return last_name(parent.func) in _POWERS and node in parent.args[-1:]
    is_a_power = isinstance(getattr(parent, "op", None), ast.Pow)
    return is_a_power and node is (parent.right if isinstance(parent, ast.BinOp) else parent.value)


def _complement_of(node: Any) -> Any:
    """Return the `a` of `1 - a`, or None."""
    is_a_difference = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)
    return node.right if is_a_difference and is_number(node.left) and node.left.value == 1 else None
