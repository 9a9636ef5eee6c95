"""Makes a base of a function, a class or an object that was written for one robot."""

import ast
import dataclasses
import dis
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from residual_rl.config import calling, project, references
from residual_rl.config.tunables import Surroundings, controller_numbers
from residual_rl.core.errors import UserError
from residual_rl.core.phases import owned_by
from residual_rl.core.spec import TaskSpec
from residual_rl.core.wrapped_base import WrappedBase
from residual_rl.source.copies import Copy, Program
from residual_rl.source.files import last_name
from residual_rl.source.origins import home_folder, plain_callable
from residual_rl.source.reach import Reach
from residual_rl.task.task import Task


def wrapped_base(settings: Any, task: Task) -> tuple[type[WrappedBase], Task]:
    """Return the base that `env.base` names, and the task with any `info` that the base reads.

    `settings` are the `EnvSettings`.
    """
    parts = references.own_reference(settings.base)
    assert parts is not None
    controller = _Controller(references.own_code(*parts), *parts, settings.base_options)
    if getattr(task, "info_keys", ()) is None:
        keys = controller.info_keys()
        task = dataclasses.replace(task, info_keys=keys) if keys else task  # type: ignore[type-var]
    spec = task.spec.repeated(settings.action_repeat)
    around = Surroundings(
        period_s=spec.control_period_s,
        is_discrete=bool(spec.codec and spec.codec.choices),
        task_code=getattr(task, "env_code", [type(task)]),
        ranges=settings.base_ranges,
        given=settings.base_params,
        places=settings.found_numbers,
        written=(settings.written_params or {}).get("code", {}),
    )
    env = getattr(task, "env_outline", None) or _outline(spec)
    has_info = bool(getattr(task, "info_keys", None))
    return controller.base(around, settings.rescale_actions, env, has_info), task


def _outline(spec: TaskSpec) -> Any:
    """Return what a controller gets for `env` in a task that has no environment of its own."""
    low = spec.action_low
    high = spec.action_high
    actions = types.SimpleNamespace(low=low, high=high, shape=low.shape)
    env = types.SimpleNamespace(action_space=actions, dt=spec.control_period_s)
    env.unwrapped = env
    return env


