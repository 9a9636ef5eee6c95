"""Reads from a controller's source which of its numbers are caps, and which must stay whole."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from typing import Any

# The way in which a cap may move: to smaller values, to larger ones, or towards zero.
DOWN, UP, INWARDS = "down", "up", "inwards"

_CEILING = re.compile(
    r"\b(\w?max|maximum|max(speed|vel\w*|acc\w*|force|torque|step|rate|output)|most|upper|ceiling)\b"
)
_FLOOR = re.compile(r"\b(\w?min|minimum|least|lower|floor|clearance|margin|keepout)\b")
_LIMIT = re.compile(r"\b(\w*limits?|\w?lim|caps?|clip|clamp|bounds?|sat|saturation|windup)\b")
_GAIN = re.compile(r"\b(gains?|k[pidvf]?|stiffness|damping)\b")
_COUNT = re.compile(
    r"\b(n|num|number|count|steps|size|length|window|horizon|iterations|order|seed|index|id|mode)\b"
)
_CLIPPING = re.compile(r"clip|clamp|satur|limit|constrain|bound")
_LEAST_OF = ("min", "minimum", "fmin")
_GREATEST_OF = ("max", "maximum", "fmax")
_TAKE_FRACTIONS = (*_LEAST_OF, *_GREATEST_OF, "float", "abs", "sqrt", "array", "asarray", "diag")
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Argument:
    """One argument of a function or class, and the places where its source uses it.

    Without source, as for a function typed at a prompt, only the name tells.
    """

    def __init__(self, controller: Any, name: str) -> None:
        self._words = re.sub(r"(?<=[a-z])(?=[A-Z\d])|_", " ", name).lower()
        self._nodes = [node for tree in _sources(controller) for node in ast.walk(tree)]
        self._parents = {
            child: node for node in self._nodes for child in ast.iter_child_nodes(node)
        }
        self._aliases = {name}
        for target, value in 2 * list(self._assignments()):  # twice, for an alias of an alias
            if self._sign(value) == 1:
                self._aliases.add(_name(target))

    def tightening(self) -> set[str]:
        """Return the ways in which it would tighten a cap. The set is empty if it is none."""
        ways = {way for node in self._nodes for way in self._capped_by(node)}
        if ways or _GAIN.search(self._words):
            return ways
        if _FLOOR.search(self._words):
            return {UP}
        if _CEILING.search(self._words):
            return {DOWN}
        return {INWARDS} if _LIMIT.search(self._words) else set()

    def takes_fractions(self) -> bool:
        """Return whether a whole number, as in `gain=3`, may as well be any other number."""
        uses = [
            self._use(node)
            for node in self._nodes
            if _name(node) in self._aliases and isinstance(getattr(node, "ctx", None), ast.Load)
        ]
        if "whole" in uses:
            return False
        if _GAIN.search(self._words):
            return True
        return "real" in uses and "unknown" not in uses and not _COUNT.search(self._words)

    def _assignments(self) -> Iterator[tuple[ast.AST, ast.AST]]:
        for node in self._nodes:
            if isinstance(node, ast.AnnAssign) and node.value is not None:
                yield node.target, node.value
            for target in node.targets if isinstance(node, ast.Assign) else ():
                value = node.value  # type: ignore[attr-defined]
                if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                    yield from zip(target.elts, value.elts, strict=False)
                elif _name(target):
                    yield target, value

    def _sign(self, node: ast.AST) -> int:
        """Return 1 if an expression is the argument times constants, -1 for minus that, else 0."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._sign(node.operand)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
            if _is_constant(node.right):
                return self._sign(node.left)
            is_scaled = _is_constant(node.left) and isinstance(node.op, ast.Mult)
            return self._sign(node.right) if is_scaled else 0
        if isinstance(node, ast.Call) and _name(node.func) in ("float", "radians", "deg2rad"):
            return self._sign(node.args[0]) if node.args else 0
        return int(_name(node) in self._aliases)

    def _capped_by(self, node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Call):
            yield from self._capped_by_call(node)
        elif isinstance(node, ast.If | ast.IfExp) and isinstance(node.test, ast.Compare):
            yield from self._capped_by_branch(node.test, node.body)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            for factor, other in ((node.left, node.right), (node.right, node.left)):
                is_smooth = isinstance(other, ast.Call) and _name(other.func) == "tanh"
                if is_smooth and self._sign(factor) and not _GAIN.search(self._words):
                    yield INWARDS

    def _capped_by_call(self, call: ast.Call) -> Iterator[str]:
        called = _name(call.func)
        values = [*call.args, *(keyword.value for keyword in call.keywords)]
        if called in (*_LEAST_OF, *_GREATEST_OF) and len(values) > 1:
            is_ceiling = called in _LEAST_OF
            for value in values:
                if self._sign(value):
                    yield DOWN if is_ceiling == (self._sign(value) > 0) else UP
                # As in min(1, cap / size) and max(1, size / cap).
                elif isinstance(value, ast.BinOp) and isinstance(value.op, ast.Div):
                    cap = value.left if is_ceiling else value.right
                    if self._sign(cap):
                        yield INWARDS
        elif _CLIPPING.search(called) and len(values) > 1:
            low, high = self._sign(values[-2]), self._sign(values[-1])
            if low:
                yield UP if low > 0 else DOWN
            if high:
                yield INWARDS if call.keywords or len(values) == 2 else DOWN if high > 0 else UP

    def _capped_by_branch(self, test: ast.Compare, body: Any) -> Iterator[str]:
        """As in `if speed > top: speed = top`."""
        lines = body if isinstance(body, list) else [body]
        is_applied = any(_name(node) in self._aliases for line in lines for node in ast.walk(line))
        if not (is_applied and isinstance(test.ops[0], _ORDERINGS)):
            return
        is_above = 1 if isinstance(test.ops[0], ast.Gt | ast.GtE) else -1
        side = is_above * (self._sign(test.comparators[0]) - self._sign(test.left))
        if side:
            yield DOWN if side > 0 else UP

    def _use(self, node: ast.AST) -> str:
        """Follow a value outwards to say whether it must be "whole", is "real", or "unknown"."""
        parent = self._parents[node]
        if isinstance(parent, ast.BinOp):
            other = parent.right if node is parent.left else parent.left
            repeats = isinstance(other, ast.List | ast.Tuple)
            if repeats or not isinstance(parent.op, _ARITHMETIC):
                is_base = isinstance(parent.op, ast.Pow) and node is parent.left
                return "real" if is_base else "whole"
            is_scaling = isinstance(parent.op, ast.Mult | ast.Div) and not _is_constant(other)
            outer = self._use(parent)
            return "real" if outer == "stored" or (is_scaling and outer != "whole") else outer
        if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
            return self._use(parent)
        if isinstance(parent, ast.Subscript):
            return "whole"
        if isinstance(parent, ast.Slice | ast.If | ast.IfExp | ast.While | ast.BoolOp):
            return "whole" if isinstance(parent, ast.Slice) else "unknown"
        if isinstance(parent, ast.Compare):
            return "real" if isinstance(parent.ops[0], _ORDERINGS) else "whole"
        if isinstance(parent, ast.Tuple | ast.List | ast.keyword):
            return self._use(parent)
        if isinstance(parent, ast.Call):
            called = _name(parent.func)
            if called in ("range", "zeros", "ones", "deque", "linspace"):
                return "whole"
            is_known = called in _TAKE_FRACTIONS or _CLIPPING.search(called)
            return "real" if is_known else "unknown"
        if isinstance(parent, ast.Return | ast.AugAssign):
            return "real"
        return "stored" if isinstance(parent, ast.Assign | ast.AnnAssign) else "unknown"


def _sources(controller: Any) -> Iterator[ast.AST]:
    """Yield the source of a function, or of a class and its parents."""
    controller = getattr(controller, "__self__", controller)
    kind = controller if inspect.isclass(controller) else type(controller)
    for one in [controller] if inspect.isfunction(controller) else kind.__mro__[:-1]:
        try:
            yield ast.parse(textwrap.dedent(inspect.getsource(one)))
        except (OSError, TypeError, SyntaxError):
            continue


def _name(node: ast.AST) -> str:
    """Return the name of a variable, or the last part of an attribute, as `gain` of `self.gain`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _is_constant(node: ast.AST) -> bool:
    name = _name(node)
    return isinstance(node, ast.Constant) or (name.isupper() and len(name) > 1) or name == "dt"
