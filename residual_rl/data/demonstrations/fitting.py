"""Matches a demonstration to a task's vectors and timing, or says how the two differ."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.spec import TaskSpec
from residual_rl.data.demonstration import FLAT, Demonstration, joined_actions, show_shapes
from residual_rl.task.task import Task, measured_fields

_OUTCOME = ["outcome.reward", "outcome.terminated", "outcome.success"]
_PERIOD_TOLERANCE = 0.01


def fitted(episode: Demonstration, task: Task, repeat: int) -> Demonstration:
    """Return the episode as the task's own flat vectors, with its timing stated."""
    spec = task.spec
    skip = _frame_skip(episode, task.spec, repeat)
    observation = _observation(episode, task)
    action = _action(episode, spec)
    reward = episode.reward
    if spec.codec is None or episode.observation_names == tuple(spec.observation.entries):
        if reward is None and episode.has_final:
            reward = skip * task.reward_of(observation[1:])
    else:  # a Gymnasium environment's rewards and ends travel in our observation
        earned, terminated, success = spec.observation.indices(_OUTCOME)
        if reward is not None:
            observation[1:, earned] = reward[: len(observation) - 1] / skip
        observation[-1, [terminated, success]] = episode.terminated, bool(episode.success)
    timing: dict[str, Any] = stated(spec, skip) | ({} if skip == repeat else {"frame_skip": None})
    return dataclasses.replace(
        episode,
        observation={FLAT: observation},
        action=action,
        action_parts={},
        reward=reward,
        **timing,
    )


def stated(spec: TaskSpec, skip: int) -> dict[str, Any]:
    """Return the fields of a demonstration in these vectors. A row stands for `skip` steps."""
    return {
        "frame_skip": skip,
        "control_period_s": skip * spec.control_period_s,
        "observation_names": tuple(spec.observation.entries),
        "action_names": tuple(spec.action.entries),
    }


def from_recording(recording: Recording, task: Task) -> Demonstration:
    """Return motion that was read by its columns. It must hold all that the task measures."""
    layout = task.spec.observation
    observation = recording.observation
    fields = [field for field in layout.fields if field.name in measured_fields(task)]
    missing = [f.name for f in fields if np.isnan(observation[:, layout[f.name]]).any()]
    if missing:
        raise UserError(
            f"{recording.name} has no column for {_some(missing)}, which a demonstration of this "
            "task needs. Name them with columns=; identify can do without"
        )
    task.complete(observation := np.nan_to_num(observation))
    about: dict[str, Any] = stated(task.spec, 1) | {"frame_skip": None}
    return Demonstration(
        name=recording.name, observation={FLAT: observation}, action=recording.command, **about
    )


def as_recording(episode: Demonstration) -> Recording:
    """Take a fitted episode. Without a final observation, its last action leads nowhere."""
    observation = episode.observation[FLAT]
    if len(observation) < 2:
        raise UserError(f"{episode.name} has only one observation; leave it out")
    commands = episode.action[: len(observation) - 1]
    stride = episode.frame_skip or 1
    return Recording(episode.name, observation, commands, episode.seed, stride, episode.images)


def as_native(episode: Demonstration, spec: TaskSpec) -> Demonstration:
    """Take a fitted episode, and return it as the task's Gymnasium environment would give it."""
    rows = [_leaves(spec.native_observation(row)) for row in episode.observation[FLAT]]
    observation = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    if spec.codec is None:
        return dataclasses.replace(episode, observation=observation)
    sent = [_leaves(spec.codec.native_action(row)) for row in episode.action]
    action = joined_actions(episode.name, {k: np.array([row[k] for row in sent]) for k in sent[0]})
    unnamed: dict[str, Any] = {"observation_names": (), "action_names": ()}
    return dataclasses.replace(episode, observation=observation, **action, **unnamed)


