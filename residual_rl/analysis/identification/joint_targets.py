"""Recordings of a task whose commands are a hand's, as the targets that its joints were sent.

Such a command moves the last target on, or yields to a measured force, so it means nothing without
the whole recording before it. The joints' targets can be played from any step.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.layout import Field, Layout
from residual_rl.robot.limits import target_ranges
from residual_rl.robot.rig import Rig
from residual_rl.task.task import Engine, Task, takes_targets

_TURN = 2 * np.pi
_CONVERTED_AT_ONCE = 256


def has_joint_targets(experiment: Experiment, recorded: Array) -> bool:
    """Return whether the task converts its commands, for joints that are all among `recorded`."""
    task = experiment.task
    rig = experiment.task.rig()
    if rig is None or not (rig.converts and takes_targets(task) and task.can_place):
        return False
    seen = {task.spec.observation.entries[index] for index in recorded}
    return all(f"joint_position.{joint.name}" in seen for joint in rig.driven)


class JointTargets:
    """Stands for a task, but its command is a position for each driven joint."""

    def __init__(self, task: Task) -> None:
        rig = task.rig()
        assert rig is not None
        self._task = task
        self._rig = dataclasses.replace(rig, converts=False)
        self._names = [joint.simulated for joint in rig.driven]
        low, high = target_ranges(rig.driven)
        self.spec = dataclasses.replace(
            task.spec,
            action=Layout([Field("position", tuple(joint.name for joint in rig.driven))]),
            action_low=low,
            action_high=high,
            rest_action=np.array([joint.start for joint in rig.driven]),
            kept_on_stop=(),
            symmetry=(),
        )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._task, name)

    def rig(self) -> Rig:
        """Return the task's rig, which now has nothing to convert."""
        return self._rig

    def apply(self, engine: Engine, command: Array, memory: Mapping[str, Array]) -> None:
        """Set the joints' targets."""
        engine.set_controls(self._names, command)


def as_joint_targets(experiment: Experiment, recordings: Sequence[Recording]) -> list[Recording]:
    """Return the recordings with the commands of `JointTargets`.

    A rollout's log has the targets. For any other recording they are worked out as on a robot.
    """
    commands = [_logged(experiment.task, one) for one in recordings]
    missing = [number for number, targets in enumerate(commands) if targets is None]
    for first in range(0, len(missing), _CONVERTED_AT_ONCE):
        numbers = missing[first : first + _CONVERTED_AT_ONCE]
        converted = _converted(experiment, [recordings[number] for number in numbers])
        for number, targets in zip(numbers, converted, strict=True):
            commands[number] = targets
    pairs = zip(recordings, commands, strict=True)
    return [dataclasses.replace(one, command=np.asarray(targets)) for one, targets in pairs]


def _logged(task: Task, recording: Recording) -> Array | None:
    rig = task.rig()
    assert rig is not None
    names = [f"position.{joint.name}" for joint in rig.driven]
    if not recording.outputs.keys() >= set(names):
        return None
    targets = np.column_stack([recording.outputs[name] for name in names])
    first = recording.observation[0, task.spec.observation.indices(f"joint_{n}" for n in names)]
    # A robot counts an endless joint's whole turns, and the task does not.
    turns = np.round((targets[0] - first) / _TURN) * [joint.endless for joint in rig.driven]
    return targets - _TURN * turns


def _converted(experiment: Experiment, recordings: Sequence[Recording]) -> list[Array]:
    task = experiment.task
    ids = np.arange(len(recordings))
    plant = dataclasses.replace(experiment.plant(), randomization={})
    plant = plant.with_guards(simulated=True).with_vision(estimator=None)
    env = plant.simulate(len(ids), task.engines[0], threads=1)
    assert env.joints is not None
    seeds = np.array([one.seed or 0 for one in recordings], dtype=np.uint64)
    env.reset(np.ones(len(ids), dtype=bool), seeds)
    targets = []
    for step in range(max(len(one.command) for one in recordings)):
        rows = [(one, min(step, len(one.command) - 1)) for one in recordings]
        seen = np.array([one.observation[row] for one, row in rows])
        seen = np.where(np.isnan(seen), env.truth, seen)
        task.complete(seen)
        task.place(env.engine, seen, env.memory)
        task.remember(seen, seen, ids, env.memory, not step)
        if not step:  # an episode begins with its start as the target, wherever the joints rest
            env.joints.restart(ids[[one.seed is None for one in recordings]])
        env.joints.send(np.array([one.command[row] for one, row in rows]), env.memory)
        targets.append(env.joints.sent.copy())
    series = np.stack(targets, axis=1)
    return [own[: len(one.command)] for own, one in zip(series, recordings, strict=True)]
