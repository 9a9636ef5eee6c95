"""Finds the runs of a study, and sorts them by task and by what was varied."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.config.run import Run
from residual_rl.core.errors import UserError

MAX_DEPTH = 3
MAX_RUNS = 1000
_TASK_DEFAULTS = ("default_steps", "default_episodes", "default_search", "note")
# These shape the learner and its reward, but not what counts as success.
_NOT_THE_TASK = ("bounds", "hidden", "residual_off_in", "reward", *_TASK_DEFAULTS)
# Runs that differ only in these are seeds of one variant.
_NOT_A_VARIANT = ("seed", "threads", "device")
_LONGEST_LABEL = 4


def find_runs(folder: str) -> tuple[list[Run], list[str]]:
    """Return the finished runs under a folder, and why any other was left out."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UserError(f"{root} is not a folder; give runs= the folder that holds the runs")
    patterns = ("*/" * depth + "config.yaml" for depth in range(MAX_DEPTH + 1))
    files = (file for pattern in patterns for file in root.glob(pattern))
    paths = sorted(file.parent for file in files if (file.parent / "checkpoints").is_dir())
    # A fine-tuned run keeps its challengers inside.
    paths = [path for path in paths if not (path.parents[1:] and path.parents[1] in paths)]
    if len(paths) > MAX_RUNS:
        raise UserError(f"{root} holds more than {MAX_RUNS} runs; name a folder further in")
    finished = [path for path in paths if (path / "result.json").is_file()]
    if not finished:
        raise UserError(
            f"{root} holds no finished run within {MAX_DEPTH} levels. "
            "Make some with: python -m residual_rl.train -m +env=push seed=0,1,2"
        )
    skipped = [f"{path} has not finished; resume it" for path in paths if path not in finished]
    return [Run.open(path) for path in finished], skipped


def task_settings(experiment: Experiment, engine: str) -> dict[str, Any]:
    """Return all that decides a test episode and the base's conduct in it."""
    config = experiment.to_config()
    env = {key: value for key, value in config["env"].items() if key not in _NOT_THE_TASK}
    return {"env": env, "randomization": config["randomization"], "engine": engine}


def variant_settings(run: Run) -> dict[str, Any]:
    """Return the run's settings that tell one variant of a study from another."""
    config = run.config.to_config()
    for key in _TASK_DEFAULTS:
        del config["env"][key]
    config["algo"] = {**config["algo"], "name": _learner_label(config["algo"])}
    return {key: value for key, value in config.items() if key not in _NOT_A_VARIANT}


def _learner_label(algo: Mapping[str, Any]) -> str:
    """Return the learner's name, or that of a config such as rlpd, which only changes its settings.

    A run does not store which config was chosen. It counts as one's if it has most of its changes.
    """
    settings = _flatten(algo)
    shares = {algo["name"]: 0.5}
    for name in catalog.choices("algo"):
        own = catalog.read("algo", name)
        if "name" not in own and algo["name"] in own.pop("defaults", ()):
            usual = _flatten(catalog.read("algo", algo["name"]))
            changes = _flatten(own).items() - usual.items()
            shares[name] = len(changes & settings.items()) / max(len(changes), 1)
    return max(shares, key=shares.__getitem__)


def group(settings: Sequence[Mapping[str, Any]], name: str) -> dict[str, list[int]]:
    """Return the indices of equal settings, under labels that say how the groups differ.

    `name` is the key, such as `algo.name`, whose value opens each label. Only groups that share
    it are told apart further, each by what it has that is not the commonest among them.
    """
    members: dict[str, list[int]] = {}
    for index, one in enumerate(settings):
        members.setdefault(json.dumps(one, sort_keys=True), []).append(index)
    flat = [_flatten(settings[indices[0]]) for indices in members.values()]
    groups: dict[str, list[int]] = {}
    for own, indices in zip(flat, members.values(), strict=True):
        peers = [other for other in flat if other[name] == own[name]]
        label = " ".join([own[name], *_distinctions(own, peers)])
        groups[f"{label} #{len(groups) + 1}" if label in groups else label] = indices
    return groups


def _distinctions(own: Mapping[str, str], peers: Sequence[Mapping[str, str]]) -> list[str]:
    words = []
    randomized = [p for p in peers if any(key.startswith("randomization.") for key in p)]
    for key in dict.fromkeys(key for peer in peers for key in peer):
        is_term = key.startswith("randomization.")
        values = [peer.get(key) for peer in (randomized if is_term else peers)]
        rare = 2 * values.count(own.get(key)) <= len(values)
        if rare and (own in randomized or not is_term):
            words.append(f"{key}={own.get(key, 'null')}")
    if randomized and own not in randomized:
        words.append("randomization=none")
    return words if len(words) <= _LONGEST_LABEL else [*words[:_LONGEST_LABEL], "..."]


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return flat