class _Controller:
    """A controller as the user wrote it.

    Args:
        found: the function, class or object.
        file, name, method: the parts of `env.base`.
        options: its keyword arguments.
    """

    def __init__(
        self, found: Any, file: str, name: str, method: str | None, options: Mapping[str, Any]
    ) -> None:
        self._project = project.current()
        self._found = found
        self._name = name
        self._options = options
        self._label = f"{file}:{name}.{method}" if method else f"{file}:{name}"
        self._is_class = isinstance(found, type)
        is_object = file == project.OBJECTS_FILE and name in self._project.objects
        self._path = None if is_object else self._project.source_file(file)
        self._method = method or "__call__"
        if self._method not in dir(found):
            methods = (
                n for n in dir(found) if not n.startswith("_") and callable(getattr(found, n))
            )
            raise UserError(
                f"name the method of {name} that takes an observation, as in {file}:{name}.step. "
                f"It has: {', '.join(methods) or 'none'}"
            )
        self._step = self._unmade_step()
        self._kinds = calling.step_arguments(self._step, () if self._is_class else options)

    def info_keys(self) -> tuple[str, ...]:
        """Return the entries of `info` that its source reads by name, if it takes `info`."""
        reset = getattr(self._found, "reset", self._step)
        taken = {one.name for one in (*calling.required(self._step), *calling.required(reset))}
        taken -= {name for name, kind in self._kinds.items() if kind == calling.OBSERVATION}
        if taken.isdisjoint(("info", "infos")):
            return ()
        nodes = (node for _, root in self._reach.code for node in ast.walk(root))
        return tuple(sorted(set(filter(None, map(_info_key, nodes)))))

    def base(
        self, around: Surroundings, rescale: bool, env: Any, has_info: bool
    ) -> type[WrappedBase]:
        """Return the base of which each episode has a controller of its own.

        Args:
            around: what decides its parameters.
            rescale: whether its actions run from -1 to 1.
            env, has_info: those of `calling.Caller`.
        """
        found = self._found
        options = self._options
        reach = self._reach
        taker = found if self._is_class else self._step
        parameters = inspect.signature(taker).parameters
        values = {key: one.default for key, one in parameters.items()} | dict(options)
        envs = dict.fromkeys(calling.env_arguments(found, options) if self._is_class else (), env)
        self._require_callable(taker, envs)
        if self._path is None:
            _refuse_shared_state(found, reach)
        numbers = controller_numbers(reach, taker, values, around)
        literals = {name: one.literal for name, one in numbers.rewritten.items() if one.literal}
        passed = [one.name for one in numbers.parameters if not one.place]
        program = Program(reach, literals, self._project.fresh_module)
        caller = calling.Caller(env, has_info)

        def make(**params: float) -> Callable[[Any], Any]:
            arguments = {
                **options,
                **{key: _as_written(params[key], values[key]) for key in passed},
            }
            # A class keeps its state in its instances, and a function in its file.
            copy = program.copy(params, also=None if self._is_class else self._path)
            controller = self._within(copy, program)
            if self._is_class:
                controller = controller(**envs, **arguments)
                arguments = {}
            step = self._step_of(controller)
            step = functools.partial(step, **arguments) if arguments else step
            marked: Any = caller.stepping(controller, step, self._kinds)
            return owned_by(marked.owner, functools.partial(copy.loops.step, marked))

        members = {
            "label": self._label,
            "rescaled": rescale,
            "tunables": numbers.tunables,
            "why_no_tunables": reach.trouble or "the controller has no number that may be retuned",
            "rewritten": tuple(literals),
            "numbers": numbers,
            "make": make,
            "controller": staticmethod(found),
        }
        return type(self._name, (WrappedBase,), members)

    def _within(self, copy: Copy, program: Program) -> Any:
        if self._path is None:
            return copy.of_object(self._found)
        if not self._is_class and str(self._path) not in program.files:
            return getattr(self._project.fresh_module(self._path), self._name)
        return copy.variable(self._path, self._name, self._found)

    def _step_of(self, controller: Any) -> Any:
        return controller if self._method == "__call__" else getattr(controller, self._method)

    def _unmade_step(self) -> Any:
        """Return what has the signature of its step, without making an instance of a class."""
        if not self._is_class:
            return self._step_of(self._found)
        step = getattr(self._found, self._method)
        needs_self = inspect.isfunction(inspect.getattr_static(self._found, self._method))
        return types.MethodType(step, self) if needs_self else step

    def _require_callable(self, taker: Any, envs: Mapping[str, Any]) -> None:
        by_name = {one.name for one in calling.required(taker) if one.kind is one.KEYWORD_ONLY}
        supplied = {} if self._is_class else self._kinds
        in_order = [None for name in supplied if name not in by_name]
        named = dict.fromkeys(by_name & set(supplied))
        try:
            inspect.signature(taker).bind(*in_order, **named, **envs, **self._options)
        except TypeError as error:
            raise UserError(
                f"{self._label} cannot be called ({error}). Give it one observation for each "
                "step, and its other arguments in env.base_options"
            ) from None

    @functools.cached_property
    def _reach(self) -> Reach:
        folder = self._project.folder
        if self._path is None or folder is None:
            folder = home_folder(self._found, folder or Path.cwd())
        reach = Reach(folder, runs_whole=self._path is not None)
        names = (name for name, kind in self._kinds.items() if kind == calling.OBSERVATION)
        method = self._found.__name__ if inspect.ismethod(self._found) else self._method
        try:
            if self._path is not None:
                reach.add_name(self._project.shared_module(self._path), self._name)
            reach.add_controller(self._found, method, next(names))
        except Exception as error:  # source is free to be strange, and training goes on without it
            reach = Reach(folder, reach.runs_whole)
            reach.give_up(error)
        return reach


def _as_written(value: float, written: Any) -> float:
    """A number keeps its type while it is unchanged, and a whole one for as long as it can."""
    if value == written:
        return written
    return int(value) if type(written) is int and value.is_integer() else value


def _info_key(node: ast.AST) -> str | None:
    """Return the key of `info["key"]`, of `info.get("key")` and of `"key" in info`."""
    match node:
        case ast.Subscript(owner, ast.Constant(str(key))):
            pass
        case ast.Call(ast.Attribute(owner, "get"), [ast.Constant(str(key)), *_]):
            pass
        case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()], [owner]):
            pass
        case _:
            return None
    return key if last_name(owner) in ("info", "infos") else None


def _refuse_shared_state(found: Any, reach: Reach) -> None:
    """A function whose source cannot be run again cannot get new variables for each episode."""
    if not inspect.isfunction(found):
        return
    has_source = reach.definition(plain_callable(found)) is not None
    for step in dis.get_instructions(found):
        is_outer = step.opname == "STORE_DEREF" and step.argval in found.__code__.co_freevars
        if is_outer or (step.opname == "STORE_GLOBAL" and not has_source):
            raise UserError(
                f"{found.__name__} keeps state in '{step.argval}', which all episodes would share; "
                "pass a class, or name the function as FILE.py:NAME"
            )
