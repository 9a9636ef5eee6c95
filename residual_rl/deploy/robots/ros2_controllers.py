"""Commands to ros2_control's controllers, and their states from its controller manager."""

import math
import os
from collections.abc import Mapping

from residual_rl.core.errors import RobotFault
from residual_rl.deploy.robots.ros2_node import Client, Node, is_heard, taken
from residual_rl.deploy.robots.ros2_settings import CommandTopic, Settings

ACTIVE = 3  # of lifecycle_msgs/State
BEST_EFFORT, STRICT = 1, 2
_SWITCH_S = 0.2
# A gripper's goal takes a while and cannot be streamed. It gets a target that has stopped
# changing, and only if that is new.
_STEADY_M, _NEW_GOAL_M = 0.0005, 0.002


class Controllers:
    """Values are keyed by the robot's own joint names.

    A joint's position and effort controllers cannot both be active, so they are switched.
    """

    def __init__(
        self, node: Node, settings: Settings, groups: list[CommandTopic], period_s: float
    ) -> None:
        self._kinds, self._groups, self._period_s = node.messages, groups, period_s
        self._manager = manager = settings.controller_manager.rstrip("/")
        streamed = [group for group in groups if group.message != "gripper"]
        self._writers = {group: node.writer(group.topic, node.kind_of(group)) for group in streamed}
        self._grippers = {
            group: Client(node, f"{group.topic}/_action/send_goal", "gripper_goal")
            for group in groups
            if group.message == "gripper"
        }
        self._wanted = dict.fromkeys(self._grippers, math.inf)
        self._goals = dict.fromkeys(self._grippers, math.inf)
        self._efforts = [group for group in groups if group.message == "efforts"]
        shared = {name for group in self._efforts for name in group.joints}
        self._rivals = [g for g in streamed if g.message != "efforts" and shared & set(g.joints)]
        if self._efforts:
            self._switch = Client(node, f"{manager}/switch_controller", "switch_controller")
        kind = self._kinds.ControllerManagerActivity
        self._activity = node.reader(f"{manager}/activity", kind, latched=True)
        self._states: dict[str, bool] = {}
        self._by_effort: bool | None = None  # unknown until the first switch

    def silent_topics(self) -> list[str]:
        """Return the topics and services on which nothing listens."""
        silent = [group.topic for group, writer in self._writers.items() if not is_heard(writer)]
        silent += [group.topic for group, client in self._grippers.items() if not client.is_ready]
        if self._efforts and not self._switch.is_ready:
            silent.append(f"{self._manager}/switch_controller")
        return silent

    def check(self) -> None:
        """Raise a `RobotFault` if the manager says that a controller is inactive.

        An inactive controller keeps its topic, and drops what comes on it.
        """
        for message in taken(self._activity):
            self._states = {one.name: one.state.id == ACTIVE for one in message.controllers}
        switched = [*self._efforts, *self._rivals]
        any_switched_on = any(self._states.get(group.controller, True) for group in switched)
        for group in self._groups:
            if not self._states.get(group.controller, True) and not (
                group in switched and any_switched_on
            ):
                active = ", ".join(name for name, on in self._states.items() if on) or "none"
                raise RobotFault(
                    f"the controller {group.controller} is not active. Activate it, or name the "
                    f"topic of an active one in robot.controllers. Active: {active}"
                )
        for group, client in self._grippers.items():
            if any(not reply.accepted for reply in client.replies()):
                raise RobotFault(f"{group.topic} refused a goal; check the gripper's node")

    def write(self, positions: Mapping[str, float], torques: Mapping[str, float]) -> None:
        """Send positions if there are any, and otherwise torques."""
        if self._efforts and self._by_effort != (not positions):
            if positions and self._by_effort:  # in case the switch fails
                self._write_efforts(torques)
            self._switch_to(by_effort=not positions)
        if not positions:
            self._write_efforts(torques)
            return
        kinds = self._kinds
        for group in self._groups:
            targets = [positions[name] for name in group.joints]
            if group.message == "positions":
                self._write_array(group, targets)
            elif group.message == "gripper":
                wanted, before = sum(targets) / len(targets), self._wanted[group]
                self._wanted[group] = wanted
                if abs(wanted - before) < _STEADY_M:
                    self._send_goal(group)
            elif group.message == "trajectory":
                # Stamped zero, which means now. The controller interpolates until the next one.
                due = kinds.Duration(*divmod(round(1e9 * self._period_s), 10**9))
                point = kinds.JointTrajectoryPoint(targets, [], [], [], due)
                header = kinds.Header(kinds.Time(0, 0), "")
                message = kinds.JointTrajectory(header, list(group.joints), [point])
                self._writers[group].write(message)

    def forget_goals(self) -> None:
        """Take it that a reset has put the grippers anywhere."""
        self._goals = dict.fromkeys(self._grippers, math.inf)

    def _send_goal(self, group: CommandTopic) -> None:
        if abs((wanted := self._wanted[group]) - self._goals[group]) > _NEW_GOAL_M:
            command = self._kinds.GripperCommand(wanted, group.max_effort)
            self._grippers[group].send(goal_id=os.urandom(16), command=command)
            self._goals[group] = wanted

    def _write_efforts(self, torques: Mapping[str, float]) -> None:
        for group in self._efforts:
            self._write_array(group, [torques.get(name, 0.0) for name in group.joints])

    def _write_array(self, group: CommandTopic, values: list[float]) -> None:
        layout = self._kinds.MultiArrayLayout([], 0)
        self._writers[group].write(self._kinds.Float64MultiArray(layout, values))

    def _switch_to(self, by_effort: bool) -> None:
        on, off = (self._efforts, self._rivals) if by_effort else (self._rivals, self._efforts)
        names = [group.controller for group in on]
        # A strict switch fails if its work is done already, which it may be while that is unknown.
        strictness = BEST_EFFORT if self._by_effort is None else STRICT
        self._by_effort = None
        reply = self._switch.call(
            _SWITCH_S,
            activate_controllers=names,
            deactivate_controllers=[group.controller for group in off],
            strictness=strictness,
            activate_asap=True,
            timeout=self._kinds.Duration(1, 0),
        )
        if reply is None or not reply.ok:
            cause = "did not answer" if reply is None else "refused"
            raise RobotFault(
                f"{self._manager} {cause} when asked to switch to {', '.join(names)}. "
                "Check that they are loaded, and robot.rmw"
            )
        self._by_effort = by_effort
