"""Gripper actions, as their servers behave. The fingers move at their own speed.

- `franka_hand` and `gripper` are Franka's node. A grasp closes until the fingers are blocked. It
  succeeds only within a tolerance of the width asked for, which for a `GripperCommand` is 5 mm.
  After a move, or a grasp that failed, the fingers press on nothing.
- `parallel_gripper` is the controller of ros2_controllers. It refuses a goal with more than one
  position. When it stalls it aborts the goal, and goes on pressing.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from residual_rl.deploy.robots.ros2_actions import ABORTED, CANCELED, EXECUTING, SUCCEEDED
from residual_rl.deploy.robots.ros2_node import Node, reply, taken
from residual_rl.deploy.robots.ros2_settings import CommandTopic

_FINGER_M_S = 0.05
_GRASP_TOLERANCE_M = 0.005  # of the width
_ARRIVED_M = 0.001
_STILL_M = 0.0003
_STILL_S = 0.2
_ACTIONS = {
    "gripper": {"": "GripperCommand"},
    "parallel_gripper": {"": "ParallelGripperCommand"},
    "franka_hand": {"/move": "Move", "/grasp": "Grasp"},
}


@dataclass(frozen=True)
class _Goal:
    """target: of one finger. It succeeds if the fingers stop between `low` and `high`."""

    action: str
    id: bytes
    target: float
    low: float
    high: float
    presses: bool


class _ActionServer:
    """It answers a request for a result once that goal has ended."""

    def __init__(self, node: Node, name: str, action: str) -> None:
        self._kinds = node.messages
        self.goals, self._answers = node.service(
            f"{name}/_action/send_goal", f"{action}_SendGoal", serving=True
        )
        self._asked, self._results = node.service(
            f"{name}/_action/get_result", f"{action}_GetResult", serving=True
        )
        kind = self._kinds.GoalStatusArray
        self._status = node.writer(f"{name}/_action/status", kind, latched=True)
        self._ended: dict[bytes, dict[str, Any]] = {}
        self._waiting: list[Any] = []

    def answer(self, request: Any, accepted: bool) -> None:
        reply(self._answers, request, accepted=accepted, stamp=self._kinds.Time(0, 0))
        if accepted:
            self._publish(bytes(request.goal_id), EXECUTING)

    def end(self, goal_id: bytes, status: int, result: Mapping[str, Any]) -> None:
        self._ended[goal_id] = {"status": status, **result}
        self._publish(goal_id, status)

    def give_results(self) -> None:
        requests = self._waiting + taken(self._asked)
        self._waiting = [one for one in requests if bytes(one.goal_id) not in self._ended]
        for request in requests:
            if bytes(request.goal_id) in self._ended:
                reply(self._results, request, **self._ended[bytes(request.goal_id)])

    def _publish(self, goal_id: bytes, status: int) -> None:
        kinds = self._kinds
        self._status.write(
            kinds.GoalStatusArray([kinds.GoalStatus(goal_id, kinds.Time(0, 0), status)])
        )


class GripperNode:
    """`move` sends the fingers to a position, over a time in seconds."""

    def __init__(
        self, node: Node, group: CommandTopic, move: Callable[[float, float], None]
    ) -> None:
        self._kinds = node.messages
        self._move = move
        self._servers = {
            action: _ActionServer(node, group.topic + ending, action)
            for ending, action in _ACTIONS[group.message].items()
        }
        self._goal: _Goal | None = None
        self._last_position = math.inf
        self._moved_at = math.inf

    def forget(self) -> None:
        """Cancel the goal, if there is one."""
        if self._goal is not None:
            self._end(self._goal, CANCELED, self._last_position)

    def update(self, seconds: float, position: float) -> None:
        """Take new goals, and end the present one once the fingers are still."""
        for action, server in self._servers.items():
            server.give_results()
            for request in taken(server.goals):
                goal = _goal(action, request, position)
                server.answer(request, accepted=goal is not None)
                if goal is not None:
                    self.forget()
                    self._goal = goal
                    duration_s = abs(goal.target - position) / _FINGER_M_S
                    self._move(goal.target, duration_s)
                    self._last_position = position
                    self._moved_at = seconds + duration_s
        if abs(position - self._last_position) > _STILL_M:
            self._last_position = position
            self._moved_at = max(self._moved_at, seconds)
        goal = self._goal
        if goal is not None and seconds > self._moved_at + _STILL_S:
            succeeded = goal.low < position < goal.high
            if not succeeded and not goal.presses:
                self._move(position, 0.0)
            self._end(goal, SUCCEEDED if succeeded else ABORTED, position)

    def _end(self, goal: _Goal, status: int, position: float) -> None:
        kinds = self._kinds
        reached = status == SUCCEEDED
        result: dict[str, Any] = {"success": reached, "error": ""}
        if goal.action == "GripperCommand":
            result = {"position": 2 * position, "effort": 0.0}
            result |= {"stalled": False, "reached_goal": reached}
        elif goal.action == "ParallelGripperCommand":
            state = kinds.JointState(kinds.Header(kinds.Time(0, 0), ""), [], [position], [], [])
            result = {"state": state, "stalled": status == ABORTED, "reached_goal": reached}
        self._servers[goal.action].end(goal.id, status, result)
        self._goal = None


def _goal(action: str, request: Any, position: float) -> _Goal | None:
    """Return what a request asks for, or None if it is refused."""

    def move(target: float, presses: bool = False) -> _Goal:
        ends = target - _ARRIVED_M, target + _ARRIVED_M
        return _Goal(action, bytes(request.goal_id), target, *ends, presses)

    def grasp(width: float, inner: float, outer: float) -> _Goal:
        ends = (width - inner) / 2, (width + outer) / 2
        return _Goal(action, bytes(request.goal_id), 0.0, *ends, presses=False)

    if action == "Move":
        return move(request.width / 2)
    if action == "Grasp":
        return grasp(request.width, request.inner, request.outer)
    wanted = request.command.position
    if action == "ParallelGripperCommand":
        return move(wanted[0], presses=True) if len(wanted) == 1 else None
    if wanted >= position - _STILL_M:
        return move(wanted)
    return grasp(2 * wanted, _GRASP_TOLERANCE_M, _GRASP_TOLERANCE_M)
