"""Makes a copy of a controller's code with other numbers, or just with a state of its own.

No file is written and no loaded module is changed. Each file is compiled once, with a variable in
place of each number, and its copies import one another in place of the originals.
"""

import ast
import builtins
import contextlib
import copy
import enum
import functools
import inspect
import sys
import types
from collections.abc import Callable, Coroutine, Generator, Mapping
from pathlib import Path
from typing import Any

from residual_rl.core.errors import UserError
from residual_rl.source.files import DEFINITIONS, FUNCTIONS, IMPORTS, LAMBDA, Literal, SourceFile
from residual_rl.source.loops import TURN, LoopCounter, count_turns
from residual_rl.source.origins import plain_callable
from residual_rl.source.reach import Reach
from residual_rl.source.statements import bound_names, is_a_definition

# Runs a file's code as a new module that starts with some variables.
RunWhole = Callable[[Path, types.CodeType, Mapping[str, Any]], types.ModuleType]


class Program:
    """The reached code of a controller, with some of its numbers as parameters.

    Args:
        reach: that code.
        literals: where each parameter is written.
        run_whole: makes a module from a project's file.
    """

    def __init__(self, reach: Reach, literals: Mapping[str, Literal], run_whole: RunWhole) -> None:
        self.reach = reach
        self.run_whole = run_whole
        self.files = {str(file.path): file for file in reach.units}
        self.packages = {file.live.get("__name__", "").partition(".")[0] for file in reach.units}
        self.defined = {file: _defined_names(units) for file, units in reach.units.items()}
        self._literals = literals
        self.state = {file: reach.state_of(file) for file in list(reach.units)}
        self.objects = {file: reach.objects_with_state(file) for file in self.state}
        self._stateful = {file for file in self.state if self._keeps_state(file)}
        self.code = functools.cache(self._compiled)

    def copy(self, values: Mapping[str, float], also: Path | None = None) -> "Copy":
        """Return the code with these values, and new in each file that keeps state or is `also`."""
        stale = {file for file in self.reach.units if file in self._stateful or file.path == also}
        numbers = {}
        changed = set()
        for name, literal in self._literals.items():
            numbers[_variable(name)] = literal.typed(values[name])
            if values[name] != literal.node.value:  # type: ignore[attr-defined]
                changed.add(literal.file)
        stale |= changed
        for _ in self.reach.units:
            stale |= {file for file, others in self.reach.imports.items() if others & stale}
        return Copy(self, stale, numbers, LoopCounter(is_on=bool(changed)))

    def _keeps_state(self, file: SourceFile) -> bool:
        changed = (file.live.get(name) for name in self.state[file])
        if self.objects[file] or any(not inspect.ismodule(value) for value in changed):
            return True
        others = (names for one, names in self.state.items() if one is not file)
        if file.live.get("__name__") in set().union(*others):  # as in `memory.last = error`
            return True
        # An object of the user's own class, as in `PID = Loop(2.0)`, may keep any.
        made = (one for one in self.reach.units[file] if not isinstance(one, DEFINITIONS + IMPORTS))
        values = [file.live.get(name) for one in made for name in bound_names(one)]
        if any(isinstance(one, Generator | Coroutine) for one in values):
            return True
        objects = (one for one in values if not (inspect.isclass(one) or inspect.isfunction(one)))
        located = (self.reach.definition(type(one)) for one in objects)
        return any(
            isinstance(member, FUNCTIONS) for one in located if one for member in one[1].body
        )

    def _compiled(self, file: SourceFile) -> types.CodeType:
        body = file.tree.body
        if not self.reach.is_run_whole(file):
            futures = [one for one in body if getattr(one, "module", None) == "__future__"]
            units = sorted({*futures, *self.reach.units[file]}, key=lambda one: one.lineno)
            body = list(map(_as_a_statement, units))
        # To `deepcopy`, these count as copies that it has already made of the numbers.
        variables = {
            id(literal.node): ast.copy_location(ast.Name(_variable(name), ast.Load()), literal.node)
            for name, literal in self._literals.items()
        }
        module = ast.Module(copy.deepcopy(body, variables), [])
        count_turns(module)
        return compile(module, file.path, "exec", dont_inherit=True)


