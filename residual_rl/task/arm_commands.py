"""Commands for a rig's `arm`: steps of its hand, and its gripper's opening."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from residual_rl.core.arrays import Array, limit_length
from residual_rl.core.rotations import small_turn
from residual_rl.robot.actions import Fingers, HandSteps
from residual_rl.robot.joint_view import JointView
from residual_rl.robot.kinematics import REACHING, Solver, ToolPose, arm_kinematics
from residual_rl.robot.rig import Rig
from residual_rl.task.task import Engine, Task

_ITERATIONS = 20


class Stepping(NamedTuple):
    """How a task's arm follows its hand's steps.

    Attributes:
        lead_steps, solver: as in `HandSteps`.
        most_turn: how far the hand's target turns in one step at most, in radians.
    """

    lead_steps: float
    solver: Solver = REACHING
    most_turn: float = np.inf


class ArmCommands:
    """Sets an engine's joint targets. The engine is a batch of simulations, or one real robot."""

    def __init__(self, rig: Rig, stepping: Stepping) -> None:
        self._kinematics = arm_kinematics(rig)
        joints = rig.joints[: self._kinematics.size]
        self._names = [joint.simulated for joint in joints]
        self._start = np.array([joint.start for joint in joints])
        movable = np.ones(len(joints), dtype=bool)
        self._steps = HandSteps(
            self._kinematics, movable, lead_steps=stepping.lead_steps, solver=stepping.solver
        )
        self._most_turn = stepping.most_turn
        fingers = [joint for joint in rig.driven if joint.grips]
        self._fingers = Fingers(fingers) if fingers else None

    def hand(self, engine: Engine) -> ToolPose:
        """Return the hand's pose at the measured angles."""
        return self._kinematics.tool(engine.joint_position(self._names))

    def step_hand(self, engine: Engine, move: Array, axes: Array) -> None:
        """Move the hand's target on by `move` metres, (batch, 3), and turn it towards `axes`."""
        last = engine.controls(self._names)
        hand = self.hand(engine).position
        turn = small_turn(axes @ self._kinematics.tool(last).axes.mT)
        turn = limit_length(turn, self._most_turn)
        engine.set_controls(self._names, last + self._steps.joint_step(last, hand, move, turn))

    def open_gripper(self, engine: Engine, opening: Array) -> None:
        """Set the fingers for (batch, 1) openings, from 0 for closed to 1. Fixed ones stay."""
        if self._fingers is not None:
            engine.set_controls(self._fingers.names, self._fingers.targets(opening))

    def effect_of(self, engine: Engine, cut: Array) -> tuple[Array, Array, Array]:
        """Return the move, the turn and the opening that a change of the targets amounts to."""
        arm = self._kinematics.size
        move, turn = self.hand(engine).motion_for(cut[:, :arm])
        if self._fingers is None:
            return move, turn, np.zeros((len(cut), 1))
        return move, turn, self._fingers.opening_for(cut[:, arm:])

    def place_hand(self, engine: Engine, position: Array, velocity: Array, axes: Array) -> None:
        """Put every simulated arm where its hand has this motion, coming from the start pose."""
        angles = np.tile(self._start, (engine.count, 1))
        for _ in range(_ITERATIONS):
            move = position - self._kinematics.tool(angles).position
            angles = angles + self._towards(angles, move, axes)
        # What is left is the arm's stretch, which the orientation pays for and not the position.
        for _ in range(_ITERATIONS // 4):
            hand = self._kinematics.tool(angles)
            angles = angles + self._towards(angles, position - hand.position, hand.axes)
        hand = self._kinematics.tool(angles)
        speeds = hand.joint_step(velocity, np.zeros_like(velocity), self._steps.movable)
        ids = np.arange(engine.count)
        engine.set_joint_position(self._names, ids, angles)
        engine.set_joint_velocity(self._names, ids, speeds)

    def _towards(self, angles: Array, move: Array, axes: Array) -> Array:
        hand = self._kinematics.tool(angles)
        turn = small_turn(axes @ hand.axes.mT)
        return hand.joint_step(move, turn, self._steps.movable, REACHING)


_BY_ENGINE: WeakKeyDictionary[Engine, ArmCommands] = WeakKeyDictionary()


def arm_commands(task: Task, engine: Engine, stepping: Stepping) -> ArmCommands:
    """Return the commands for an engine's arm.

    A robot brings the rig that its bundle stored, so its computer needs no simulator.
    """
    if engine not in _BY_ENGINE:
        rig = engine.rig if isinstance(engine, JointView) else task.rig()
        assert rig is not None
        _BY_ENGINE[engine] = ArmCommands(rig, stepping)
    return _BY_ENGINE[engine]
