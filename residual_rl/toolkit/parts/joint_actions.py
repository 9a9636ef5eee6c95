"""Commands for joints: positions, velocities or torques, and a gripper's opening."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Field
from residual_rl.models.scene_building import ModelScene
from residual_rl.robot.actions import Fingers
from residual_rl.robot.limits import target_ranges
from residual_rl.robot.rig import TARGETS, Joint
from residual_rl.toolkit.parts.part import Action, Command, Fields, Values


class JointAction(Action):
    """An action on the joints that no gripper has claimed."""

    leaves: Sequence[str] = ()

    def _choose(self, robot: ModelScene) -> list[Joint]:
        """Set `joints`, their `_places` among the rig's and their `_limits`, and return them."""
        chosen = [joint for joint in robot.rig.driven if joint.name not in self.leaves]
        self.joints = [joint.name for joint in chosen]
        self._places = robot.places(self.joints)
        self._limits = target_ranges(chosen)
        return chosen


@dataclass(unsafe_hash=True)
class JointPositions(JointAction):
    """`position`: a target for each joint's servo, in radians or metres."""

    is_direct = True

    def attach(self, robot: ModelScene, period_s: float) -> None:
        ends = np.array([(j.low, j.high, j.start) for j in self._choose(robot)]).T
        self.commands = [Command(Field("position", tuple(self.joints), robot.unit), *ends)]

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        return command["position"]

    def as_sent(self, command: Fields, cut: Array, reading: Fields) -> None:
        command["position"] += cut


@dataclass(unsafe_hash=True)
class JointTorques(JointAction):
    """`torque`: for each joint, in N m. Motors then take the place of the model's servos."""

    is_direct = True
    holds = False

    def attach(self, robot: ModelScene, period_s: float) -> None:
        most = np.array([joint.max_torque for joint in self._choose(robot)])
        self.commands = [Command(Field("torque", tuple(self.joints), "N m"), -most, most, 0.0)]

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        return command["torque"]


@dataclass(unsafe_hash=True)
class JointVelocities(JointAction):
    """`velocity`: for each joint, in rad/s or m/s. It moves the servo's target on.

    Args:
        lead_s: a blocked joint's target stops this far ahead, as a time at the joint's top speed.
    """

    lead_s: float = 0.25
    holds = False

    def attach(self, robot: ModelScene, period_s: float) -> None:
        most = np.array([joint.max_speed for joint in self._choose(robot)])
        field = Field("velocity", tuple(self.joints), robot.speed_unit)
        self.commands = [Command(field, -most, most, 0.0)]
        self._period_s = period_s
        self._lead = self.lead_s * most

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        targets = memory[TARGETS][:, self._places] + self._period_s * command["velocity"]
        measured = reading["joint_position"][:, self._places]
        return clip(clip(targets, measured - self._lead, measured + self._lead), *self._limits)

    def as_sent(self, command: Fields, cut: Array, reading: Fields) -> None:
        command["velocity"] += cut / self._period_s


@dataclass(unsafe_hash=True)
class Gripper(Action):
    """`gripper`: every finger's target, from 0 at its limit nearer to zero to 1 at the other.

    The fingers are the driven joints that do not carry the tip.
    """

    def attach(self, robot: ModelScene, period_s: float) -> None:
        fingers = [joint for joint in robot.rig.driven if joint.grips]
        if not fingers:
            raise UserError("Gripper found no finger: every joint carries the tip. Leave it out")
        self._fingers = Fingers(fingers)
        self.joints = self._fingers.names
        self.commands = [Command(Field("gripper"), 0.0, 1.0, self._fingers.start)]

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        return self._fingers.targets(command["gripper"])

    def as_sent(self, command: Fields, cut: Array, reading: Fields) -> None:
        command["gripper"] += self._fingers.opening_for(cut)
