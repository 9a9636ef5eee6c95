"""The user's own folder of tasks and controllers, which is the only other code a config may name.

A run or a bundle never holds code. So opening someone else's runs nothing that the user has not
put in the project themselves, or passed to the call as an object.
"""

import base64
import contextlib
import dataclasses
import hashlib
import importlib
import io
import os
import pickle
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from residual_rl.core.errors import UserError

VARIABLE = "RESIDUAL_RL_PROJECT"
# A config names an object that was passed from Python as if this file defined it.
OBJECTS_FILE = "objects.py"

_active: ContextVar["Project"] = ContextVar("project")


class Project:
    """The code that one call may use. Each file is read once, so the next call sees any edit.

    Args:
        folder: the trusted folder, or None if there is none.
        objects: tasks, controllers and drivers that were passed from Python, by name.
        named: whether the caller chose the folder in this call, and not by the environment.
    """

    def __init__(
        self, folder: Path | None, objects: Mapping[str, Any] | None = None, named: bool = False
    ) -> None:
        self.folder = folder
        self.objects = dict(objects or {})
        self.named = named
        self._code: dict[Path, types.CodeType] = {}
        self._modules: dict[Path, types.ModuleType] = {}
        self._imported: dict[str, types.ModuleType] = {}
        self._importing = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Project, (self.folder, self.objects, self.named)  # a worker reads the files itself

    @classmethod
    def from_environment(cls) -> "Project":
        """Return the project that the variable names, or else the current folder if it is one."""
        named = os.environ.get(VARIABLE)
        if named:
            path = Path(named).expanduser()
            if not path.is_dir():
                raise UserError(
                    f"{VARIABLE} is {named}, which is not a folder; correct or unset it"
                )
            return cls(path.resolve(), named=named == os.curdir)
        here = Path.cwd()
        # Python already runs code from a folder that is on its path, and from no other.
        on_path = any(Path(entry).resolve() == here for entry in sys.path)
        return cls(here if on_path and any(here.glob("conf/env/*.yaml")) else None)

    def to_message(self, config: object) -> dict[str, Any]:
        """Return the project as JSON data for a child process, with the objects in `config`."""
        used = {k: v for k, v in self.objects.items() if f"{OBJECTS_FILE}:{k}'" in repr(config)}
        message = {"folder": self.folder and str(self.folder), "named": self.named}
        if not used:
            return message
        return message | {
            "objects": base64.b64encode(_pickled(used)).decode(),
            "path": sys.path,
        }

    @classmethod
    def from_message(cls, message: Mapping[str, Any]) -> "Project":
        """Undo `to_message`. It unpickles, so it is only for what our own parent process sent."""
        objects = {}
        if "objects" in message:
            sys.path += message["path"]
            objects = pickle.loads(base64.b64decode(message["objects"]))
        return cls(message["folder"] and Path(message["folder"]), objects, message["named"])

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this the project in which configs are looked up, until the block ends."""
        token = _active.set(self)
        try:
            with self._own_imports():
                yield
        finally:
            _active.reset(token)

    def trusted_folder(self, reference: str) -> Path:
        """Return the folder. Without one, raise `UserError` for the code that `reference` names."""
        if self.folder is None:
            raise UserError(
                f"'{reference}' is code from outside this package. Run this in the folder of its "
                f"project or, if you trust it, set {VARIABLE} to that folder"
            )
        if str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))  # for the modules beside it
        return self.folder

    def source_file(self, name: str) -> Path:
        """Return the path of a Python file at the top of the folder."""
        path = self.trusted_folder(name) / name
        if not path.is_file():
            raise UserError(f"{path} does not exist; put {name} at the top of the project's folder")
        return path

    def shared_module(self, path: Path) -> types.ModuleType:
        """Return the file's module, which runs once for this project."""
        if path not in self._modules:
            self._modules[path] = self.fresh_module(path)
        return self._modules[path]

    def fresh_module(
        self,
        path: Path,
        code: types.CodeType | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> types.ModuleType:
        """Run the file anew, so that no state in it is shared, or else other `code` in its name."""
        if path not in self._code:
            self._code[path] = compile(path.read_bytes(), path, "exec")
        name = f"{path.stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
        module = sys.modules[name] = types.ModuleType(name)  # dataclasses look for it there
        vars(module).update(variables or {}, __file__=str(path))
        # A policy may outlive its call. It still gets the modules that it was made with.
        with self._own_imports() if self._imported else contextlib.nullcontext():
            exec(code or self._code[path], vars(module))
        return module

    def blame(self, error: BaseException) -> str | None:
        """Return where the project's code went wrong, if it had a part in this error."""
        frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
        for file, line in reversed(frames):
            if Path(file).parent == self.folder:
                return f"{Path(file).name}, line {line}: {type(error).__name__}: {error}"
        return None

    @contextlib.contextmanager
    def _own_imports(self) -> Iterator[None]:
        """Keep the folder's modules to the block, since another project may use their names."""
        if self.folder is None or self._importing:
            yield
            return
        entry = str(self.folder)
        before = set(sys.modules)
        was_on_path = entry in sys.path
        if self.named:
            sys.path.insert(0, entry)  # as if Python had been started there
        elif not was_on_path:
            sys.path.append(entry)
        importlib.invalidate_caches()
        sys.modules.update({k: v for k, v in self._imported.items() if k not in before})
        self._importing = True
        try:
            yield
        finally:
            self._importing = False
            if (self.named or not was_on_path) and entry in sys.path:
                sys.path.remove(entry)
            for name in set(sys.modules) - before:
                if _was_found_in(self.folder, name):
                    self._imported[name] = sys.modules.pop(name)


def _pickled(objects: Mapping[str, Any]) -> bytes:
    import cloudpickle  # it also carries what a script or a notebook defines

    class Pickler(cloudpickle.CloudPickler):
        """Hydra's Ray launcher holds cloudpickle below 3, where a dataclass loses its fields."""

        def reducer_override(self, found: Any) -> Any:
            if type(found).__name__ == "_FIELD_BASE":  # a marker that is compared by identity
                return getattr, (dataclasses, found.name)
            return super().reducer_override(found)

    Pickler(file := io.BytesIO()).dump(objects)
    return file.getvalue()


def _was_found_in(folder: Path, name: str) -> bool:
    """Whether a loaded module is Python source that its name leads to from this folder."""
    if name.startswith(("residual_rl", "hydra_plugins")):  # a checkout may serve as a project
        return False
    members = getattr(sys.modules[name], "__dict__", {})
    place = folder.joinpath(*name.split("."))
    if members.get("__file__") is None:  # a folder without __init__.py
        return place.is_dir() and str(place) in members.get("__path__", ())
    return members["__file__"] in (f"{place}.py", str(place / "__init__.py"))


def current() -> Project:
    """Return the project of the call under way, or outside any call that of the environment."""
    return _active.get(None) or Project.from_environment()


def folder() -> Path | None:
    """Return the current project's folder, if it has one."""
    return current().folder


def trusted_folder(reference: str) -> Path:
    """Return the current project's folder, which the code that `reference` names needs."""
    return current().trusted_folder(reference)
