"""What every function does around its work: compose, enter the project, and tidy up."""

import contextlib
import os
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from residual_rl.api.results import Result
from residual_rl.config.composition import compose
from residual_rl.config.project import Project
from residual_rl.config.python_objects import by_name
from residual_rl.config.request import Outcome, Request
from residual_rl.core.errors import UserError, file_error
from residual_rl.core.progress import reporting

R = TypeVar("R", bound=Result)
Folder = str | os.PathLike[str]
Objects = Mapping[str, Any] | Iterable[Any]


def call(
    command: str,
    work: Callable[[Request], Outcome],
    kind: type[R],
    request: Request | None,
    settings: Mapping[str, Any],
) -> R:
    """Do a command's work, and return its result.

    Args:
        command: its name, which is that of its config file.
        work: the function that does it.
        kind: the class of the result.
        request: the settings as the command line composed them, or None for a call from Python.
        settings: the keyword arguments, with `project`, `objects` and `progress` among them.
    """
    given = dict(settings)
    folder = given.pop("project", None)
    objects = given.pop("objects", ())
    with contextlib.ExitStack() as stack:
        warnings = stack.enter_context(reporting(bool(given.pop("progress", False))))
        if request is None:
            request = compose(command, given, project_of(folder, objects, given.values()))
            if command in ("train", "see") or given.keys() & {"run", "runs"}:
                stack.enter_context(_torch_to_ourselves())
        elif not isinstance(request, Request):
            raise UserError(f"give settings by name, as in api.{command}(name=value)")
        if command != "rollout":  # which has no batches, and runs where little is installed
            stack.enter_context(_one_blas_thread())
        stack.enter_context(request.project.active())
        try:
            return kind(work(request), request.project, warnings)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or request.project.blame(error):
                raise
            raise file_error(error) from error
        except SystemExit as stop:  # with a status of 0, unfinished work would pass for done
            place = traceback.extract_tb(stop.__traceback__)[-1]
            raise UserError(
                f"your code called exit in {Path(place.filename).name}, line {place.lineno}, "
                f"before {command} had finished; return an action there, or raise an error"
            ) from stop


def project_of(folder: Folder | None, objects: Objects, arguments: Iterable[Any]) -> Project:
    """Return a call's project: the one named, else that of a result passed in, else the usual."""
    earlier = [one.project for one in arguments if isinstance(one, Result)]
    known = {name: found for one in earlier for name, found in one.objects.items()}
    if folder is not None:
        path = Path(folder).expanduser()
        if not path.is_dir():
            raise UserError(f"project={path} is not a folder; name the one that holds your code")
        return Project(path.resolve(), known | by_name(objects), named=True)
    home = next((one for one in earlier if one.folder), None) or Project.from_environment()
    return Project(home.folder, known | by_name(objects), home.named)


def _one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """NumPy's idle threads spin on the cores that physics needs, which slows a run severalfold."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, user_api="blas")


@contextlib.contextmanager
def _torch_to_ourselves() -> Iterator[None]:
    """Use one thread, as the commands do, and hand back the caller's count and random state."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