def _frame_skip(episode: Demonstration, spec: TaskSpec, repeat: int) -> int:
    """Return how many of the task's steps a row stands for."""
    if episode.frame_skip not in (None, repeat):
        raise UserError(
            f"{episode.name} has a frame skip of {episode.frame_skip}, and this task's is "
            f"{repeat}. Set env.action_repeat={episode.frame_skip}, or record it again"
        )
    wanted = repeat * spec.control_period_s
    period = episode.control_period_s or wanted
    if math.isclose(period, wanted, rel_tol=_PERIOD_TOLERANCE):
        return repeat
    held = episode.action[np.arange(episode.steps) // repeat * repeat]
    if math.isclose(period, spec.control_period_s) and (held == episode.action).all():
        return 1  # a rollout logs each step for which a command is held
    raise UserError(
        f"{episode.name} has a control period of {period:g} s, and this task's is {wanted:g} s. "
        "Change env.action_repeat, or record it again"
    )


def _observation(episode: Demonstration, task: Task) -> Array:
    spec = task.spec
    parts = episode.observation
    layout = spec.observation
    names = episode.observation_names
    flat = {key: values.reshape(len(values), -1).astype(float) for key, values in parts.items()}
    if spec.codec is not None and names != tuple(layout.entries):
        return _through_codec(episode, spec)
    measured = [field for field in layout.fields if field.name in measured_fields(task)]
    wanted = Layout(measured).entries
    columns = {}
    if flat and len(names) == sum(values.shape[1] for values in flat.values()):
        columns = dict(zip(names, np.hstack(list(flat.values())).T, strict=True))
        _check_names(episode, "observation", wanted, names)
    else:
        whole = dict.fromkeys(flat, slice(None)) if len(flat) == 1 else {}
        for places in (whole, spec.keys, {field.name: layout[field.name] for field in measured}):
            if places and all(
                key in flat and flat[key].shape[1] == len(layout.entries[place])
                for key, place in places.items()
            ):
                for key, place in places.items():
                    columns |= dict(zip(layout.entries[place], flat[key].T, strict=True))
                break
        else:
            sizes = spec.keys or {FLAT: slice(None)}
            raise _other_layout(episode, {k: [len(layout.entries[v])] for k, v in sizes.items()})
    observation = np.zeros((len(columns[wanted[0]]), layout.size))
    given = [name for name in layout.entries if name in columns]  # a simulation's has them all
    observation[:, layout.indices(given)] = np.column_stack([columns[name] for name in given])
    task.complete(observation)
    return observation


def _through_codec(episode: Demonstration, spec: TaskSpec) -> Array:
    assert spec.codec is not None
    example = spec.native_observation(np.zeros(spec.observation.size))
    parts = episode.observation
    wanted = _leaves(example)
    if len(parts) == len(wanted) == 1:
        parts = dict(zip(wanted, parts.values(), strict=True))
    if any(key not in parts or parts[key][0].size != np.size(one) for key, one in wanted.items()):
        raise _other_layout(episode, {key: list(np.shape(one)) for key, one in wanted.items()})
    rows = (
        dict(zip(wanted, row, strict=True))
        for row in zip(*(parts[key] for key in wanted), strict=True)
    )
    return np.array([spec.codec.observation_vector(_shaped_like(example, row)) for row in rows])


def _action(episode: Demonstration, spec: TaskSpec) -> Array:
    action = episode.action.reshape(episode.steps, -1).astype(float)
    names = episode.action_names
    if spec.codec is not None and episode.action_parts:
        return _action_through_codec(episode, spec)
    if spec.codec is None and len(names) == action.shape[1]:
        _check_names(episode, "action", spec.action.entries, names)
        return action[:, [names.index(entry) for entry in spec.action.entries]]
    if action.shape[1] == spec.action.size:
        return action
    example = spec.codec.native_action(spec.action_low) if spec.codec else spec.action_low
    if spec.codec and action.shape[1] == np.size(example) and (action == action.round()).all():
        try:
            return np.array([spec.codec.action_vector(row) for row in action.astype(int)])
        except (ValueError, IndexError):
            raise UserError(
                f"{episode.name} has actions from {action.min():g} to {action.max():g}, which this "
                "environment does not offer. Name the one that it was recorded in"
            ) from None
    raise UserError(
        f"{episode.name} has actions of shape {list(episode.action.shape[1:])}, and this task's "
        f"are {list(np.shape(example))}. Name the task that it was recorded on"
    )


def _action_through_codec(episode: Demonstration, spec: TaskSpec) -> Array:
    """The parts go by their names, as a file need not keep the environment's order."""
    assert spec.codec is not None
    example = spec.codec.native_action(spec.action_low)
    shapes = episode.action_parts
    wanted = {key: list(np.shape(one)) for key, one in _leaves(example).items()}
    if wanted != shapes:
        raise UserError(
            f"{episode.name} has the actions {show_shapes(shapes)}, and this task's are "
            f"{show_shapes(wanted)}. Name the task that it was recorded on"
        )
    edges = np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1]
    rows = (dict(zip(shapes, np.split(row, edges), strict=True)) for row in episode.action)
    return np.array([spec.codec.action_vector(_shaped_like(example, row)) for row in rows])


def _check_names(
    episode: Demonstration, kind: str, wanted: list[str], names: tuple[str, ...]
) -> None:
    missing = [entry for entry in wanted if entry not in names]
    if missing:
        raise UserError(
            f"{episode.name} has {len(names)} {kind} entries ({_some(list(names))}), and this task "
            f"needs {len(wanted)}, among them {_some(missing)}. Name the task that it was recorded "
            "on, or convert it with columns="
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")


def _other_layout(episode: Demonstration, wanted: dict[str, list[int]]) -> UserError:
    return UserError(
        f"{episode.name} observes {show_shapes(episode.shapes)}, and this task observes "
        f"{show_shapes(wanted)}. Name the task that it was recorded on"
    )


def _members(native: Any) -> Mapping[str, Any] | None:
    if isinstance(native, tuple):
        return {f"_index_{number}": part for number, part in enumerate(native)}  # as Minari does
    return native if isinstance(native, Mapping) else None


def _leaves(native: Any, path: str = "") -> dict[str, Any]:
    members = _members(native)
    if members is None:
        return {path[1:] or FLAT: native}
    parts = (_leaves(part, f"{path}/{key}") for key, part in members.items())
    return {key: leaf for part in parts for key, leaf in part.items()}


def _shaped_like(example: Any, leaves: Mapping[str, Array], path: str = "") -> Any:
    members = _members(example)
    if members is None:
        return leaves[path[1:] or FLAT].reshape(np.shape(example))
    parts = {key: _shaped_like(part, leaves, f"{path}/{key}") for key, part in members.items()}
    return tuple(parts.values()) if isinstance(example, tuple) else parts
