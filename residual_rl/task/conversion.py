"""From a task's commands to joint targets, and from the targets that were sent back to commands."""

from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.robot.rig import TARGETS, Rig
from residual_rl.task.task import Engine, Task


class Conversion:
    """The part of the command path that depends on the task. A real robot is a batch of one.

    Attributes:
        joints: the rig's driven joints. Targets have a column for each.
        driving: which of them get position targets during an episode.
    """

    def __init__(self, task: Task, rig: Rig) -> None:
        self._task = task
        self._converts = rig.converts
        self.joints = rig.driven
        self._names = [joint.simulated for joint in self.joints]
        self._places = [rig.joints.index(joint) for joint in self.joints]
        entries = task.spec.action.entries
        wanted = [f"position.{joint.name}" for joint in self.joints]
        self._direct = np.array([name in entries for name in wanted], dtype=bool)
        self._entries = [entries.index(name) for name in wanted if name in entries]
        self.driving = self._direct | rig.converts

    def targets(
        self, engine: Engine, command: Array, last: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the targets that (batch, entries) commands ask for, after the `last` ones sent."""
        if not self._converts:
            targets = last.copy()
            targets[:, self._direct] = command[:, self._entries]
            return targets
        if TARGETS in memory:  # go on from what the limits let through, or it winds up
            memory[TARGETS][:, self._places] = last
        engine.set_controls(self._names, last)
        self._task.apply(engine, command, memory)
        return engine.controls(self._names)

    def as_sent(
        self, engine: Engine, command: Array, cut: Array, memory: Mapping[str, Array]
    ) -> Array:
        """Return the commands after the limits, which changed their targets by `cut`."""
        if not cut.any():
            return command
        if self._converts:
            return self._task.spec.limit(self._task.as_sent(engine, command, cut, memory))
        sent = command.copy()
        sent[:, self._entries] += cut[:, self._direct]
        return sent
