"""Finds the task and the base that a config names."""

import copy
import dis
import functools
import importlib
import importlib.util
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from residual_rl.config import project
from residual_rl.config.definitions import require_defined, require_public
from residual_rl.config.tunables import as_written, tunables_of
from residual_rl.core.base_policy import BasePolicy, NoBase
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.wrapped_base import WrappedBase, after_reset
from residual_rl.task.task import Task

T = TypeVar("T")
_SHIPPED = re.compile(r"([a-z]\w*):([A-Z]\w*)", re.ASCII)
_OWN = re.compile(r"(\w[\w -]*\.py):(\w+)(?:\.(\w+))?")


def is_code(reference: str) -> bool:
    """Return whether `env.base` names a class or a function, and not a network or a bundle."""
    return reference == "none" or bool(re.search(r":[\w.]+\Z|\.py\Z", reference))


def task_class(reference: str) -> type[Task]:
    """Return the task that `env.task` names: shipped, as in fetch:Push, or as FILE.py:NAME."""
    if not (own := _OWN.fullmatch(reference)):
        return _shipped(reference, Task)
    found = own_code(own[1], own[2])
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise UserError(f"{reference} must be a subclass of residual_rl.toolkit.ModelTask")
    return found


def base_class(
    reference: str,
    options: Mapping[str, Any],
    ranges: Mapping[str, tuple[float, ...]],
    rescale: bool,
) -> type[BasePolicy]:
    """Return the batched base that `env.base` names, wrapping a plain controller if need be.

    Args:
        reference: "none", a shipped base as in fetch:PushBase, or FILE.py:NAME.
        options: a wrapped controller's keyword arguments.
        ranges: the lowest and highest value of each of them that may be tuned.
        rescale: whether its actions run from -1 to 1.
    """
    if own := _OWN.fullmatch(reference):
        found = own_code(own[1], own[2], own[3])
        if not (isinstance(found, type) and issubclass(found, BasePolicy)):
            return _wrapped(reference, found, own[1], own[2], own[3], options, ranges, rescale)
    else:
        found = NoBase if reference == "none" else _shipped(reference, BasePolicy)
    if options or ranges:
        raise UserError(
            "env.base_options and env.base_ranges are for a wrapped controller; "
            f"give {reference} env.base_params instead"
        )
    return found


def _shipped(reference: str, kind: type[T]) -> type[T]:
    found = None
    if match := _SHIPPED.fullmatch(reference):
        package = f"residual_rl_envs.{match[1]}"
        if importlib.util.find_spec(package):
            found = getattr(importlib.import_module(package), match[2], None)
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise UserError(
            f"'{reference}' is not a {kind.__name__} that this release has. Name one from "
            "residual_rl_envs, as in fetch:Push, or from a file at the top of your project, "
            "as in mine.py:Mine"
        )
    return found


def own_reference(reference: str) -> tuple[str, str, str | None] | None:
    """Return the file, name and any method of FILE.py:NAME.METHOD, or None for any other form."""
    own = _OWN.fullmatch(reference)
    return (own[1], own[2], own[3]) if own else None


def own_object(reference: str) -> Any:
    """Return what a reference of the form FILE.py:NAME names, or None for any other form."""
    own = _OWN.fullmatch(reference)
    return own_code(own[1], own[2]) if own else None


def own_code(file: str, name: str, method: str | None = None) -> Any:
    """Return a function or class from a file of the project, or the object passed in its place."""
    own = project.current()
    require_public(name, method)
    if file == project.OBJECTS_FILE:
        if name in own.objects:
            return own.objects[name]
        if own.folder is None or not (own.folder / file).is_file():
            raise UserError(
                f"'{name}' was a Python object, and code is never stored. Pass it again with "
                f"objects=[{name}], or define it in {file} in the project's folder, and set "
                f"{project.VARIABLE} to that folder"
            )
    path = own.source_file(file)
    require_defined(path, name)
    members = vars(own.shared_module(path))
    if not callable(members.get(name)):
        valid = (n for n, value in members.items() if callable(value) and not n.startswith("_"))
        raise unknown_name(f"function or class in {file}", name, valid)
    return members[name]


def _wrapped(
    reference: str,
    found: Any,
    file: str,
    name: str,
    method: str | None,
    options: Mapping[str, Any],
    ranges: Mapping[str, tuple[float, ...]],
    rescale: bool,
) -> type[BasePolicy]:
    own, is_class = project.current(), isinstance(found, type)
    is_object = file == project.OBJECTS_FILE and name in own.objects
    if is_object:
        _refuse_shared_state(found)
    path = None if is_object else own.source_file(file)
    calls = method or "__call__"
    if calls not in dir(found):
        methods = (n for n in dir(found) if not n.startswith("_") and callable(getattr(found, n)))
        raise UserError(
            f"name the method of {name} that takes an observation, as in {file}:{name}.step. "
            f"It has: {', '.join(methods) or 'none'}"
        )
    signature = inspect.signature(found if is_class or not method else getattr(found, method))
    defaults = {key: one.default for key, one in signature.parameters.items()} | dict(options)
    tunables = tunables_of(found, defaults, ranges)
    try:
        observation = [] if is_class else [None]
        signature.bind(*observation, **{**options, **tunables})
    except TypeError as error:
        raise UserError(
            f"{reference} cannot be called ({error}). Give it one observation for each step, and "
            "its other arguments in env.base_options"
        ) from None

    def make(**params: float) -> Callable[[Any], Any]:
        arguments = {**options, **as_written(params, defaults)}
        if not is_class:  # a function keeps its state in its module, and an instance in itself
            fresh = getattr(own.fresh_module(path), name) if path else found
            if fresh is found and file == project.OBJECTS_FILE:
                fresh = copy.deepcopy(found)
            return after_reset(fresh, functools.partial(getattr(fresh, calls), **arguments))
        controller = found(**arguments)
        return after_reset(controller, getattr(controller, calls))

    members = {"label": reference, "rescaled": rescale, "tunables": tunables, "make": make}
    members["controller"] = staticmethod(found)
    return type(name, (WrappedBase,), members)


def _refuse_shared_state(found: Any) -> None:
    """A function that comes without its file cannot be given new variables for each episode."""
    if not inspect.isfunction(found):
        return
    for step in dis.get_instructions(found):
        is_outer = step.opname == "STORE_DEREF" and step.argval in found.__code__.co_freevars
        if is_outer or step.opname == "STORE_GLOBAL":
            raise UserError(
                f"{found.__name__} keeps state in '{step.argval}', which all episodes would share; "
                "pass a class, or name the function as FILE.py:NAME"
            )
