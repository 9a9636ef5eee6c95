"""How a task's observations and commands map to a robot's named values.

A robot speaks either in joints and object poses, or in the task's own entries.
"""

from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import Draws
from residual_rl.deploy.guards import GuardSettings, Limiter
from residual_rl.deploy.joint_view import JointView
from residual_rl.tasks.rig import Rig, pose_channels
from residual_rl.tasks.task import Task


class Wiring:
    """inputs, outputs: the names and units that the robot must have.

    limiter: over `outputs`. start: the outputs at which an episode begins.
    driving: which outputs are sent during an episode. sensed: the input that measures an output.
    """

    inputs: dict[str, str]
    outputs: dict[str, str]
    limiter: Limiter
    start: Array
    driving: Array
    sensed: dict[str, str]

    def __init__(self, task: Task, rig: Rig | None) -> None:
        self.task, self.spec = task, task.spec
        self.view = JointView(rig or Rig(joints=()))
        self.memory: dict[str, Array] = {}

    def begin(self, seed: int) -> None:
        """Draw an episode's goal and placements, as the simulator would from this seed."""
        variables = {f.name: np.zeros((1, len(f.entries))) for f in self.task.variables}
        draws = Draws(np.array([seed], dtype=np.uint64))
        self.memory = {name: np.zeros((1, *shape)) for name, shape in self.task.memory.items()}
        self.memory |= self.task.reset(self.view, np.zeros(1, dtype=np.intp), draws, variables)
        self.view.forget_motion()

    def measured(self, values: Mapping[str, float], otherwise: Array) -> Array:
        """Return where the robot is, for the outputs that it measures."""
        pairs = zip(self.outputs, otherwise, strict=True)
        return np.array([values[self.sensed[n]] if n in self.sensed else v for n, v in pairs])

    def observe(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        """Return a batch of one observation."""
        raise NotImplementedError

    def translate(self, command: Array) -> Array:
        """Return the outputs for a batch of one command."""
        raise NotImplementedError

    def holding(self) -> Array:
        """Return the outputs that keep the robot where it is, and keep its grip."""
        raise NotImplementedError


class TaskWiring(Wiring):
    def __init__(self, task: Task, rig: Rig | None, largest_step: Array) -> None:
        super().__init__(task, rig)
        layout, action = self.spec.observation, self.spec.action
        self._read = layout.indices(name for name in layout.names if name not in task.computed)
        self.inputs = {layout.entries[i]: layout.units[layout.entries[i]] for i in self._read}
        self.outputs = dict(action.units)
        self.limiter = Limiter(
            action.entries, self.spec.action_low, self.spec.action_high, largest_step
        )
        self.start, self.driving = self.spec.idle_action, np.ones(action.size, dtype=bool)
        self.sensed = {n: f"joint_{n}" for n in action.entries if f"joint_{n}" in self.inputs}

    def observe(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        observation = np.zeros((1, self.spec.observation.size))
        observation[0, self._read] = [values[name] for name in self.inputs]
        self.task.complete(observation)
        return observation

    def translate(self, command: Array) -> Array:
        return command[0]

    def holding(self) -> Array:
        command, kept = self.spec.idle_action, self.spec.action.indices(self.spec.kept_on_stop)
        command[kept] = self.limiter.last[kept]
        return command


class JointWiring(Wiring):
    """Every driven joint takes positions, even under a torque policy, to go home and to hold."""

    def __init__(self, task: Task, rig: Rig, largest_step: Array, guards: GuardSettings) -> None:
        super().__init__(task, rig)
        action, self._arm = self.spec.action, rig.arm
        self.inputs = {f"position.{joint.name}": joint.unit for joint in rig.joints}
        for name in rig.objects:
            self.inputs |= pose_channels(name)
        ranges = _position_ranges(rig, guards)
        reach = guards.speed_share * self.spec.control_period_s
        rows = {
            f"position.{j.name}": (j.unit, *ranges[j.name], reach * j.max_speed, j.start)
            for j in rig.driven
        }
        self.sensed = {name: name for name in rows}
        for joint in rig.driven:
            if (name := f"torque.{joint.name}") in action.entries:
                most = guards.torque_share * joint.max_torque
                rows[name] = ("N m", -most, most, largest_step[action.entries.index(name)], 0.0)
        self.outputs = {name: row[0] for name, row in rows.items()}
        low, high, step, self.start = np.array([row[1:] for row in rows.values()]).T
        together = np.array(
            [rig.arm is not None and unit == "rad" for unit in self.outputs.values()]
        )
        self.limiter = Limiter(list(rows), low, high, step, together)
        self.driving = np.array([rig.arm is not None or name in action.entries for name in rows])
        self._driven = [rig.joints.index(joint) for joint in rig.driven]
        self._commanded = [list(rows).index(name) for name in action.entries if name in rows]

    def observe(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        self.view.update(values, elapsed_s)
        observation = self.task.observe(self.view, self.memory)
        self.task.complete(observation)
        return observation

    def translate(self, command: Array) -> Array:
        if self._arm is not None:
            self.task.apply(self.view, command, self.memory)
            return self.view.targets[self._driven]
        # A position that is not sent follows its joint, ready for a stop.
        outputs = self.limiter.last.copy()
        outputs[: len(self._driven)] = self.view.positions[self._driven]
        outputs[self._commanded] = command[0]
        return outputs

    def holding(self) -> Array:
        return self.limiter.last


def _position_ranges(rig: Rig, guards: GuardSettings) -> dict[str, tuple[float, float]]:
    joints = {joint.name: joint for joint in rig.driven}
    ranges = {name: (joint.low, joint.high) for name, joint in joints.items()}
    for name, limits in guards.joint_limits.items():
        if name not in joints:
            raise unknown_name("joint in guards.joint_limits", name, joints)
        joint = joints[name]
        if len(limits) != 2 or not joint.low <= limits[0] <= joint.start <= limits[1] <= joint.high:
            raise UserError(
                f"guards.joint_limits.{name} must be [low, high], within {joint.low:.4g} to "
                f"{joint.high:.4g} and around the start at {joint.start:.4g}"
            )
        ranges[name] = limits[0], limits[1]
    return ranges
