"""Where a live function, class or object comes from."""

import functools
import inspect
import sys
import sysconfig
from pathlib import Path
from typing import Any

# These are tools, and never the controller, even where it hands them its observation.
_TOOLS = (
    *("numpy", "scipy", "torch", "jax", "tensorflow", "keras", "onnxruntime", "sklearn"),
    *("stable_baselines3", "gymnasium.spaces", "pydantic", "residual_rl", "residual_rl_envs"),
    *sys.stdlib_module_names,
)
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def plain_callable(found: Any) -> Any:
    """Return the function or class behind a partial, a bound method, a decorator or an object."""
    while isinstance(found, functools.partial):
        found = found.func
    if inspect.ismethod(found):
        found = found.__self__
    if inspect.isclass(found):
        return found
    if callable(found) and "__wrapped__" in getattr(found, "__dict__", ()):
        found = inspect.unwrap(found)
    return found if inspect.isfunction(found) else type(found)


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python, to an installed package, or to this one."""
    packages = {"site-packages", "dist-packages", "residual_rl_envs"}
    is_ours = path.is_relative_to(Path(__file__).parents[1])
    return is_ours or path.is_relative_to(_STANDARD_LIBRARY) or not packages.isdisjoint(path.parts)


def home_folder(found: Any, usual: Path) -> Path:
    """Return the `usual` folder of the user's files, unless an object's own file lies elsewhere."""
    path = Path(file_name(plain_callable(found)) or "").resolve()
    is_elsewhere = path.is_file() and not path.is_relative_to(usual.resolve())
    return path.parent if is_elsewhere and not is_installed(path) else usual.resolve()


def is_a_tool(found: Any) -> bool:
    """Whether a function or a class belongs to a library that holds no controllers."""
    return f"{found.__module__}.".startswith(tuple(f"{name}." for name in _TOOLS))


def own_function(found: Any) -> Any:
    """Return a function itself, or a method that a class's own source defines."""
    if inspect.isfunction(found):
        return found
    members = (getattr(one, "__func__", one) for one in vars(found).values())
    methods = (one for one in members if inspect.isfunction(one))
    own = (one for one in methods if f"{found.__name__}." in one.__code__.co_qualname)
    return next(own, None)


def file_name(found: Any) -> str | None:
    """Return the name of the file that defines a function or a class, if it has one."""
    function = own_function(found)
    if function is not None:
        return function.__code__.co_filename
    name = getattr(sys.modules.get(found.__module__), "__file__", None)
    return name if name and name.endswith(".py") else None


def enclosed_variables(found: Any) -> dict[str, Any]:
    """Return those of the function within which it was defined, if it was."""
    members = vars(found).values() if inspect.isclass(found) else [found]
    closures = (one for one in members if inspect.isfunction(one) and one.__closure__)
    variables: dict[str, Any] = {}
    for function in closures:
        variables |= inspect.getclosurevars(function).nonlocals
    variables.pop("__class__", None)
    return variables
