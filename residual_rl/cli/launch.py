"""Starts a command under Hydra, and turns what a user can fix into one message."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from residual_rl.cli.arguments import GROUPS, USUAL_GROUPS, for_hydra
from residual_rl.cli.plugins import load_plugins, plugins_in
from residual_rl.config import catalog, project
from residual_rl.core.errors import RobotFault, UserError

BAD_INPUT = 2
ROBOT_FAULT = 3
INTERRUPTED = 130
CLOSED_PIPE = 141


class _Failure(Exception):
    """A message, and the status to exit with. It can cross from one process to another."""


def launch(name: str, command: Callable[[dict[str, Any]], Any], description: str | None) -> None:
    """Run `command` on conf/NAME.yaml with the caller's overrides, as plain resolved data."""
    plugins = plugins_in(sys.argv[1:])

    def job(config: DictConfig) -> Any:
        # Without plugins the job reports by itself, or Hydra would add a line of its own.
        with _explaining() if plugins else _reporting():
            _work_from(*origin)
            plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            return command(plain)

    # Hydra would otherwise catch every error and print its traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # torch reads this on import. Its threads spin, which is several times slower on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with _reporting():
        if {"-h", "--help"} & set(sys.argv):
            print(_help(name, description or ""), flush=True)
            return
        sys.argv[1:] = for_hydra(name, sys.argv[1:])
        load_plugins(plugins, sys.argv)
        origin = Path.cwd(), project.folder()
        hydra.main("pkg://residual_rl_conf", name, version_base="1.3")(job)()


def _work_from(folder: Path, trusted: Path | None) -> None:
    """A launcher's job may start elsewhere than the caller did."""
    if folder != Path.cwd():
        os.chdir(folder)
    if trusted is not None and trusted != project.folder():
        os.environ[project.VARIABLE] = str(trusted)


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
def _explaining() -> Iterator[None]:
    try:
        try:
            yield
        except (UserError, RobotFault, MemoryError, BrokenPipeError, _Failure):
            raise
        except Exception as error:
            if place := project.blame(error):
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
        where = f" ({error.filename})" if error.filename else ""
        _fail(f"{error.strerror or error}{where}; check the path, its permissions and free space")
    except ModuleNotFoundError as error:  # on a robot's computer, with only what a bundle needs
        _fail(f"this command needs {error.name}, which is missing. Run: pip install .")
    except MemoryError:
        _fail("out of memory; lower algo.envs, algo.replay_size or episodes")


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    raise _Failure(message, status) from None


def _help(name: str, description: str) -> str:
    text = catalog.command_text(name)
    groups = GROUPS.get(name, USUAL_GROUPS)
    lines = [f"  {group}: {', '.join(catalog.choices(group))}" for group in groups]
    settings = text.split("- _self_\n", 1)[1].strip("\n")
    choices = ["Choices:", *lines, ""] if lines else []
    return "\n".join([description.strip(), "", *choices, "Settings:", settings])
