"""The settings of `finetune`, and the file that keeps them for `resume=`."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from residual_rl.config import catalog
from residual_rl.config.request import Request
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import convert, parse, within
from residual_rl.deploy.trials import RolloutSettings
from residual_rl.storage.files import check_version
from residual_rl.storage.yaml_files import read_yaml, write_yaml

FORMAT_VERSION = 1
SETTINGS_FILE = "finetune.yaml"
_AS_IN_ROLLOUT = ("robot", "seed", "ramp_seconds", "goal", "operator", "accept", "guards")
_OF_THE_TASK = ("env", "randomization")
_FROM_THE_RUN = ("algo.hidden", "algo.layer_norm", "algo.envs")
_MAY_CHANGE_ON_RESUME = ("minutes", "robot", "guards", "operator", "accept", "threads")


@dataclass(frozen=True)
class RobotStages:
    """conf/finetune.yaml has the meanings."""

    refit: bool
    predictor: bool
    residual: bool | None


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    """conf/finetune.yaml has the meanings."""

    run: str | None
    resume: str | None
    checkpoint: str | int
    minutes: float = within(0.001, 10_000.0)
    logs: str | None
    stages: RobotStages
    steps: int | None = within(1)
    threads: int = within(0, 4096)
    algo: dict[str, Any]
    out: str | None


def parsed(request: Request) -> tuple[FinetuneSettings, RolloutSettings]:
    """Return a request's own settings, and those that it shares with `rollout`."""
    config = {key: value for key, value in request.config.items() if key not in _OF_THE_TASK}
    driving = {key: config.pop(key) for key in _AS_IN_ROLLOUT}
    fixed = {"bundle": None, "mode": "ramp", "episodes": MAX_EPISODES, "out": None}
    rollout = parse(RolloutSettings, driving | fixed)
    settings = parse(FinetuneSettings, config)
    for key in set(_FROM_THE_RUN) & set(request.typed):
        raise UserError(f"{key} does not apply to fine-tuning; leave it out")
    has_algo = any(key.partition(".")[0] == "algo" for key in request.typed)
    if has_algo and settings.stages.residual is False:
        raise UserError("algo applies only to stages.residual; leave one of them out")
    if settings.stages.residual is None:
        settings = replace(settings, stages=replace(settings.stages, residual=has_algo))
    if not any(vars(settings.stages).values()):
        raise UserError("every stage is off, so nothing would be learned; turn one on")
    return settings, rollout


def store(request: Request, folder: Path) -> None:
    """Write the settings. Of a real robot only the name is kept: no file may choose a driver."""
    config: dict[str, Any] = {**request.config, "resume": None, "out": None}
    del config["accept"]  # nor may one consent for whoever resumes it
    if config["robot"]["name"] != "sim":
        config["robot"] = {"name": config["robot"]["name"]}
    if config["logs"] is not None:
        config["logs"] = str(Path(config["logs"]).expanduser().absolute())
    stored = {"format_version": FORMAT_VERSION, "settings": config, "given": list(request.typed)}
    write_yaml(folder / SETTINGS_FILE, stored)


def resumed(request: Request, folder: Path) -> Request:
    """Return the request that began a folder, with those changes that a resumed one may make."""
    file = folder / SETTINGS_FILE
    if not file.is_file():
        raise UserError(
            f"{folder} has no {SETTINGS_FILE}; name a folder that finetune wrote, or start from "
            f"it with run={folder}"
        )
    stored = read_yaml(file)
    check_version(stored.get("format_version"), FORMAT_VERSION, file)
    config = convert(dict[str, Any], stored.get("settings"), f"{file}: settings")
    config["accept"] = request.config["accept"]
    given = convert(tuple[str, ...], stored.get("given"), f"{file}: given")
    missing = sorted(request.config.keys() - config.keys() - {*_OF_THE_TASK})
    if missing:
        raise UserError(f"{file} lacks {missing[0]}; undo any edit to it")
    was = _value_at(config, "robot.name")
    if was != request.config["robot"]["name"]:
        raise UserError(f"{folder} learned on robot={was}; name that robot again, as you did then")
    if was != "sim":
        config["robot"] = request.config["robot"]
    for key in request.typed:
        group = key.partition(".")[0]
        value = _value_at(request.config, key)
        if group in _MAY_CHANGE_ON_RESUME and key != "robot":
            change = functools.reduce(
                lambda inner, name: {name: inner}, key.split(".")[::-1], value
            )
            config = catalog.merged(config, change)
        elif group not in ("resume", "out", "run", "logs", "robot") and (
            value != _value_at(config, key)
        ):
            raise UserError(
                f"a resumed run keeps its settings, so leave out {key}=. "
                f"Only {', '.join(_MAY_CHANGE_ON_RESUME)} may change"
            )
    for key in {"run", "logs", "out"} & set(request.typed):
        same = folder if key == "out" else config[key]
        if same is None or _place(request.config[key]) != _place(same):
            raise UserError(f"a resumed run keeps its settings, so leave out {key}=")
    return replace(request, config=config, typed=tuple(dict.fromkeys((*given, *request.typed))))


def _place(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()


def _value_at(node: Any, key: str) -> Any:
    for name in key.split("."):
        node = node.get(name) if isinstance(node, Mapping) else None
    return node
