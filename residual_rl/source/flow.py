"""Follows a number from where it is written, through variables and calls, to where it is used."""

import ast
import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from residual_rl.source.files import (
    CONSTRUCTORS,
    FUNCTIONS,
    SourceFile,
    is_number,
    is_read,
    key_of,
    last_name,
)
from residual_rl.source.statements import local_names

# A variable is its function and its name. Attributes, keys and globals go by their name alone.
Variable = tuple[Any, str]
_KEEP_A_VALUE = (
    *("float", "radians", "deg2rad", "array", "asarray", "diag", "tensor", "float32", "float64"),
    *("list", "tuple", "copy"),
)
_FILL = ("full", "full_like")  # these keep their second argument
_CHOOSE = ("min", "max", "abs")
_LOWER_END = re.compile(r"(^|_)(lo|low|lower|min|minimum)($|_)", re.IGNORECASE)
_DEEPEST_LIST = 3


@dataclass(frozen=True)
class Use:
    """An expression whose value depends on the number.

    Attributes:
        sign: 1 if it rises with the number, -1 if it falls, and 0 if the source does not tell.
        is_scaled: whether it is the number times constants, and no sum or other product.
        is_steady: whether no variable on the way is ever given a value that was worked out.
        entries: the number's position in each list around it, from the outermost.
    """

    node: Any
    sign: int = 1
    is_scaled: bool = True
    is_steady: bool = True
    entries: tuple[int, ...] = ()

    @property
    def entry(self) -> int | None:
        """The number's position, if the expression is a list."""
        return self.entries[0] if self.entries else None

    def unpacked(self) -> "Use":
        """Return the use of the entry that holds the number."""
        return dataclasses.replace(self, entries=self.entries[1:])


@dataclass
class Trail:
    """The uses of a number, and each variable that holds it, with the use that it was given."""

    uses: list[Use] = dataclasses.field(default_factory=list)
    variables: list[tuple[Variable, Use]] = dataclasses.field(default_factory=list)


