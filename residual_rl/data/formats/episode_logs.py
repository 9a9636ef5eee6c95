"""Episode logs, the format that `rollout` writes, as demonstrations and as recordings."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.spec import TaskSpec
from residual_rl.core.vision import IMAGE, SIDE
from residual_rl.data.demonstration import FLAT, Demonstration
from residual_rl.storage.files import replacing
from residual_rl.storage.log import LogWriter, log_path, read_log
from residual_rl.storage.manifest import packed, unpacked


class Unfinished(UserError):
    """A log that is still being written, or whose episode was stopped."""


def read_episode_log(path: Path) -> Iterator[Demonstration]:
    """Yield the log's one episode. Raise `Unfinished` if it has no proper end."""
    log = read_log(path)
    end = log["end"]
    steps = _observed_steps(log)
    if end is None or "stopped" in end:
        raise Unfinished(
            f"{path} is cut short, or its episode was stopped; record or copy it again"
        )
    acted = [step for step in steps if "command" in step]
    shapes = log.get("shapes")
    flat = _rows(log, steps, "observation")
    action = _rows(log, acted, "command")
    observation = {FLAT: flat}
    if shapes:  # it was converted from a file whose arrays had these
        edges = np.cumsum([math.prod(shape) for shape in shapes["observation"].values()])
        parts = zip(shapes["observation"].items(), np.split(flat, edges[:-1], 1), strict=True)
        observation = {key: part.reshape(-1, *shape) for (key, shape), part in parts}
        action = action.reshape(-1, *shapes["action"]).astype(int if shapes["discrete"] else float)
    named = not shapes or shapes["named"]
    rewarded = "reward" in acted[0]
    yield Demonstration(
        name=str(path),
        observation=observation,
        action=action,
        action_parts=shapes.get("action_parts", {}) if shapes else {},
        reward=np.array([step["reward"] for step in acted], dtype=float) if rewarded else None,
        total_reward=end.get("returns"),
        terminated=bool(end.get("terminated")),
        success=end.get("success"),
        seed=log.get("seed"),
        frame_skip=log.get("frame_skip"),
        control_period_s=log["control_period_s"],
        observation_names=tuple(log["observation_units"]) if named else (),
        action_names=tuple(log["command_units"]) if named else (),
        images=_images(steps),
    )


def from_log(path: Path, spec: TaskSpec) -> list[Recording]:
    """Return the motion in a log of this task, finished or not. Nothing, if it never began."""
    log = read_log(path)
    try:
        names = [list(log["observation_units"]), list(log["command_units"])]
        if [*names, log["control_period_s"]] != list(spec.interface):
            raise UserError(
                f"{path} is of {log['env']}, with other observations, commands or timing than this "
                "task. Name the task and the options that it was recorded with"
            )
        steps = _observed_steps(log)
        if len(steps) < 2:
            return []
        observation = _rows(log, steps, "observation")
        command = _rows(log, steps[:-1], "command")
        if not (np.isfinite(observation).all() and np.isfinite(command).all()):
            raise ValueError
        seed = None if log["seed"] is None else int(np.uint64(log["seed"]))
        recorded: dict[str, Any] = {"images": _images(steps), "outputs": _outputs(steps[:-1])}
        return [Recording(path.name, observation, command, seed, **recorded)]
    except UserError:
        raise
    except (KeyError, TypeError, ValueError, OverflowError):
        raise UserError(f"{path} has damaged steps; copy it again, or move it away") from None


def _observed_steps(log: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [step for step in log["steps"] if "observation" in step]


def _outputs(steps: list[dict[str, Any]]) -> dict[str, Array]:
    """Return each output for which the robot was sent a number in every one of these steps."""
    sent = [step.get("sent", {}) for step in steps]
    names = [name for name in sent[0] if all(name in one for one in sent)]
    outputs = {name: np.array([one[name] for one in sent], dtype=float) for name in names}
    return {
        name: values
        for name, values in outputs.items()
        if values.ndim == 1 and np.isfinite(values).all()
    }


def _images(steps: list[dict[str, Any]]) -> Array | None:
    """Return each step's image, or None unless they all have one."""
    if not all(IMAGE in step for step in steps):
        return None
    images = np.array([unpacked(step[IMAGE]) for step in steps])
    if images.dtype != np.uint8 or images.shape[1:-1] != (SIDE, SIDE):
        raise ValueError("its images are not those of a task's cameras")
    return images


def _rows(log: Mapping[str, Any], steps: list[dict[str, Any]], key: str) -> Array:
    """Return each step's "observation" or "command", shape (steps, entries)."""
    rows = np.array([step[key] for step in steps], dtype=float)
    if rows.shape[1:] != (len(log[f"{key}_units"]),):
        raise ValueError("its rows differ from its header")
    return rows


def write_logs(
    folder: Path, episodes: Iterable[Demonstration], spec: TaskSpec | None, about: Mapping[str, Any]
) -> None:
    """Write each episode into `folder` as episode_0001.jsonl and so on, by `write_log`."""
    for number, episode in enumerate(episodes, start=1):
        write_log(log_path(folder, number), episode, spec, about)


def write_log(
    path: Path, episode: Demonstration, spec: TaskSpec | None, about: Mapping[str, Any]
) -> None:
    """With `spec`, the episode is in that task's vectors. The file appears whole or not at all."""
    flat = np.hstack([part.reshape(len(part), -1) for part in episode.observation.values()])
    flat, action = (part.reshape(len(part), -1) + 0 for part in (flat, episode.action))
    header = {
        "env": None,
        **about,
        "seed": episode.seed,
        "control_period_s": episode.control_period_s,
        "frame_skip": episode.frame_skip,
        **(_layout_of(episode, flat.shape[1], action.shape[1]) if spec is None else _units(spec)),
    }
    with replacing(path) as partial, contextlib.closing(LogWriter(partial, header)) as log:
        seen = [{"observation": row} for row in flat]
        for row, image in zip(seen, () if episode.images is None else episode.images, strict=False):
            row[IMAGE] = packed(image)
        for step, command in enumerate(action):
            earned = {} if episode.reward is None else {"reward": float(episode.reward[step])}
            log.add({"stage": "run", **seen[step], "command": command, **earned})
        if episode.has_final:
            log.add({"stage": "final", **seen[-1]})
        end = {"success": episode.success, "returns": episode.returned}
        log.add({"end": {**end, "terminated": episode.terminated}})


def _units(spec: TaskSpec) -> dict[str, Any]:
    return {"observation_units": spec.observation.units, "command_units": spec.action.units}


def _layout_of(episode: Demonstration, seen: int, sent: int) -> dict[str, Any]:
    names = episode.observation_names, episode.action_names
    named = (len(set(names[0])), len(set(names[1]))) == (seen, sent)
    return {
        "observation_units": dict.fromkeys(names[0] if named else map(str, range(seen)), ""),
        "command_units": dict.fromkeys(names[1] if named else map(str, range(sent)), ""),
        "shapes": {
            "observation": episode.shapes,
            "action": episode.action.shape[1:],
            "action_parts": episode.action_parts,
            "discrete": episode.action.dtype.kind != "f",
            "named": named,
        },
    }
