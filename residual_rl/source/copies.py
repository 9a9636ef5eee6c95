"""Makes a copy of a controller's code with other numbers, or just with a state of its own.

No file is written and no loaded module is changed. Each file is compiled once, with a variable in
place of each number, and its copies import one another in place of the originals.
"""

import ast
import builtins
import copy
import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from residual_rl.source.files import DEFINITIONS, FUNCTIONS, IMPORTS, Literal, SourceFile
from residual_rl.source.reach import Reach, plain_callable
from residual_rl.source.statements import bound_names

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
        self._literals = literals
        self._stateful = {file for file in reach.units if self._keeps_state(file)}
        self.state = {file: reach.state_of(file) for file in reach.units}
        self.code = functools.cache(self._compiled)

    def copy(self, values: Mapping[str, float], also: Path | None = None) -> "Copy":
        """Return the code with these values, and new in each file that keeps state or is `also`."""
        stale = {file for file in self.reach.units if file in self._stateful or file.path == also}
        numbers = {}
        for name, literal in self._literals.items():
            numbers[_variable(name)] = literal.typed(values[name])
            if values[name] != literal.node.value:  # type: ignore[attr-defined]
                stale.add(literal.file)
        for _ in self.reach.units:
            stale |= {file for file, others in self.reach.imports.items() if others & stale}
        return Copy(self, stale, numbers)

    def _keeps_state(self, file: SourceFile) -> bool:
        changed = (file.live.get(name) for name in self.reach.state_of(file))
        if any(not inspect.ismodule(value) for value in changed):
            return True
        others = (self.reach.state_of(one) for one in self.reach.units if one is not file)
        if file.live.get("__name__") in set().union(*others):  # as in `memory.last = error`
            return True
        # An object of the user's own class, as in `PID = Loop(2.0)`, may keep any.
        made = (one for one in self.reach.units[file] if not isinstance(one, DEFINITIONS + IMPORTS))
        values = (file.live.get(name) for one in made for name in bound_names(one))
        objects = (one for one in values if not (inspect.isclass(one) or inspect.isfunction(one)))
        located = (self.reach.definition(type(one)) for one in objects)
        return any(
            isinstance(member, FUNCTIONS) for one in located if one for member in one[1].body
        )

    def _compiled(self, file: SourceFile) -> types.CodeType:
        body = file.tree.body
        if not self.reach.is_run_whole(file):
            futures = [one for one in body if getattr(one, "module", None) == "__future__"]
            body = sorted({*futures, *self.reach.units[file]}, key=lambda one: one.lineno)
        # To `deepcopy`, these count as copies that it has already made of the numbers.
        variables = {
            id(literal.node): ast.copy_location(ast.Name(_variable(name), ast.Load()), literal.node)
            for name, literal in self._literals.items()
        }
        module = ast.Module(copy.deepcopy(body, variables), [])
        return compile(module, file.path, "exec", dont_inherit=True)


class Copy:
    """One episode's modules. Each of the `stale` files is run when it is first needed."""

    def __init__(
        self, program: Program, stale: set[SourceFile], numbers: Mapping[str, float]
    ) -> None:
        self._program = program
        self._stale = stale
        self._modules: dict[SourceFile, types.ModuleType | None] = {}
        self._builtins = {**vars(builtins), **numbers, "__import__": self._import}

    def of(self, found: Any) -> Any:
        """Return the copy of a module, function or class, or else the original."""
        if inspect.ismodule(found):
            return self._module(getattr(found, "__file__", None)) or self._seen_through(found)
        if not (inspect.isfunction(found) or inspect.isclass(found)):
            return found
        plain = plain_callable(found)
        home = getattr(sys.modules.get(plain.__module__), "__file__", None)
        members = [plain] if inspect.isfunction(plain) else vars(plain).values()
        codes = (one.__code__ for one in members if inspect.isfunction(one))
        for name in dict.fromkeys([*(code.co_filename for code in codes), home]):
            file = self._program.files.get(name or "")
            units = self._program.reach.units[file] if file else ()
            if any(getattr(unit, "name", None) == plain.__name__ for unit in units):
                return getattr(self._module(name), plain.__name__, found)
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
        own = copy.deepcopy(found)
        kind = self.of(type(own))
        if kind is not type(own):
            object.__setattr__(own, "__class__", kind)
        return own

    def variable(self, path: Path, name: str, original: Any) -> Any:
        """Return a variable of a project's file, or the original if the file needs no copy."""
        return getattr(self._module(str(path)), name, original)

    def _module(self, name: str | None) -> types.ModuleType | None:
        file = self._program.files.get(name or "")
        if file is None or file not in self._stale:
            return None
        if file not in self._modules:
            self._modules[file] = None  # an import that leads back here gets the original
            self._modules[file] = self._run(file)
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


def _variable(name: str) -> str:
    return f"_tuned_{name}"
