"""Rewrites what people type into what Hydra's override grammar wants."""

import re
from pathlib import Path

from residual_rl.config import catalog
from residual_rl.config.composition import trusting_named_code
from residual_rl.config.project import Project
from residual_rl.config.randomization_file import is_randomization_file, read_randomization
from residual_rl.core.errors import UserError
from residual_rl.storage.outputs import dated

_LITERAL = (
    "out",
    "run",
    "runs",
    "resume",
    "plan",
    "base_params",
    "bundle",
    "record",
    "robot.port",
    "robot.socket",
    "log",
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


def for_hydra(command: str, arguments: list[str]) -> list[str]:
    """Accept `env=push`, take paths literally, and check the names of config groups.

    Other settings are force-added, so that a misspelt one reaches our own check, which lists the
    valid names.
    """
    sweep = bool({"-m", "--multirun"} & set(arguments))
    if sweep and command != "train":
        raise UserError("only train takes -m; run this command once for each setting")
    flags = [argument for argument in arguments if argument in ("-m", "--multirun")]
    result = []
    given = {}
    groups = catalog.groups(command)
    for argument in arguments:
        match = _OVERRIDE.fullmatch(argument)
        if match is None or match[2].startswith("hydra"):
            result += [] if argument in flags else [argument]
            continue
        _, key, value = match.groups()
        given[key] = value
        if key == "randomization" and is_randomization_file(value):
            result = [*_terms_in(Path(value).expanduser()), *result]
        elif key == "columns" and not value.startswith("{"):
            result.append(f"++{key}={_literal(key, value)}")
        elif key == "env" or key in groups:
            for name in value.split(",") if sweep else [value]:
                catalog.require(key, name)
            result.append(f"{'+' if key == 'env' else ''}{key}={value}")
        elif key in _LITERAL and value != "null":
            result.append(f"++{key}={_literal(key, value)}")
        else:
            result.append(f"++{key}={value}")
    if sweep and given.get("out", "null") == "null":
        result.append(f"++out={_literal('out', str(dated('runs', 'study')))}")
    return flags + catalog.search_path_words(catalog.project_configs()) + result


def project_for(arguments: list[str]) -> Project:
    """Return the project of the environment, or the current folder if the arguments name code."""
    given = {match[2]: match[3] for match in map(_OVERRIDE.fullmatch, arguments) if match}
    return trusting_named_code(Project.from_environment(), given)


def _terms_in(path: Path) -> list[str]:
    words = ["randomization=none"]
    for name, term in read_randomization(path).items():
        settings = {key: _spelt(key, value) for key, value in term.to_config().items()}
        words.append(f"++randomization.{name}={{{','.join(map(':'.join, settings.items()))}}}")
    return words


def _spelt(key: str, value: object) -> str:
    """Return a setting of a term in the syntax of Hydra's overrides."""
    if isinstance(value, tuple | list):
        return f"[{','.join(_spelt(key, one) for one in value)}]"
    return _literal(key, value) if isinstance(value, str) else repr(value)


def _literal(key: str, path: str) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "'\"":
        path = path[1:-1]
    if not path:
        raise UserError(f"{key}= is empty; give a path")
    return catalog.quoted(path)
