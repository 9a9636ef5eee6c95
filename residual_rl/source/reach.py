"""Follows a controller through the user's files, to all the code that it may run."""

import ast
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from residual_rl.source import statements
from residual_rl.source.files import (
    DEFINITIONS,
    FUNCTIONS,
    IMPORTS,
    LAMBDA,
    NoSource,
    SourceFile,
    defined_name,
    last_name,
    root_name,
)
from residual_rl.source.origins import (
    enclosed_variables,
    file_name,
    is_a_tool,
    is_installed,
    own_function,
    plain_callable,
)

_ONLY_TALK = ("__repr__", "__str__", "__format__")  # any other such method may be called unnamed


class Reach:
    """The code that some functions, classes or objects lead to.

    It follows the user's own files, and that of a controller from an installed package.

    Args:
        folder: holds the user's own files.
        runs_whole: whether those may be run again from top to bottom, as a project's files may.
            Of a script or a package, only definitions and plain constants are.
        every_method: whether a method counts even if no reached code calls it.

    Attributes:
        units: for each file, the statements that were reached. A class is one.
        imports: for each file, the other files that it leads to.
        classes: for each file, those of its classes that were met as objects.
        already_used: constants of a script, from which it made something that a copy only shares.
        is_an_instance: whether the controller is an object that was made outside these files.
        trouble: why some code could not be read, if any could not.
    """

    def __init__(self, folder: Path, runs_whole: bool, every_method: bool = False) -> None:
        self.folder = folder
        self.units: dict[SourceFile, list[ast.stmt]] = {}
        self.imports: dict[SourceFile, set[SourceFile]] = {}
        self.classes: dict[SourceFile, set[type]] = {}
        self.already_used: set[ast.stmt] = set()
        self.is_an_instance = False
        self.trouble: str | None = None
        self.runs_whole = runs_whole
        self._every_method = every_method
        self._files: dict[str, SourceFile] = {}
        self._named: set[str] = set()  # files elsewhere that hold the controller
        self._code: dict[Any, SourceFile] = {}
        self._attributes = {"reset"}
        self._waiting_methods: list[tuple[SourceFile, Any]] = []
        self._followed: set[tuple[SourceFile, str]] = set()
        self._enclosed: set[str] = set()  # variables of a function around the controller
        self._foreign: list[tuple[SourceFile, Any]] = []

    @property
    def code(self) -> list[tuple[SourceFile, Any]]:
        """Each function, method and other statement that was reached, in the order of its file."""
        order = list(self._files.values())
        pairs = ((file, node) for node, file in self._code.items())
        return sorted(pairs, key=lambda pair: (order.index(pair[0]), pair[1].lineno))

    def is_own(self, path: Path) -> bool:
        """Whether a file is in the user's folder, and in no environment that lies there too."""
        return path.resolve().is_relative_to(self.folder) and not is_installed(path)

    def is_run_whole(self, file: SourceFile) -> bool:
        """Whether a copy of the file is made by running all of it."""
        return self.runs_whole and self.is_own(file.path)

    def give_up(self, error: Exception) -> None:
        """Note that the source was too strange for its numbers to be found."""
        self.trouble = f"the controller's source could not be followed ({error!r:.80})"

    def add_name(self, module: Any, name: str) -> None:
        """Follow a variable of one of the user's modules."""
        file = self._file(module.__file__, vars(module))
        if file is not None:
            self._follow(file, name)

    def add_object(self, found: Any) -> SourceFile | None:
        """Follow a function, a class or an object. Return its file, if that is one to follow."""
        found = plain_callable(found)
        for parent in getattr(found, "__mro__", ())[1:]:
            self.add_object(parent)
        located = self.definition(found)
        if located is None:
            return None
        self._add(*located)
        if inspect.isclass(found):
            self.classes[located[0]].add(found)
        return located[0]

    def add_controller(self, found: Any, method: str, observation: str) -> None:
        """Follow a controller, wherever it is defined, and any other that it hands its work to."""
        self._attributes.add(method)
        self._read_called_methods()
        kind = plain_callable(found)
        self.is_an_instance = inspect.isclass(kind) and kind is not found and not self.runs_whole
        step = plain_callable(getattr(kind, method, kind) if inspect.isclass(kind) else kind)
        parents = (one for one in getattr(kind, "__mro__", ()) if self._is_foreign(one))
        for one in filter(None, (step, kind, next(parents, None))):
            self._admit(one)
        self.add_object(kind)
        located = self.definition(step)
        if located is not None:
            self._add(*located)
            self._add_delegates(located[1], observation)
        elif not self._code:
            self.trouble = self.trouble or "Python has no source for the controller"

    def definition(self, found: Any) -> tuple[SourceFile, Any] | None:
        """Return the file and the node of a function or a class, if its file is one to follow."""
        function = own_function(found)
        name = file_name(found)
        if name is None:
            return None
        module = sys.modules.get(found.__module__)
        live = function.__globals__ if function else getattr(module, "__dict__", {})
        file = self._file(name, live)
        if file is None:
            return None
        nodes = [one for one in ast.walk(file.tree) if defined_name(one) == found.__name__]
        if function is not None:
            nodes = [one for one in nodes if _spans(one, function.__code__.co_firstlineno)]
        is_a_lambda = found.__name__ == LAMBDA  # two on one line cannot be told apart
        if not nodes or (is_a_lambda and (len(nodes) > 1 or is_installed(file.path))):
            return None
        enclosed = enclosed_variables(found)
        file.live |= enclosed
        self._enclosed |= set(enclosed)
        return file, nodes[0]

    def resolved(self, file: SourceFile, node: ast.AST) -> Any:
        """Return what a name, or an attribute of a module, stands for, if that is known."""
        if isinstance(node, ast.Name):
            return file.live.get(node.id)
        owner = self.resolved(file, node.value) if isinstance(node, ast.Attribute) else None
        return getattr(owner, last_name(node), None) if inspect.ismodule(owner) else None

    def _admit(self, found: Any) -> None:
        name = file_name(found)
        if name is not None and (self.is_own(Path(name)) or not is_a_tool(found)):
            self._named.add(name)

    def _is_foreign(self, found: Any) -> bool:
        name = file_name(found)
        return name is not None and not self.is_own(Path(name)) and not is_a_tool(found)

    def _add_delegates(self, step: Any, observation: str) -> None:
        """As in `return heuristic(env, observation)`, or `return self.policy.act(observation)`."""
        methods = {last_name(call.func) for call in _answers(step, observation)}
        for file, found in list(self._foreign) if methods else ():
            names = {found.__name__, *(k for k, v in file.live.items() if v is found)}
            if inspect.isclass(found):
                names = set(dir(found))
            if names & methods:
                self._attributes |= methods
                self._admit(found)
                self._link(file, self.add_object(found))
        for file, found in list(self._foreign):  # its settings, and the parts that it is made of
            self._link(file, self.add_object(found))

    def _file(self, name: str, live: Any) -> SourceFile | None:
        is_the_script = bool(name) and live.get("__name__") == "__main__"  # or a notebook's cell
        is_followed = name in self._named or is_the_script or self._is_readable_own(name)
        if name not in self._files and is_followed and not name.startswith("<string>"):
            try:
                self._files[name] = file = SourceFile(name, live)
            except NoSource as error:
                self.trouble = str(error)
                return None
            self.units[file] = []
            self.imports[file] = set()
            self.classes[file] = set()
        return self._files.get(name)

    def _is_readable_own(self, name: str) -> bool:
        return name.endswith(".py") and Path(name).is_file() and self.is_own(Path(name))

    def _link(self, file: SourceFile, other: SourceFile | None) -> None:
        if other is not None and other is not file:
            self.imports[file].add(other)

    def _add(self, file: SourceFile, unit: Any) -> None:
        parent = file.parents[unit]
        if isinstance(parent, ast.ClassDef):  # a method is rebuilt with its class
            return self._add(file, parent)
        around = [one for one in file.ancestors(unit) if isinstance(one, ast.stmt)]
        if around and self.is_run_whole(file):  # as for a function that another one makes
            return self._add(file, around[-1])
        if any(one in self.units[file] for one in (unit, *around)):
            return None
        if around and isinstance(unit, DEFINITIONS) and statements.sets_outer_variables(unit):
            return None
        self._forget_within(file, unit)
        self.units[file].append(unit)
        if not isinstance(unit, ast.ClassDef):
            return self._read(file, unit)
        self._read_names(file, [*unit.bases, *unit.decorator_list], set())
        for member in unit.body:
            if isinstance(member, FUNCTIONS):
                self._waiting_methods.append((file, member))
            else:
                self._read(file, member)
        return self._read_called_methods()

    def _forget_within(self, file: SourceFile, unit: Any) -> None:
        """A function may have been reached before the one that makes it."""
        inner = set(ast.walk(unit))
        self.units[file] = [one for one in self.units[file] if one not in inner]
        self._code = {node: of for node, of in self._code.items() if node not in inner}

    def _read_called_methods(self) -> None:
        for pair in list(self._waiting_methods):
            name = pair[1].name
            is_special = name.startswith("__") and name.endswith("__") and name not in _ONLY_TALK
            is_called = self._every_method or is_special or name in self._attributes
            if is_called and pair in self._waiting_methods:
                self._waiting_methods.remove(pair)
                self._read(*pair)

    def _read(self, file: SourceFile, node: ast.stmt) -> None:
        self._code[node] = file
        is_a_function = isinstance(node, (*FUNCTIONS, ast.Lambda))
        hidden = statements.local_names(node) if is_a_function else set()
        self._read_names(file, [node], hidden)
        self._read_called_methods()

    def _read_names(self, file: SourceFile, roots: Iterable[ast.AST], hidden: set[str]) -> None:
        nodes = [node for root in roots for node in ast.walk(root)]
        for node in nodes:
            if isinstance(node, IMPORTS) and node not in file.tree.body:
                self._follow_import(file, node, None)
        for node in nodes:
            if isinstance(node, ast.Name) and node.id not in hidden:
                self._follow(file, node.id)
            elif isinstance(node, ast.Attribute):
                self._attributes.add(node.attr)
                if root_name(node) not in hidden:
                    self._follow_member(file, self.resolved(file, node.value), node.attr)
            elif isinstance(node, ast.Call) and last_name(node.func) == "getattr":
                self._note_getattr(node)

    def _note_getattr(self, call: ast.Call) -> None:
        """As in `getattr(self, f"do_{self.state}")`, which may be any method."""
        for name in call.args[1:2]:
            if isinstance(name, ast.Constant):
                self._attributes.add(str(name.value))
            else:
                self._every_method |= last_name(call.args[0]) == "self"

    def _follow(self, file: SourceFile, name: str) -> None:
        if (file, name) in self._followed:
            return
        self._followed.add((file, name))
        body = [one for one in file.tree.body if not statements.is_script_part(one)]
        binders = [one for one in body if name in statements.bound_names(one)]
        stars = [one for one in body if "*" in statements.bound_names(one)]
        imports = [one for one in binders or stars if isinstance(one, IMPORTS)]
        others = [one for one in binders if one not in imports]
        for statement in imports:
            self._follow_import(file, statement, name)
        if self.is_run_whole(file):
            others += [one for one in body if name in statements.filled_names(one, body)]
        if self.is_run_whole(file) or self._can_run_again(file, others, name):
            for statement in others:
                self._add(file, statement)
        elif not is_installed(file.path):  # a patch would change that too
            self.already_used |= statements.needed_by(others, body)
        self._follow_value(file, file.live.get(name))

    def _can_run_again(self, file: SourceFile, binders: list[ast.stmt], name: str) -> bool:
        plain = [one for one in binders if not statements.is_a_definition(one)]
        if not all(statements.is_plain(one, file.live) for one in plain):
            return False
        if len(plain) < len(binders) or name in self.state_of(file):
            return True
        is_a_log = any(name in statements.changed_globals(one) for one in self._functions(file))
        return not is_a_log and statements.gives_live_value(plain, name, file.live)

    def _functions(self, file: SourceFile) -> list[Any]:
        nodes = (node for node, of in self._code.items() if of is file)
        return [node for node in nodes if isinstance(node, (*FUNCTIONS, ast.Lambda))]

    def state_of(self, file: SourceFile) -> set[str]:
        """Return the variables of a file's module that its reached functions change."""
        changed = set().union(*map(statements.changed_globals, self._functions(file)))
        return changed & self._consulted(file)

    def objects_with_state(self, file: SourceFile) -> list[str]:
        """Return the variables of a script that hold one, as after `PID = Loop(2.0)`."""
        names = () if self.is_run_whole(file) else self.names_read(file) & self._consulted(file)
        return sorted(name for name in names if self._keeps_state(file.live.get(name)))

    def _consulted(self, file: SourceFile) -> set[str]:
        """A log, and the variables of a function around the controller, stay shared."""
        return set().union(*map(statements.read_names, self._functions(file))) - self._enclosed

    def _keeps_state(self, value: Any) -> bool:
        """Whether it is an object of one of the user's classes that changes as it is used."""
        located = filter(None, map(self.definition, type(value).__mro__))
        return any(statements.changes_itself(node) for _, node in located)

    def names_read(self, file: SourceFile) -> set[str]:
        """Return the variables of a file's module that the reached code reads."""
        return {name for of, name in self._followed if of is file}

    def _follow_value(self, file: SourceFile, value: Any) -> None:
        found = plain_callable(value)
        if self._is_foreign(found):
            self._foreign.append((file, found))
        is_code = inspect.isfunction(value) or inspect.isclass(value)
        if is_code or self.is_run_whole(file) or self._keeps_state(value):
            self._link(file, self.add_object(found))

    def _follow_member(self, file: SourceFile, module: Any, name: str) -> None:
        if not inspect.ismodule(module):
            return
        other = self._file(getattr(module, "__file__", None) or "", vars(module))
        if other is not None:
            self._link(file, other)
            self._follow(other, name)
        self._follow_value(file, vars(module).get(name))

    def _follow_import(self, file: SourceFile, statement: Any, name: str | None) -> None:
        """`name` is the one to follow. Without it, all of the statement's names are followed."""
        if name is not None and not self.is_run_whole(file) and statement not in self.units[file]:
            self.units[file].append(statement)
        for alias in statement.names:
            bound = alias.asname or alias.name.partition(".")[0]
            if isinstance(statement, ast.Import) and name is None:
                file.live.setdefault(bound, self._module(alias.name if alias.asname else bound))
            elif isinstance(statement, ast.ImportFrom) and (name is None or bound in (name, "*")):
                dotted = "." * statement.level + (statement.module or "")
                module = self._module(dotted, file.live.get("__package__"))
                self._follow_member(file, module, name or "" if bound == "*" else alias.name)

    def _module(self, name: str, package: str | None = None) -> Any:
        """Return a module that is loaded, or one of the user's that is yet to be imported."""
        try:
            name = importlib.util.resolve_name(name, package)
        except ImportError:
            return None
        place = self.folder.joinpath(*name.split("."))
        files = (Path(f"{place}.py"), place / "__init__.py")
        if name not in sys.modules and any(map(Path.is_file, files)):
            return importlib.import_module(name)
        return sys.modules.get(name)


def _spans(node: Any, line: int) -> bool:
    first = min(one.lineno for one in (node, *getattr(node, "decorator_list", ())))
    return bool(first <= line <= node.end_lineno)


def _answers(step: Any, observation: str) -> Iterator[ast.Call]:
    """Yield the calls that get the whole observation, and whose result is returned."""
    returns: list[ast.AST] = [node for node in ast.walk(step) if isinstance(node, ast.Return)]
    returns += [step.body] if isinstance(step, ast.Lambda) else []
    returned = {last_name(node) for one in returns for node in ast.walk(one)}
    for statement in ast.walk(step):
        targets = {last_name(one) for one in getattr(statement, "targets", ())} - {""}
        if statement not in returns and targets.isdisjoint(returned):
            continue
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            if any(_is_whole(one, observation) for one in given):
                yield call


def _is_whole(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Call) and node.args:  # as in np.asarray(observation)
        return _is_whole(node.args[0], name)
    return isinstance(node, ast.Name) and node.id == name