class Flow:
    """Which expressions read each variable of some code, and which set it."""

    def __init__(self, code: Sequence[tuple[SourceFile, Any]]) -> None:
        self.parents: dict[Any, Any] = {}
        self._variables: dict[Any, Variable] = {}
        self._loads: dict[Variable, list[Any]] = collections.defaultdict(list)
        self._stores: dict[Variable, list[Any]] = collections.defaultdict(list)
        self._parameters: dict[str, list[Variable]] = {}
        self._inputs: set[Variable] = set()  # arguments that every caller must give
        for file in {file for file, _ in code}:
            self.parents |= file.parents
        for _, root in code:
            self._note(root)

    def _note(self, root: Any) -> None:
        is_function = isinstance(root, FUNCTIONS)
        own = local_names(root) if is_function else set()
        for node in ast.walk(root):
            name = node.arg if isinstance(node, ast.arg) else last_name(node)
            if isinstance(node, ast.Call):
                self._loads[None, f"{last_name(node.func)}()"].append(node)
            if not name:
                continue
            is_local = name in own and isinstance(node, ast.Name | ast.arg)
            variable = self._variables[node] = (root if is_local else None, name)
            if is_read(node):
                self._loads[variable].append(node)
            elif not isinstance(node, ast.arg):
                self._stores[variable].append(node)
        owner = self.parents[root]
        in_class = isinstance(owner, ast.ClassDef)
        if is_function:
            given = (*root.args.posonlyargs, *root.args.args, *root.args.kwonlyargs)
            defaults = filter(None, (*root.args.defaults, *root.args.kw_defaults))
            optional = {argument_of(root.args, default) for default in defaults}
            self._inputs |= {(root, one.arg) for one in given if one not in optional}
            called = owner.name if in_class and root.name == "__init__" else root.name
            self._parameters[called] = [
                (root, a.arg) for a in given if a.arg not in ("self", "cls")
            ]
        elif in_class and isinstance(root, ast.AnnAssign):  # a dataclass's field
            self._parameters.setdefault(owner.name, []).append((None, last_name(root.target)))

    def variable(self, node: Any) -> Variable | None:
        """Return the variable that an expression is, or is an entry of."""
        while node not in self._variables and isinstance(node, ast.Subscript):
            node = node.value
        return self._variables.get(node)

    def changes(self, variable: Variable | None) -> list[Any]:
        """Return the statements that give a variable, or an entry of it, a value that may vary."""
        if variable is None:
            return []
        entries = (self.parents[node] for node in self._loads[variable])
        stores = [one for one in entries if isinstance(getattr(one, "ctx", None), ast.Store)]
        stores = [one for one in stores if isinstance(one, ast.Subscript)]
        statements = (self._statement(node) for node in (*self._stores[variable], *stores))
        if variable in self._inputs:
            return list(statements)
        is_set_once = len(self._stores[variable]) + len(stores) <= 1
        return [
            one
            for one in statements
            if isinstance(one, ast.AugAssign) or not (is_set_once or self._sets_a_constant(one))
        ]

    def is_counter(self, variable: Variable | None) -> bool:
        """Whether it goes up or down by one, as in `self.steps += 1`."""
        return variable is not None and any(
            is_counting(node, variable[1])
            for statement in self.changes(variable)
            for node in ast.walk(statement)
        )

    def constant_behind(self, node: Any) -> tuple[Any, bool]:
        """Return the one number that a variable is set to, if any, and whether it is read once."""
        variable = self._variables.get(node)
        if variable is None or len(self._stores[variable]) != 1:
            return None, False
        target = self._stores[variable][0]
        value = getattr(self._statement(target), "value", None)
        targets = getattr(self.parents[target], "elts", ())
        if targets and len(targets) == len(getattr(value, "elts", ())):
            value = value.elts[targets.index(target)]  # type: ignore[union-attr]
        return value if is_number(value) else None, len(self._loads[variable]) == 1

    def trail(self, start: Any) -> Trail:
        """Follow a number, or a function's argument."""
        trail = Trail()
        waiting = [Use(start)]
        if isinstance(start, ast.arg):
            waiting = list(self._through(self._variables[start], Use(start), trail))
        seen = set()
        while waiting:
            use = waiting.pop(0)
            if use not in seen:
                seen.add(use)
                trail.uses.append(use)
                waiting += self._next(use, trail)
        return trail

    def _next(self, use: Use, trail: Trail) -> Iterator[Use]:
        node = use.node
        parent = self.parents[use.node]
        outer = dataclasses.replace(use, node=parent)
        if isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub):
            yield dataclasses.replace(outer, sign=-use.sign)
        elif isinstance(parent, ast.BinOp):
            yield after_arithmetic(outer, node)
        elif isinstance(parent, ast.IfExp) and node is not parent.test:
            yield outer
        elif isinstance(parent, ast.List | ast.Tuple):
            entries = (parent.elts.index(node), *use.entries)
            yield dataclasses.replace(outer, entries=entries[:_DEEPEST_LIST])
        elif isinstance(parent, ast.Dict) and node in parent.values and not key_of(parent, node):
            yield dataclasses.replace(outer, entries=())
        elif isinstance(parent, ast.Subscript) and node is parent.value:
            yield from _after_indexing(outer)
        elif isinstance(parent, ast.Call) and node in parent.args:
            yield from _after_a_call(outer, parent.args.index(node))
        for variable, given in self._receivers(use):
            yield from self._through(variable, given, trail)

    def _through(self, variable: Variable, use: Use, trail: Trail) -> Iterator[Use]:
        trail.variables.append((variable, use))
        is_steady = use.is_steady and not self.changes(variable)
        for node in self._loads[variable]:
            yield dataclasses.replace(use, node=node, is_steady=is_steady)

    def _receivers(self, use: Use) -> Iterator[tuple[Variable, Use]]:
        """Yield each variable to which an expression is handed."""
        node = use.node
        parent = self.parents[use.node]
        if isinstance(parent, ast.Assign | ast.AnnAssign) and node is parent.value:
            for target in parent.targets if isinstance(parent, ast.Assign) else [parent.target]:
                yield from self._assigned(target, use)
        elif isinstance(parent, ast.For | ast.comprehension) and node is parent.iter:
            yield from self._assigned(parent.target, use.unpacked())
        elif isinstance(parent, ast.arguments):
            yield self._variables[argument_of(parent, node)], use
        elif isinstance(parent, ast.Dict) and key_of(parent, node):
            yield (None, key_of(parent, node)), use
        elif isinstance(parent, ast.Return):
            function = next(one for one in self.ancestors(parent) if isinstance(one, FUNCTIONS))
            returns = sum(isinstance(one, ast.Return) for one in ast.walk(function))
            is_steady = use.is_steady and returns == 1
            yield (None, f"{function.name}()"), dataclasses.replace(use, is_steady=is_steady)
        elif isinstance(parent, ast.keyword) and parent.arg:
            call = self.parents[parent]
            known = self._parameters.get(last_name(getattr(call, "func", None)), [])
            if last_name(getattr(call, "func", None)) == "field":  # a dataclass's default
                yield from self._receivers(dataclasses.replace(use, node=call))
            else:
                yield next((v for v in known if v[1] == parent.arg), (None, parent.arg)), use
        elif isinstance(parent, ast.Lambda):  # as a default_factory
            yield from self._receivers(dataclasses.replace(use, node=parent))
        elif isinstance(parent, ast.Call) and node in parent.args:
            position = parent.args.index(node)
            for variable in self._parameters.get(last_name(parent.func), [])[position:][:1]:
                yield variable, use

    def _assigned(self, target: Any, use: Use) -> Iterator[tuple[Variable, Use]]:
        while isinstance(target, ast.Tuple | ast.List) and use.entry is not None:
            target = target.elts[min(use.entry, len(target.elts) - 1)]
            use = use.unpacked()
        variable = self.variable(target)
        if variable is not None:
            yield variable, use

    def knows(self, call: ast.Call) -> bool:
        """Whether a value that this call gets is followed further."""
        followed = (*self._parameters, *_KEEP_A_VALUE, *_FILL, "dict", "field", "zip", "enumerate")
        return last_name(call.func) in followed

    def ancestors(self, node: Any) -> Iterator[Any]:
        """Yield the nodes around one, from the innermost."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _statement(self, node: Any) -> Any:
        return next(one for one in self.ancestors(node) if isinstance(one, ast.stmt))

    def _sets_a_constant(self, statement: Any) -> bool:
        """Setting up, as in `self.gain = gain`, is no change either."""
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            return False
        functions = (one.name for one in self.ancestors(statement) if isinstance(one, FUNCTIONS))
        if next(functions, "__init__") in CONSTRUCTORS:
            return True
        return statement.value is None or is_constant(statement.value)


def argument_of(arguments: ast.arguments, default: Any) -> ast.arg:
    """Return the argument that has this default."""
    if default in arguments.kw_defaults:
        return arguments.kwonlyargs[arguments.kw_defaults.index(default)]
    from_the_end = arguments.defaults.index(default) - len(arguments.defaults)
    return [*arguments.posonlyargs, *arguments.args][from_the_end]


def is_constant(node: Any) -> bool:
    """Whether it is written out, or named in the way of a constant."""
    name = last_name(node)
    return isinstance(node, ast.Constant) or (name.isupper() and len(name) > 1) or name == "dt"


def is_counting(node: Any, name: str) -> bool:
    """Whether a node adds one to the variable of this name, or takes one from it."""
    if not isinstance(node, ast.AugAssign | ast.BinOp) or not isinstance(
        node.op, ast.Add | ast.Sub
    ):
        return False
    counted, step = (
        (node.left, node.right) if isinstance(node, ast.BinOp) else (node.target, node.value)
    )
    return last_name(counted) == name and is_number(step) and repr(step.value) == "1"  # type: ignore[attr-defined]


def _after_indexing(use: Use) -> Iterator[Use]:
    index = use.node.slice
    if isinstance(index, ast.Slice | ast.Tuple):  # the number's position is no longer known
        yield dataclasses.replace(use, entries=())
    elif use.entry is None or not is_number(index) or index.value < 0 or index.value == use.entry:
        yield use.unpacked()


def _after_a_call(use: Use, position: int) -> Iterator[Use]:
    called = last_name(use.node.func)
    if called in _KEEP_A_VALUE or (called in _FILL and position == 1):
        yield use
    elif called in _CHOOSE:  # it may still become an index
        yield dataclasses.replace(use, is_scaled=False, is_steady=False)
    elif called in ("zip", "enumerate") and use.entries:
        row, *within = use.entries
        column = position if called == "zip" else 1
        yield dataclasses.replace(use, entries=(row, column, *within)[:_DEEPEST_LIST])


def after_arithmetic(use: Use, operand: Any) -> Use:
    """Return the use of an operation, given one that still has its operand's sign and scale."""
    operation = use.node
    is_right = operand is operation.right
    other = operation.left if is_right else operation.right
    is_divisor = is_right and isinstance(operation.op, ast.Div)
    is_factor = isinstance(operation.op, ast.Mult | ast.Div)
    sign = use.sign * _sign_of(other) if is_factor else use.sign
    if is_divisor or (is_right and isinstance(operation.op, ast.Sub)):
        sign = -sign
    is_scaled = use.is_scaled and is_factor and is_constant(other) and not is_divisor
    return dataclasses.replace(use, sign=sign, is_scaled=is_scaled)


def _sign_of(factor: Any) -> int:
    """A variable counts as positive, unless it is the lower end of a range, which may be either."""
    if is_number(factor):
        return -1 if factor.value < 0 else 1
    if isinstance(factor, ast.UnaryOp) and isinstance(factor.op, ast.USub):
        return -_sign_of(factor.operand)
    if isinstance(factor, ast.BinOp) and isinstance(factor.op, ast.Mult | ast.Div):
        return _sign_of(factor.left) * _sign_of(factor.right)
    if isinstance(factor, ast.Subscript) and not last_name(factor):
        return _sign_of(factor.value)
    return 0 if _LOWER_END.search(last_name(factor)) else 1
