"""How a task's observations and commands map to a robot's named values.

A robot speaks either in joints and object poses, or in the task's own entries.
"""

import math
from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.errors import RobotFault, UserError, unknown_name
from residual_rl.core.seeds import Draws
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.robot import limits
from residual_rl.robot.joint_view import JointView, Readings
from residual_rl.robot.limits import Limiter, RunLimits
from residual_rl.robot.rig import POSE, Joint, Rig, pose_channels
from residual_rl.task.conversion import Conversion
from residual_rl.task.task import Task, measured_fields

_ONE = np.zeros(1, dtype=np.intp)


class Wiring:
    """inputs, outputs: the names and units that the robot must have.

    run_limits: those under which the policy was trained, or None if it met none.
    speed_share: of the joints' stated speed limits, at which they now move.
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

    def __init__(self, task: Task, rig: Rig, run_limits: RunLimits | None) -> None:
        self.task = task
        self.spec = task.spec
        self.rig = rig
        self.run_limits = run_limits
        self.view = JointView(rig, has_unmeasured=bool(task.unmeasured))
        self.memory: dict[str, Array] = {}
        self._unmeasured = self.spec.observation.indices(task.unmeasured)
        self._is_first = True

    def begin(self, seed: int) -> None:
        """Draw an episode's goal and placements, as the simulator would from this seed."""
        variables = {f.name: np.zeros((1, len(f.entries))) for f in self.task.variables}
        draws = Draws(np.array([seed], dtype=np.uint64))
        self.memory = {name: np.zeros((1, *shape)) for name, shape in self.task.memory.items()}
        for name, value in self.task.reset(self.view, _ONE, draws, variables).items():
            self.memory[name][...] = value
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

    def as_sent(self, command: Array, outputs: Array) -> Array:
        """Return the command just translated, as the limits that led to `outputs` left it."""
        raise NotImplementedError

    def idling(self) -> Array:
        """Return the outputs that ask for no further motion, and keep the grip."""
        raise NotImplementedError

    def narrow(self, own: Mapping[str, tuple[float, float]]) -> None:
        """Keep the outputs within a robot's own limits too."""
        limiter = self.limiter
        for name in own.keys() & self.outputs.keys():
            index = limiter.names.index(name)
            low, high = own[name]
            if not low <= self.start[index] <= high:
                raise UserError(
                    f"pre-flight: the robot limits {name} to {low:.4g} to {high:.4g}, but the task "
                    f"starts at {self.start[index]:.4g}. Check that joint's zero and its limits"
                )
            limiter.low[index] = max(limiter.low[index], low)
            limiter.high[index] = min(limiter.high[index], high)

    def _watch(self, sensors: Mapping[str, Joint], guards: GuardSettings) -> None:
        """Put the joints' limits on their outputs."""
        self.sensors = list(sensors)
        self.joints = list(sensors.values())
        self.scale = limits.tolerance_scales(self.joints)
        self.ranges = _position_ranges(self.rig, guards)
        self.position_outputs, self.position_joints = self._places("position")
        self.torque_outputs, self.torque_joints = self._places("torque")
        limiter = self.limiter
        self.homing_share = np.full(len(self.outputs), guards.homing_share)
        outputs = self.position_outputs
        period_s = self.spec.control_period_s
        servoed = [self.joints[index] for index in self.position_joints]
        stated = limits.longest_steps(servoed, 1.0, period_s)
        if guards.speed_share is not None:
            self.speed_share = guards.speed_share
            steps = guards.speed_share * stated
        else:
            self.speed_share = limits.LEAST_SPEED_SHARE
            if self.run_limits is not None:
                self.speed_share = self.run_limits.speed_share or 1.0
            steps = limits.longest_steps(servoed, self.speed_share, period_s)
            self.homing_share[outputs] *= stated / steps
        limiter.step[outputs] = np.minimum(limiter.step[outputs], steps)
        limiter.together[outputs] = limits.slow_together(servoed, self.rig)
        for output, joint in zip(outputs, servoed, strict=True):
            limiter.low[output], limiter.high[output] = self.ranges[joint.name]
        for output, index in zip(self.torque_outputs, self.torque_joints, strict=True):
            most = guards.torque_share * self.joints[index].max_torque
            limiter.low[output] = -most
            limiter.high[output] = most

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
        self,
        task: Task,
        rig: Rig,
        run_limits: RunLimits | None,
        largest_step: Array,
        guards: GuardSettings,
        simulated: bool,
    ) -> None:
        super().__init__(task, rig, run_limits)
        layout = self.spec.observation
        action = self.spec.action
        self._read = layout.indices(measured_fields(task))
        self.inputs = {layout.entries[i]: layout.units[layout.entries[i]] for i in self._read}
        self._read_names = list(self.inputs)
        self.outputs = dict(action.units)
        low = self.spec.action_low.astype(float)
        high = self.spec.action_high.astype(float)
        self.limiter = Limiter(action.entries, low, high, largest_step.copy())
        self.start = self.spec.idle_action
        self.driving = np.ones(action.size, dtype=bool)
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
        # The training simulation has the run's limits already, so only a further one acts here.
        watched = has_joints and (given or not simulated)
        if simulated:
            self.run_limits = run_limits or RunLimits()
        self._watch(sensors if watched else {}, guards)

    def _measure(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        observation = np.zeros((1, self.spec.observation.size))
        observation[0, self._read] = [values[name] for name in self._read_names]
        return observation

    def translate(self, command: Array) -> Array:
        """Return the command as it is."""
        return command

    def as_sent(self, command: Array, outputs: Array) -> Array:
        """Return the outputs, which are the command's own entries."""
        return outputs

    def idling(self) -> Array:
        """Return the task's idle command, with the groups that it keeps on a stop."""
        command = self.spec.idle_action
        kept = self.spec.action.indices(self.spec.kept_on_stop)
        command[kept] = self.limiter.last[kept]
        return command


class JointWiring(Wiring):
    """Every driven joint takes positions, even under a torque policy, to go home and to hold."""

    def __init__(
        self,
        task: Task,
        rig: Rig,
        run_limits: RunLimits | None,
        largest_step: Array,
        guards: GuardSettings,
    ) -> None:
        super().__init__(task, rig, run_limits)
        entries = self.spec.action.entries
        self._conversion = Conversion(task, rig)
        self.inputs = {f"position.{joint.name}": joint.unit for joint in rig.joints}
        sensors = dict(zip(self.inputs, rig.joints, strict=True))
        for name in rig.unread:
            del self.inputs[f"position.{name}"]
        self._velocity_names = [f"velocity.{joint.name}" for joint in rig.joints]
        self._pose_names = [list(pose_channels(name)) for name in rig.objects]
        for name in rig.objects:
            self.inputs |= pose_channels(name)
        self.inputs |= rig.sensor_inputs
        torques = [name for j in rig.driven if (name := f"torque.{j.name}") in entries]
        self._torque_entries = [entries.index(name) for name in torques]
        self.outputs = {f"position.{joint.name}": joint.unit for joint in rig.driven}
        self.outputs |= dict.fromkeys(torques, "N m")
        self.start = np.r_[[joint.start for joint in rig.driven], np.zeros(len(torques))]
        self.driving = np.r_[self._conversion.driving, np.ones(len(torques), dtype=bool)]
        step = np.r_[np.full(len(rig.driven), math.inf), largest_step[self._torque_entries]]
        self.limiter = Limiter(list(self.outputs), np.zeros(len(step)), np.zeros(len(step)), step)
        self._watch(sensors, guards)

    def _measure(self, values: Mapping[str, float], elapsed_s: float) -> Array:
        before = self.view.readings
        positions = np.array([[values[name] for name in self.sensors]])
        # A speed that the robot does not measure is the change since the last reading.
        changes = (not self._is_first) * (positions - before.positions)[0] / elapsed_s
        velocities = np.array([list(map(values.get, self._velocity_names, changes))])
        poses = self._poses(values)
        sensors = {
            one.simulated: np.array([[values[name] for name in one.inputs]]) / one.scale + one.zero
            for one in self.rig.sensors
        }
        earlier_poses = poses if self._is_first else before.poses
        self.view.update(Readings(positions, velocities, poses, sensors), earlier_poses, elapsed_s)
        return self.task.observe(self.view, self.memory)

    def _poses(self, values: Mapping[str, float]) -> Array:
        rows = [[values[name] for name in names] for names in self._pose_names]
        poses = np.array(rows, dtype=float).reshape(1, -1, len(POSE))
        sizes = length(poses[0, :, 3:])
        for name, size in zip(self.rig.objects, sizes.tolist(), strict=True):
            if not 0.9 < size < 1.1:
                raise RobotFault(f"the orientation of '{name}' is not a unit quaternion")
        poses[0, :, 3:] /= sizes[:, None]
        return poses

    def translate(self, command: Array) -> Array:
        """Return the joints' targets, as the simulation would work them out, and any torques."""
        last = self.limiter.last[None, self.position_outputs]
        self._wanted = self._conversion.targets(self.view, command[None], last, self.memory)
        return np.concatenate([self._wanted[0], command[self._torque_entries]])

    def as_sent(self, command: Array, outputs: Array) -> Array:
        """Return the command that asks for these outputs, as nearly as the task can tell."""
        cut = outputs[self.position_outputs] - self._wanted
        sent = self._conversion.as_sent(self.view, command[None], cut, self.memory)[0].copy()
        sent[self._torque_entries] = outputs[self.torque_outputs]
        return sent

    def idling(self) -> Array:
        """Return the last outputs."""
        return self.limiter.last.copy()


def _position_ranges(rig: Rig, guards: GuardSettings) -> dict[str, tuple[float, float]]:
    joints = {joint.name: joint for joint in rig.driven}
    ends = limits.target_ranges(rig.driven).T.tolist()
    ranges = {name: (low, high) for name, (low, high) in zip(joints, ends, strict=True)}
    for name, given in guards.joint_limits.items():
        if name not in joints:
            raise unknown_name("joint in guards.joint_limits", name, joints)
        joint = joints[name]
        if len(given) != 2 or not joint.low <= given[0] <= joint.start <= given[1] <= joint.high:
            raise UserError(
                f"guards.joint_limits.{name} must be [low, high], within {joint.low:.4g} to "
                f"{joint.high:.4g} and around the start at {joint.start:.4g}"
            )
        ranges[name] = given[0], given[1]
    return ranges
