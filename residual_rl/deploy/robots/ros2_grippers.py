"""Grippers that take goals through an action, and what becomes of each goal."""

import math
import time
from typing import Any

from residual_rl.core.progress import warn
from residual_rl.deploy.robots.ros2_actions import SUCCEEDED, ActionClient
from residual_rl.deploy.robots.ros2_node import Node
from residual_rl.deploy.robots.ros2_settings import CommandTopic

# A goal takes a while and cannot be streamed. So a target is sent only if it is new, and once it
# has stopped changing or has waited long enough.
_STEADY_M = 0.0005
_NEW_GOAL_M = 0.002
_LONGEST_WAIT_S = 0.5
_SQUEEZE_M = 0.001
_CLOSED_M = 0.001
_FRANKA_SPEED_M_S = 0.1  # of the width, as its node's default
_ANY_WIDTH_M = 0.1  # more than Franka's hand opens


class Gripper:
    """A position is that of one finger.

    A goal that fails is reported. If it was to close, the fingers have probably met an object, and
    the next `write` asks for a grip on that. `check` sends nothing, as the robot may be at rest.
    """

    def __init__(self, group: CommandTopic, actions: list[ActionClient]) -> None:
        self._group = group
        self._actions = actions
        self.forget()

    def silent_topics(self) -> list[str]:
        """Return the actions that nothing serves."""
        return [action.name for action in self._actions if not action.is_ready]

    def forget(self) -> None:
        """Take it that the fingers may be anywhere."""
        self._wanted = math.inf
        self._goal = math.inf
        self._unsent_since = math.inf
        self._blocked = False
        self._gripping = False
        for action in self._actions:
            action.forget()

    def check(self, measured: float) -> None:
        """Read the result of the last goal, if it has come."""
        for action in self._actions:
            result = action.result()
            if result is not None and result.status != SUCCEEDED:
                self._failed(result, measured)

    def write(self, target: float, measured: float) -> None:
        """Send a goal, if this target calls for one."""
        is_steady = abs(target - self._wanted) < _STEADY_M
        self._wanted = target
        is_closing = target < measured
        if self._blocked and is_closing:
            self._begin(target, gripping=True)
            self._grip(measured)
        elif abs(target - self._goal) <= _NEW_GOAL_M or (self._gripping and is_closing):
            self._unsent_since = math.inf
        else:
            self._unsent_since = min(self._unsent_since, time.monotonic())
            if is_steady or time.monotonic() - self._unsent_since > _LONGEST_WAIT_S:
                self._begin(target, gripping=False)
                self._go_to(target)

    def _begin(self, goal: float, gripping: bool) -> None:
        self.forget()
        self._wanted = goal
        self._goal = goal
        self._gripping = gripping

    def _go_to(self, target: float) -> None:
        raise NotImplementedError

    def _grip(self, measured: float) -> None:
        """Press on an object that holds the fingers at `measured`."""
        self._go_to(max(measured - _SQUEEZE_M, self._goal))

    def _failed(self, result: Any, measured: float) -> None:
        if result.stalled and self._goal < measured:
            return  # ros2_control's controllers abort on an object, and go on pressing it
        self._blocked = not self._gripping and self._goal < measured
        next_step = ", so it is asked to grip there" if self._blocked else ""
        self._report(f"it was sent to {self._goal:.3g}, and stopped at {measured:.3g}{next_step}")
        self._gripping = False

    def _report(self, cause: str) -> None:
        warn(f"A goal of the gripper {self._group.topic} failed: {cause}.")


class CommandGripper(Gripper):
    """control_msgs/GripperCommand."""

    def __init__(self, node: Node, group: CommandTopic) -> None:
        super().__init__(group, [ActionClient(node, group.topic, "GripperCommand")])
        self._kinds = node.messages

    def _go_to(self, target: float) -> None:
        self._actions[0].send(command=self._kinds.GripperCommand(target, self._group.max_effort))


class ParallelGripper(Gripper):
    """control_msgs/ParallelGripperCommand. Its controller takes exactly one joint."""

    def __init__(self, node: Node, group: CommandTopic) -> None:
        super().__init__(group, [ActionClient(node, group.topic, "ParallelGripperCommand")])
        self._kinds = node.messages

    def _go_to(self, target: float) -> None:
        kinds = self._kinds
        header = kinds.Header(kinds.Time(0, 0), "")
        names = [self._group.joints[0]]
        command = kinds.JointState(header, names, [target], [], [self._group.max_effort])
        self._actions[0].send(command=command)


class FrankaHand(Gripper):
    """The `move` and `grasp` actions of Franka's hand. Only a grasp presses.

    A grasp counts only within a tolerance of the width asked for. A policy does not know its
    object's width, so the tolerance here is the hand's whole opening.
    """

    def __init__(self, node: Node, group: CommandTopic) -> None:
        self._move = ActionClient(node, f"{group.topic}/move", "Move")
        self._grasp = ActionClient(node, f"{group.topic}/grasp", "Grasp")
        super().__init__(group, [self._move, self._grasp])

    def check(self, measured: float) -> None:
        """Also report a grasp on nothing, which passes with such a tolerance."""
        super().check(measured)
        if self._gripping and measured < _CLOSED_M:
            self._gripping = False
            self._report("the fingers closed on nothing")

    def _go_to(self, target: float) -> None:
        if target < _CLOSED_M:
            self._grip(target)
        else:
            self._move.send(width=2 * target, speed=_FRANKA_SPEED_M_S)

    def _grip(self, measured: float) -> None:
        self._gripping = True
        self._grasp.send(
            width=2 * max(self._goal, 0.0),
            inner=_ANY_WIDTH_M,
            outer=_ANY_WIDTH_M,
            speed=_FRANKA_SPEED_M_S,
            force=self._group.max_effort,
        )

    def _failed(self, result: Any, measured: float) -> None:
        self._blocked = not self._gripping and self._goal < measured
        if not self._blocked:  # a move that meets an object is only the way to a grasp
            self._report(result.error or f"the fingers stopped at {measured:.3g} m")
        self._gripping = False


# By the `message` of a controller's settings.
GRIPPERS = {
    "gripper": CommandGripper,
    "parallel_gripper": ParallelGripper,
    "franka_hand": FrankaHand,
}
