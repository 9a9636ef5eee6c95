"""The calling end of a ROS 2 action."""

import os
from typing import Any

from residual_rl.core.errors import RobotFault
from residual_rl.deploy.robots.ros2_node import Client, Node, taken

EXECUTING, SUCCEEDED, CANCELED, ABORTED = 2, 4, 5, 6  # of action_msgs/GoalStatus


class ActionClient:
    """Follows its newest goal alone. `action` is a key of `ros2_messages.ACTIONS`.

    A reply over Fast DDS does not show us which request it answers. So a result is asked for only
    once the status topic, which names each goal, says that ours has ended.
    """

    def __init__(self, node: Node, name: str, action: str) -> None:
        self.name = name
        self._goals = Client(node, f"{name}/_action/send_goal", f"{action}_SendGoal")
        self._results = Client(node, f"{name}/_action/get_result", f"{action}_GetResult")
        kind = node.messages.GoalStatusArray
        self._statuses = node.reader(f"{name}/_action/status", kind, latched=True)
        self._running: bytes | None = None
        self._awaits_result = False

    @property
    def is_ready(self) -> bool:
        """Whether a server listens, and can answer."""
        return self._goals.is_ready and self._results.is_ready

    def send(self, **goal: Any) -> None:
        """Send a goal, and do not wait."""
        self._running = os.urandom(16)
        self._awaits_result = False
        self._goals.send(goal_id=self._running, **goal)

    def forget(self) -> None:
        """Take no more interest in the goal."""
        self._running = None
        self._awaits_result = False

    def result(self) -> Any:
        """Return the goal's `status` and result once, when it has ended, and otherwise None."""
        if any(not reply.accepted for reply in self._goals.replies()):
            raise RobotFault(f"{self.name} refused a goal; check that its node is active")
        replies = self._results.replies()
        if self._awaits_result and replies:
            self._awaits_result = False
            return replies[-1]
        for message in taken(self._statuses)[-1:]:
            for goal in message.status_list:
                if bytes(goal.goal_id) == self._running and goal.status >= SUCCEEDED:
                    self._results.send(goal_id=self._running)
                    self._running = None
                    self._awaits_result = True
        return None