class Copy:
    """One episode's modules. Each of the `stale` files is run when it is first needed."""

    def __init__(
        self,
        program: Program,
        stale: set[SourceFile],
        numbers: Mapping[str, float],
        loops: LoopCounter,
    ) -> None:
        self.loops = loops
        self._program = program
        self._stale = stale
        self._modules: dict[SourceFile, types.ModuleType | None] = {}
        self._builtins = {**vars(builtins), **numbers, TURN: loops.turn, "__import__": self._import}

    def of(self, found: Any) -> Any:
        """Return the copy of a module, function or class, or else the original."""
        if inspect.ismodule(found):
            return self._of_module(found)
        if not (inspect.isfunction(found) or inspect.isclass(found)):
            return found
        plain = plain_callable(found)
        home = getattr(sys.modules.get(plain.__module__), "__file__", None)
        members = [plain] if inspect.isfunction(plain) else vars(plain).values()
        codes = (one.__code__ for one in members if inspect.isfunction(one))
        for name in dict.fromkeys([*(code.co_filename for code in codes), home]):
            file = self._program.files.get(name or "")
            if file is not None and _name_in_a_copy(plain) in self._program.defined[file]:
                if plain is not found and file.live.get(plain.__name__) is not found:
                    return self._of_wrapper(found)  # the file's copy would lack the wrapper
                return getattr(self._module(name), _name_in_a_copy(plain), found)
        return found

    def of_object(self, found: Any) -> Any:
        """Return a controller that was passed from Python, with a state of its own."""
        if isinstance(found, functools.partial):
            given, named = copy.deepcopy((found.args, found.keywords))
            return functools.partial(self.of_object(found.func), *given, **named)
        if inspect.ismethod(found):
            return getattr(self.of_object(found.__self__), found.__name__)
        if inspect.isfunction(found) or inspect.isclass(found):
            return self.of(found)
        try:
            return copy.deepcopy(found, self._copied_classes())
        except TypeError as error:
            raise UserError(
                f"each episode needs its own copy of the {type(found).__name__}, but Python cannot "
                f"make one ({error}); pass a class that makes it, or name it as FILE.py:NAME"
            ) from None

    def variable(self, path: Path, name: str, original: Any) -> Any:
        """Return a variable of a project's file, or the original if the file needs no copy."""
        return getattr(self._module(str(path)), name, original)

    def _copied_classes(self) -> dict[int, Any]:
        """Return a memo with which `deepcopy` gives each object the copy of its class."""
        memo: dict[int, Any] = {}
        for file in self._stale:
            for kind in self._program.reach.classes[file]:
                memo[id(kind)] = copied = self.of(kind)
                if issubclass(kind, enum.Enum):
                    memo |= {id(member): copied[member.name] for member in kind}
        return memo

    def _of_wrapper(self, wrapper: Any) -> Any:
        """Return a decorator's function around the copy of what it wraps."""
        inner = wrapper.__wrapped__
        cells = [
            types.CellType(self.of(inner)) if cell.cell_contents is inner else cell
            for cell in wrapper.__closure__ or ()
        ]
        remade = types.FunctionType(
            wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, tuple(cells)
        )
        remade.__kwdefaults__ = wrapper.__kwdefaults__
        return functools.update_wrapper(remade, wrapper)

    def _of_module(self, original: types.ModuleType) -> types.ModuleType:
        module = self._module(getattr(original, "__file__", None))
        if module is None:
            return self._seen_through(original)
        if hasattr(original, "__path__"):  # Python adds a package's modules to the original alone
            vars(module).setdefault("__getattr__", lambda name: self.of(getattr(original, name)))
        return module

    def _module(self, name: str | None) -> types.ModuleType | None:
        file = self._program.files.get(name or "")
        if file is None or file not in self._stale:
            return None
        if file not in self._modules:
            self._modules[file] = None  # an import that leads back here gets the original
            self._modules[file] = module = self._run(file)
            for variable in self._program.objects[file]:  # these need the copies of their classes
                with contextlib.suppress(UserError):  # one that holds a file or a device is shared
                    setattr(module, variable, self.of_object(getattr(module, variable)))
        return self._modules[file]

    def _run(self, file: SourceFile) -> types.ModuleType:
        program = self._program
        if program.reach.is_run_whole(file):
            variables = {
                "__builtins__": self._builtins,
                "__package__": file.live.get("__package__"),
            }
            return program.run_whole(file.path, program.code(file), variables)
        module = types.ModuleType(file.live.get("__name__", "controller"))
        variables = vars(module)
        variables.update(file.live, __builtins__=self._builtins)
        remade = set().union(*map(bound_names, program.reach.units[file]))
        for name in program.state[file] - remade:
            if name in variables and not inspect.ismodule(variables[name]):
                variables[name] = copy.deepcopy(variables[name])
        for name in program.reach.names_read(file) - remade if program.reach.imports[file] else ():
            if name in variables:  # a notebook's other cells define these
                variables[name] = self.of(variables[name])
        exec(program.code(file), variables)
        return module

    def _import(self, *arguments: Any, **keywords: Any) -> Any:
        return self.of(builtins.__import__(*arguments, **keywords))

    def _seen_through(self, module: types.ModuleType) -> types.ModuleType:
        """A package may hand on what one of its files defines, so its members are looked up too."""
        if module.__name__.partition(".")[0] not in self._program.packages:
            return module
        view = types.ModuleType(module.__name__)
        public = [name for name in vars(module) if not name.startswith("_")]
        vars(view).update(
            __all__=getattr(module, "__all__", public),
            __getattr__=lambda name: self.of(getattr(module, name)),
        )
        return view


def _name_in_a_copy(found: Any) -> str:
    is_a_lambda = found.__name__ == LAMBDA
    return f"{LAMBDA}{found.__code__.co_firstlineno}" if is_a_lambda else str(found.__name__)


def _as_a_statement(unit: Any) -> ast.stmt:
    """A lambda gets a variable, under the name that `_name_in_a_copy` gives."""
    if not isinstance(unit, ast.Lambda):
        return unit
    target = ast.copy_location(ast.Name(f"{LAMBDA}{unit.lineno}", ast.Store()), unit)
    return ast.copy_location(ast.Assign([target], unit), unit)


def _defined_names(units: list[ast.stmt]) -> set[str]:
    definitions = filter(is_a_definition, map(_as_a_statement, units))
    return set().union(*map(bound_names, definitions))


def _variable(name: str) -> str:
    return f"_tuned_{name}"
