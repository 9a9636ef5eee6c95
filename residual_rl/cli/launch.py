"""Starts a command under Hydra, and turns what a user can fix into one message."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import hydra
import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from residual_rl.cli.arguments import GROUPS, USUAL_GROUPS, for_hydra
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.runs import catalog, project

BAD_INPUT = 2
ROBOT_FAULT = 3
INTERRUPTED = 130
CLOSED_PIPE = 141


def launch(name: str, command: Callable[[dict[str, Any]], None], description: str | None) -> None:
    """Run `command` on conf/NAME.yaml with the caller's overrides, as plain resolved data."""

    def job(config: DictConfig) -> None:
        with _reporting():  # here too, or Hydra adds a line of its own
            plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            command(plain)

    # Hydra would otherwise catch every error and print its traceback.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    with _reporting():
        if {"-h", "--help"} & set(sys.argv):
            print(_help(name, description or ""), flush=True)
            return
        sys.argv[1:] = for_hydra(name, sys.argv[1:])
        hydra.main("pkg://residual_rl_conf", name, version_base="1.3")(job)()


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    try:
        try:
            yield
        except (UserError, RobotFault, MemoryError, BrokenPipeError):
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
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        _fail(f"{error.strerror or error}{where}; check the path, its permissions and free space")
    except ModuleNotFoundError as error:  # on a robot's computer, with only what a bundle needs
        _fail(f"this command needs {error.name}, which is missing. Run: pip install .")
    except MemoryError:
        _fail("out of memory; lower algo.envs, algo.replay_size or episodes")
    except KeyboardInterrupt as interruption:
        print("interrupted", file=sys.stderr)
        sys.exit(getattr(interruption, "status", INTERRUPTED))


def _fail(message: str, status: int = BAD_INPUT) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _help(name: str, description: str) -> str:
    text = catalog.command_text(name)
    groups = GROUPS.get(name, USUAL_GROUPS)
    lines = [f"  {group}: {', '.join(catalog.choices(group))}" for group in groups]
    settings = text.split("- _self_\n", 1)[1].strip("\n")
    choices = ["Choices:", *lines, ""] if lines else []
    return "\n".join([description.strip(), "", *choices, "Settings:", settings])
