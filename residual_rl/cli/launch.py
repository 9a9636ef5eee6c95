"""Starts a command under Hydra, and turns what a user can fix into one message."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from residual_rl.api.results import Result
from residual_rl.cli.arguments import for_hydra, project_for
from residual_rl.cli.plugins import load_plugins, plugins_in
from residual_rl.config import catalog
from residual_rl.config.project import Project
from residual_rl.config.request import Outcome, Request
from residual_rl.core.errors import RobotFault, UserError, file_error

NOT_MET = 1
BAD_INPUT = 2
ROBOT_FAULT = 3
INTERRUPTED = 130
CLOSED_PIPE = 141


class _Failure(Exception):
    """A message, and the status to exit with. It can cross from one process to another."""


def launch(function: Callable[..., Result], description: str | None) -> None:
    """Call a function of `residual_rl.api` with the command line's settings, and print its result.

    Args:
        function: its name is also that of the command, and of the command's config file.
        description: the top of the text of `--help`.
    """
    name = function.__name__
    words = tuple(sys.argv[1:])
    plugins = plugins_in(words)

    def job(config: DictConfig) -> float | None:
        # Without plugins the job reports by itself, or Hydra would add a line of its own.
        with contextlib.nullcontext() if plugins else _reporting(), _explaining(project):
            if origin != Path.cwd():  # a launcher's job may start elsewhere than the caller did
                os.chdir(origin)
            return _show(function(_request(config, project, words), progress=True).outcome)

    # Hydra would otherwise catch every error and print its traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # torch reads this on import. Its threads spin, which is several times slower on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with _reporting():
        origin = Path.cwd()
        project = project_for(list(words))
        with project.active():
            if {"-h", "--help"} & set(words):
                print(_help(name, description or ""), flush=True)
                return
            sys.argv[1:] = for_hydra(name, list(words))
            load_plugins(plugins, sys.argv)
            hydra.main("pkg://residual_rl_conf", name, version_base="1.3")(job)()


def _request(config: DictConfig, project: Project, words: tuple[str, ...]) -> Request:
    running = HydraConfig.get()
    typed = tuple(word.lstrip("+~").partition("=")[0] for word in running.overrides.task)
    plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    job = running.job.num if running.mode == RunMode.MULTIRUN else None
    return Request(plain, typed, project, words, job)


def _show(outcome: Outcome) -> float | None:
    untold = outcome.summary.removeprefix(outcome.told).lstrip("\n")
    if untold:
        print(untold)
    if outcome.next_step is not None:
        print(f"Next: {outcome.next_step}")
    if outcome.failure is not None:
        print(outcome.failure, file=sys.stderr)
        sys.exit(NOT_MET)
    return outcome.merit


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        with _explaining():
            yield
    except _Failure as failure:
        message, status = failure.args
        print(f"error: {message}", file=sys.stderr)
        sys.exit(status)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)
    except KeyboardInterrupt as interruption:
        print("interrupted", file=sys.stderr)
        sys.exit(getattr(interruption, "status", INTERRUPTED))


@contextlib.contextmanager
def _explaining(project: Project | None = None) -> Iterator[None]:
    try:
        try:
            yield
        except (UserError, RobotFault, MemoryError, BrokenPipeError, _Failure):
            raise
        except Exception as error:
            if project and (place := project.blame(error)):
                raise UserError(f"your code failed in {place}") from None
            raise
    except UserError as error:
        _fail(str(error))
    except RobotFault as fault:
        _fail(f"stopped because {fault}", ROBOT_FAULT)
    except yaml.YAMLError as error:
        _fail(f"cannot read a config as YAML: {' '.join(str(error).split())}")
    except (HydraException, OmegaConfBaseException) as error:
        cause = str(error).strip().splitlines()[0]
        _fail(f"cannot read the arguments: {cause}. Write each as name=value; see --help")
    except BrokenPipeError:
        raise
    except OSError as error:
        _fail(str(file_error(error)))
    except ModuleNotFoundError as error:  # on a robot's computer, with only what a bundle needs
        _fail(f"this command needs {error.name}, which is missing. Run: pip install .")
    except MemoryError:
        _fail("out of memory; lower algo.envs, algo.replay_size or episodes")


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    raise _Failure(message, status) from None


def _help(name: str, description: str) -> str:
    text = catalog.command_text(name)
    groups = catalog.groups(name)
    lines = [f"  {group}: {', '.join(catalog.choices(group))}" for group in groups]
    settings = text.split("- _self_\n", 1)[1].strip("\n")
    choices = ["Choices:", *lines, ""] if lines else []
    return "\n".join([description.strip(), "", *choices, "Settings:", settings])
