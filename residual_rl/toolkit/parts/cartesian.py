"""Commands for an arm's tip. Each becomes targets for the joints' position servos."""

from dataclasses import dataclass, replace

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field
from residual_rl.core.rotations import matrix_from_quaternion, matrix_from_turn, small_turn
from residual_rl.models.scene_building import ModelScene
from residual_rl.robot.actions import HandSteps
from residual_rl.robot.rig import TARGETS
from residual_rl.toolkit.parts.joint_actions import JointAction
from residual_rl.toolkit.parts.part import Command, Fields, Values


class _Cartesian(JointAction):
    needs_tip_orientation = True

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self.leaves = [joint.name for joint in robot.rig.joints if joint.grips]
        self._longest_step = period_s * np.array([j.max_speed for j in self._choose(robot)])
        self._kinematics = robot.kinematics
        self._period_s = period_s
        movable = np.isin(np.arange(len(robot.rig.joints)), self._places)
        self._steps = HandSteps(robot.kinematics, movable)

    def _moved(self, reading: Fields, memory: Values, move: Array, turn: Array) -> Array:
        """Return the last targets, moved on within the joints' limits."""
        step = self._steps.joint_step(memory[TARGETS], reading["tip_position"], move, turn)
        step = step[:, self._places]
        step /= np.maximum(np.abs(step / self._longest_step).max(axis=1, keepdims=True), 1.0)
        return clip(memory[TARGETS][:, self._places] + step, *self._limits)


@dataclass(unsafe_hash=True)
class PoseSteps(_Cartesian):
    """`move` and `turn`: how far the tip's target goes in this step, in the world's frame.

    Args:
        speed: the most along each axis, in m/s.
        turn_speed: the most about each axis, in rad/s.
        lead_m: a blocked tip's target stops this far ahead of it.
        lead_s: if given, the target also leads by no more than this many seconds of the commanded
            motion. A feedback controller then bears more latency. The shipped arms step this way.
    """

    speed: float = 0.25
    turn_speed: float = 1.0
    lead_m: float = 0.05
    lead_s: float | None = None
    holds = False

    def attach(self, robot: ModelScene, period_s: float) -> None:
        super().attach(robot, period_s)
        lead_steps = None if self.lead_s is None else self.lead_s / period_s
        self._steps = replace(self._steps, lead_m=self.lead_m, lead_steps=lead_steps)
        move = self.speed * period_s
        turn = self.turn_speed * period_s
        self.commands = [
            Command(Field("move", XYZ, "m"), -move, move, 0.0),
            Command(Field("turn", ROLL_PITCH_YAW, "rad"), -turn, turn, 0.0),
        ]

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        return self._moved(reading, memory, command["move"], command["turn"])

    def as_sent(self, command: Fields, cut: Array, reading: Fields) -> None:
        change = np.zeros_like(reading["joint_position"])
        change[:, self._places] = cut
        move, turn = self._kinematics.tool(reading["joint_position"]).motion_for(change)
        command["move"] += move
        command["turn"] += turn


@dataclass(unsafe_hash=True)
class _Spring(_Cartesian):
    reach_m: float = 0.15
    most_turn: float = 0.5
    stiffness: float = 1000.0
    most_stiffness: float = 4000.0
    lever_m: float = 0.05

    def attach(self, robot: ModelScene, period_s: float) -> None:
        super().attach(robot, period_s)
        start = robot.kinematics(robot.kinematics.start[None])[0][0]
        self.commands = [
            Command(Field("target", XYZ, "m"), start - self.reach_m, start + self.reach_m, start),
            Command(Field("rotation", ROLL_PITCH_YAW, "rad"), -self.most_turn, self.most_turn, 0.0),
            # These are no vector's components, which a mirror would negate.
            Command(
                Field("stiffness", ("along_x", "along_y", "along_z"), "N/m"),
                0.0,
                self.most_stiffness,
                self.stiffness,
            ),
        ]

    def _pull(self, command: Fields, reading: Fields) -> tuple[Array, Array]:
        """Return the spring's force and moment on the tip, each (batch, 3)."""
        stiffness = command["stiffness"]
        axes = matrix_from_turn(command["rotation"]) @ self._kinematics.start_axes
        turn = small_turn(axes @ matrix_from_quaternion(reading["tip_orientation"]).mT)
        force = stiffness * (command["target"] - reading["tip_position"])
        return force, self.lever_m**2 * stiffness.mean(axis=1, keepdims=True) * turn


@dataclass(unsafe_hash=True)
class Impedance(_Spring):
    """A spring pulls the tip towards a pose. It needs no force sensor.

    The commands are `target`, a point in the world; `rotation`, a turn from the start orientation;
    and `stiffness`, along each of the world's axes. Each servo's target is put as far from its
    joint as gives the spring's torque, so the model's servo gains must be the robot's.

    Args:
        reach_m: how far `target` may be from the start.
        most_turn: how far `rotation` may be from the start.
        stiffness: in N/m, before the first command.
        most_stiffness: the highest that a command may ask for.
        lever_m: the rotational stiffness is the mean stiffness times the square of this.
    """

    def attach(self, robot: ModelScene, period_s: float) -> None:
        super().attach(robot, period_s)
        model = robot.scene.model
        self._gains = np.array([model.actuator(name).gainprm[0] for name in self.joints])

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        position = reading["joint_position"]
        tool = self._kinematics.tool(position)
        force, moment = self._pull(command, reading)
        torque = (tool.linear @ force[..., None] + tool.angular @ moment[..., None])[..., 0]
        return clip(
            position[:, self._places] + torque[:, self._places] / self._gains, *self._limits
        )


@dataclass(unsafe_hash=True)
class Admittance(_Spring):
    """The tip yields to the measured force, like a damper on a spring. It needs a `Wrench`.

    Its velocity is (force + stiffness * (target - tip)) / damping, and likewise in rotation. The
    commands and arguments are those of `Impedance`, and `damping`. Too little of that makes
    contact bounce, the sooner the stiffer the servos and the longer the delay.

    Args:
        damping: in N s/m, before the first command.
        least_damping: the lowest that a command may ask for.
        most_damping: the highest that a command may ask for.
    """

    damping: float = 500.0
    least_damping: float = 50.0
    most_damping: float = 3000.0

    def attach(self, robot: ModelScene, period_s: float) -> None:
        super().attach(robot, period_s)
        ends = self.least_damping, self.most_damping, self.damping
        self.commands = [*self.commands, Command(Field("damping", (), "N s/m"), *ends)]

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        force, moment = self._pull(command, reading)
        give = self._period_s / command["damping"]
        move = give * (force + reading["tip_force"])
        turn = give / self.lever_m**2 * (moment + reading["tip_moment"])
        return self._moved(reading, memory, move, turn)
