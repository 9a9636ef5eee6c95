"""Rewrites what people type into what Hydra's override grammar wants."""

import os
import re
import shlex
from pathlib import Path

from residual_rl.config import catalog, project
from residual_rl.config.randomization_file import read_randomization
from residual_rl.core.aliases import current_key
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.storage.outputs import dated

GROUPS = {
    "train": ("env", "randomization", "algo"),
    "export": (),
    "new": (),
    "finetune": ("robot", "randomization", "algo"),
    "rollout": ("robot", "randomization"),
    "stand_in": ("robot", "randomization"),
}
USUAL_GROUPS = ("env", "randomization")
_LITERAL = (
    "out",
    "run",
    "runs",
    "resume",
    "base_params",
    "bundle",
    "record",
    "robot.port",
    "robot.socket",
    "logs",
    "model",
    "tip",
    "env.base",
    "env.task",
    "env.id",
    "env.vision.estimator",
    "images",
    "cluster.address",
    "inspect",
    "convert",
    "demos",
    "agent_demos",
)
_OVERRIDE = re.compile(r"(\+{0,2})([A-Za-z_][\w.]*)=(.*)", re.DOTALL)
_typed: list[str] = []


def for_hydra(command: str, arguments: list[str]) -> list[str]:
    """Accept `env=push`, take paths literally, and check the names of config groups.

    Other settings are force-added, so that a misspelt one reaches our own check, which lists the
    valid names.
    """
    _typed[:] = arguments
    sweep = bool({"-m", "--multirun"} & set(arguments))
    if sweep and command != "train":
        raise UserError("only train takes -m; run this command once for each setting")
    flags = [argument for argument in arguments if argument in ("-m", "--multirun")]
    result, given = [], {}
    for argument in arguments:
        match = _OVERRIDE.fullmatch(argument)
        if match is None or match[2].startswith("hydra"):
            result += [] if argument in flags else [argument]
            continue
        _, key, value = match.groups()
        key = current_key(key)
        given[key] = value
        if key in ("env.base", "env.task", "env.id") and _names_code(value):
            _trust_this_folder()
        if key == "randomization" and Path(value).suffix.lower() in (".yaml", ".yml", ".json"):
            result = [*_terms_in(Path(value).expanduser()), *result]
        elif key == "columns" and not value.startswith("{"):
            result.append(f"++{key}={_literal(key, value)}")
        elif key == "env" or key in GROUPS.get(command, USUAL_GROUPS):
            for name in value.split(",") if sweep else [value]:
                if name not in catalog.choices(key):
                    raise unknown_name(key, name, catalog.choices(key))
            result.append(f"{'+' if key == 'env' else ''}{key}={value}")
        elif key in _LITERAL and value != "null":
            result.append(f"++{key}={_literal(key, value)}")
        else:
            result.append(f"++{key}={value}")
    if sweep and given.get("out", "null") == "null":
        result.append(f"++out={_literal('out', str(dated('runs', 'study')))}")
    if (own := catalog.project_configs()) is not None:
        flags.append(f"--config-dir={own}")
    return flags + result


def _names_code(value: str) -> bool:
    return ".py:" in value or ("-v" in value and ":" in value)


def _trust_this_folder() -> None:
    """Whoever types the name of some code has chosen to run it."""
    if project.folder() is None:
        os.environ[project.VARIABLE] = os.curdir


def _terms_in(path: Path) -> list[str]:
    words = ["randomization=none"]
    for name, term in read_randomization(path).items():
        settings = {
            key: f"[{','.join(_literal(key, one) for one in value)}]"
            if isinstance(value, tuple)
            else _literal(key, value)
            if isinstance(value, str)
            else repr(value)
            for key, value in term.to_config().items()
        }
        words.append(f"++randomization.{name}={{{','.join(map(':'.join, settings.items()))}}}")
    return words


def _literal(key: str, path: str) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "'\"":
        path = path[1:-1]
    if not path:
        raise UserError(f"{key}= is empty; give a path")
    # Backslashes are special only before a quote or an interpolation.
    path = re.sub(r"(\\*)\$\{", r"\1\1\\${", path)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: 2 * m[1] + ("\\'" if m[2] else ""), path) + "'"


def next_command(name: str, **arguments: str | Path) -> str:
    """Return a command that can be pasted into a shell, whatever its paths hold."""
    words = [
        f"{'+' if key == 'env' else ''}{key}={shlex.quote(str(value))}"
        for key, value in arguments.items()
    ]
    trust = [f"{project.VARIABLE}=."] * (os.environ.get(project.VARIABLE) == os.curdir)
    return " ".join([*trust, f"python -m residual_rl.{name}", *words])


def same_task_command(name: str, **arguments: str | Path) -> str:
    """Return another command on the task that the caller described."""
    given = dict(word.lstrip("+").partition("=")[::2] for word in _typed)
    kept = ("env", "base_params", *(["randomization"] * ("randomization" not in arguments)))
    task = {key: value for key, value in given.items() if key.partition(".")[0] in kept}
    return next_command(name, **(task | arguments))
