"""How a task's observations and commands map to a robot's named values.

A robot speaks either in joints and object poses, or in the task's own entries.
"""

import math
from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import Draws
from residual_rl.deploy.guard_settings import FIRST_SPEED_SHARE, METRES_PER_RAD, GuardSettings
from residual_rl.deploy.guards import Limiter
from residual_rl.deploy.joint_view import JointView
from residual_rl.robot.rig import TARGETS, Joint, Rig, pose_channels
from residual_rl.task.task import Task, measured_fields

_ONE = np.zeros(1, dtype=np.intp)


class Wiring:
    """inputs, outputs: the names and units that the robot must have.

    limiter: over `outputs`. start: the outputs at which an episode begins.
    driving: which outputs are sent during an episode.
    homing_share: of the limiter's steps, on the way to the start.
    joints, sensors: the joints that the guards watch, and the input that measures each.
    scale: what a radian of tolerance is to each of them, in its own unit.
    ranges: each driven joint's lowest and highest position, by name.
    position_outputs, position_joints: the places of position commands among `outputs`, and of
        their joints among `joints`. torque_outputs and torque_joints are the same for torques.
    """

    inputs: dict[str, str]
    outputs: dict[str, str]
    limiter: Limiter
    start: Array
    driving: Array

    def __init__(self, task: Task, rig: Rig) -> None:
        self.task, self.spec, self.rig = task, task.spec, rig
        self.view = JointView(rig, bool(task.unmeasured))
        self.memory: dict[str, Array] = {}
        self._unmeasured, self._is_first = self.spec.observation.indices(task.unmeasured), True

    def begin(self, seed: int) -> None:
        """Draw an episode's goal and placements, as the simulator would from this seed."""
        variables = {f.name: np.zeros((1, len(f.entries))) for f in self.task.variables}
        draws = Draws(np.array([seed], dtype=np.uint64))
        self.memory = {name: np.zeros((1, *shape)) for name, shape in self.task.memory.items()}
        for name, value in self.task.reset(self.view, _ONE, draws, variables).items():
            self.memory[name][...] = value
        self.view.forget_motion()
        self._is_first = True

    def observe(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        """Return a batch of one observation."""
        observation = self._measure(values, elapsed_s)
        observation[:, self._unmeasured] = 0.0
        for index in np.flatnonzero(np.isnan(observation[0])):
            raise UserError(
                f"the robot has no sensor for {self.spec.observation.entries[index]}. Add that "
                "sensor to the task's rig, or list the field in env.simulator_only"
            )
        self.task.complete(observation)
        self.task.remember(observation, observation, _ONE, self.memory, self._is_first)
        self._is_first = False
        return observation

    def _measure(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        """Return the same without its computed fields."""
        raise NotImplementedError

    def translate(self, command: Array) -> Array:
        """Return the outputs for one command."""
        raise NotImplementedError

    def idling(self) -> Array:
        """Return the outputs that ask for no further motion, and keep the grip."""
        raise NotImplementedError

    def narrow(self, limits: Mapping[str, tuple[float, float]]) -> None:
        """Keep the outputs within a robot's own limits too."""
        limiter = self.limiter
        for name in limits.keys() & self.outputs.keys():
            index, (low, high) = limiter.names.index(name), limits[name]
            if not low <= self.start[index] <= high:
                raise UserError(
                    f"pre-flight: the robot limits {name} to {low:.4g} to {high:.4g}, but the task "
                    f"starts at {self.start[index]:.4g}. Check that joint's zero and its limits"
                )
            limiter.low[index] = max(limiter.low[index], low)
            limiter.high[index] = min(limiter.high[index], high)

    def _watch(self, sensors: Mapping[str, Joint], guards: GuardSettings, first: float) -> None:
        """Put the joints' limits on their outputs. `first` is the speed share if none is given."""
        self.sensors, self.joints = list(sensors), list(sensors.values())
        self.scale = np.array([1.0 if j.unit == "rad" else METRES_PER_RAD for j in self.joints])
        self.ranges = _position_ranges(self.rig, guards)
        self.position_outputs, self.position_joints = self._places("position")
        self.torque_outputs, self.torque_joints = self._places("torque")
        limiter = self.limiter
        self.homing_share = np.full(len(self.outputs), guards.homing_share)
        for output, index in zip(self.position_outputs, self.position_joints, strict=True):
            joint = self.joints[index]
            share = guards.speed_share or (1.0 if joint.grips else first)
            reach = share * joint.max_speed * self.spec.control_period_s
            limiter.low[output], limiter.high[output] = self.ranges[joint.name]
            limiter.step[output] = min(limiter.step[output], reach)
            if guards.speed_share is None:
                self.homing_share[output] /= share
        for output, index in zip(self.torque_outputs, self.torque_joints, strict=True):
            most = guards.torque_share * self.joints[index].max_torque
            limiter.low[output], limiter.high[output] = -most, most

    def _places(self, kind: str) -> Array:
        names = self.limiter.names
        pairs = [
            (names.index(f"{kind}.{joint.name}"), index)
            for index, joint in enumerate(self.joints)
            if f"{kind}.{joint.name}" in names
        ]
        return np.array(pairs, dtype=np.intp).reshape(-1, 2).T


class TaskWiring(Wiring):
    """The robot gives observation entries and takes command entries, which may be its joints'."""

    def __init__(
        self, task: Task, rig: Rig, largest_step: Array, guards: GuardSettings, simulated: bool
    ) -> None:
        super().__init__(task, rig)
        layout, action = self.spec.observation, self.spec.action
        self._read = layout.indices(measured_fields(task))
        self.inputs = {layout.entries[i]: layout.units[layout.entries[i]] for i in self._read}
        self._read_names = list(self.inputs)
        self.outputs = dict(action.units)
        low, high = self.spec.action_low.astype(float), self.spec.action_high.astype(float)
        self.limiter = Limiter(action.entries, low, high, largest_step.copy())
        self.start, self.driving = self.spec.idle_action, np.ones(action.size, dtype=bool)
        sensors = {f"joint_position.{joint.name}": joint for joint in rig.joints}
        given = guards.joint_limits or guards.tracking_rad
        given = given or min(guards.speed_share or 1.0, guards.torque_share) < 1
        has_joints = bool(sensors) and sensors.keys() <= self.inputs.keys()
        if given and not has_joints:
            raise UserError(
                "this robot takes the task's own commands, not joint commands. Leave out "
                "guards.joint_limits, speed_share, torque_share and tracking_rad; "
                "guards.rate_share applies"
            )
        # The training simulation plays as it does in evaluation, unless a limit is asked for.
        watched = has_joints and (given or not simulated)
        self._watch(sensors if watched else {}, guards, 1.0 if simulated else FIRST_SPEED_SHARE)

    def _measure(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        observation = np.zeros((1, self.spec.observation.size))
        observation[0, self._read] = [values[name] for name in self._read_names]
        return observation

    def translate(self, command: Array) -> Array:
        """Return the command as it is."""
        return command

    def idling(self) -> Array:
        """Return the task's idle command, with the groups that it keeps on a stop."""
        command, kept = self.spec.idle_action, self.spec.action.indices(self.spec.kept_on_stop)
        command[kept] = self.limiter.last[kept]
        return command


class JointWiring(Wiring):
    """Every driven joint takes positions, even under a torque policy, to go home and to hold."""

    def __init__(self, task: Task, rig: Rig, largest_step: Array, guards: GuardSettings) -> None:
        super().__init__(task, rig)
        action = self.spec.action
        self.inputs = {f"position.{joint.name}": joint.unit for joint in rig.joints}
        sensors = dict(zip(self.inputs, rig.joints, strict=True))
        for name in rig.objects:
            self.inputs |= pose_channels(name)
        self.inputs |= rig.sensor_inputs
        self._converts = rig.arm is not None or rig.converts
        rows = {f"position.{j.name}": (j.unit, math.inf, j.start) for j in rig.driven}
        for joint in rig.driven:
            if (name := f"torque.{joint.name}") in action.entries:
                rows[name] = ("N m", largest_step[action.entries.index(name)], 0.0)
        self.outputs = {name: row[0] for name, row in rows.items()}
        step, self.start = np.array([row[1:] for row in rows.values()]).T.copy()
        together = np.array([self._converts and unit == "rad" for unit in self.outputs.values()])
        self.limiter = Limiter(list(rows), np.zeros(len(rows)), np.zeros(len(rows)), step, together)
        self.driving = np.array([self._converts or name in action.entries for name in rows])
        self._commanded = [list(rows).index(name) for name in action.entries if name in rows]
        self._watch(sensors, guards, FIRST_SPEED_SHARE)

    def _measure(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        self.view.update(values, elapsed_s)
        return self.task.observe(self.view, self.memory)

    def translate(self, command: Array) -> Array:
        """Return joint targets by the task's own conversion, or else the command's entries."""
        if self._converts:
            if TARGETS in self.memory:  # go on from what the guards let through, or it winds up
                sent = self.limiter.last[self.position_outputs]
                self.memory[TARGETS][0, self.position_joints] = sent
            self.task.apply(self.view, command[None], self.memory)
            return self.view.targets[self.position_joints]
        outputs = self.limiter.last.copy()
        outputs[self._commanded] = command
        return outputs

    def idling(self) -> Array:
        """Return the last outputs."""
        return self.limiter.last.copy()


def _position_ranges(rig: Rig, guards: GuardSettings) -> dict[str, tuple[float, float]]:
    joints = {joint.name: joint for joint in rig.driven}
    ranges = {
        name: (-math.inf, math.inf) if joint.endless else (joint.low, joint.high)
        for name, joint in joints.items()
    }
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
