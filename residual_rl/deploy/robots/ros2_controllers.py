"""Commands to ros2_control's controllers, and their states from its controller manager."""

import functools
from collections.abc import Collection, Mapping

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.progress import warn
from residual_rl.deploy.robots.ros2_grippers import GRIPPERS
from residual_rl.deploy.robots.ros2_node import Client, Node, has_publisher, is_heard, taken
from residual_rl.deploy.robots.ros2_settings import CommandTopic, Settings
from residual_rl.deploy.robots.ros2_stream import TargetStream

ACTIVE = 3  # of lifecycle_msgs/State
BEST_EFFORT = 1
STRICT = 2
_SWITCH_S = 0.2


class Controllers:
    """Values are keyed by the robot's own joint names.

    A joint's position and effort controllers cannot both be active, so they are switched.
    """

    def __init__(
        self, node: Node, settings: Settings, groups: list[CommandTopic], period_s: float
    ) -> None:
        self._kinds = node.messages
        self._groups = groups
        self._period_s = period_s
        self._manager = manager = settings.controller_manager
        streamed = [group for group in groups if not group.is_action]
        self._writers = {group: node.writer(group.topic, node.kind_of(group)) for group in streamed}
        self._grippers = {g: GRIPPERS[g.message](node, g) for g in groups if g.is_action}
        self._descriptions = {
            group: node.reader(
                f"{group.topic.rpartition('/')[0]}/controller_state",
                self._kinds.JointTrajectoryControllerState,
            )
            for group in groups
            if group.message == "trajectory"
        }
        self._efforts = [group for group in groups if group.message == "efforts"]
        shared = {name for group in self._efforts for name in group.joints}
        self._rivals = [g for g in streamed if g.message != "efforts" and shared & set(g.joints)]
        if self._efforts:
            self._switch = Client(node, f"{manager}/switch_controller", "switch_controller")
        kind = self._kinds.ControllerManagerActivity
        self._activity = node.reader(f"{manager}/activity", kind, latched=True)
        self._states: dict[str, bool] = {}
        self._by_effort: bool | None = None  # unknown until the first switch
        self._streams = {
            g: TargetStream(functools.partial(self._write_array, g), g.rate_hz, period_s)
            for g in groups
            if g.message == "positions" and g.rate_hz * period_s > 1
        }

    def silent_topics(self) -> list[str]:
        """Return the topics and services on which nothing listens."""
        silent = [group.topic for group, writer in self._writers.items() if not is_heard(writer)]
        silent += [name for gripper in self._grippers.values() for name in gripper.silent_topics()]
        if self._efforts and not self._switch.is_ready:
            silent.append(f"{self._manager}/switch_controller")
        return silent

    def knows_states(self) -> bool:
        """Return whether the manager has said which controllers are active, if it ever will."""
        self._take_states()
        return bool(self._states) or not has_publisher(self._activity)

    def check_joints(self, unlisted_fingers: Collection[str]) -> None:
        """Raise a `UserError` unless each trajectory controller owns the joints that it would get.

        It drops a whole message that names any other. A finger seldom belongs to the arm's
        controller, so it is sent there only if the controller or the user says that it does.
        """
        for group, reader in self._descriptions.items():
            heard = taken(reader)
            owned = heard[-1].joint_names if heard else set(group.joints) - set(unlisted_fingers)
            foreign = ",".join(name for name in group.joints if name not in owned)
            if foreign:
                raise UserError(
                    f"pre-flight: {group.controller} does not list {foreign} among its joints, and "
                    "would drop every trajectory. Name their own controller, as in "
                    "robot.controllers.hand={topic:/NAME/gripper_cmd,message:parallel_gripper,"
                    f"joints:[{foreign}]}}"
                    + ". If it does own them, list all of its joints in its settings"
                    * (not heard)
                )
            others = ", ".join(name for name in owned if name not in group.joints)
            if others:
                warn(
                    f"{group.controller} also owns {others}, which the policy does not drive. It "
                    "drops every trajectory unless its allow_partial_joints_goal is set."
                )

    def check(self, measured: Mapping[str, float]) -> None:
        """Read the grippers' results, and raise a `RobotFault` if a controller is inactive.

        An inactive controller keeps its topic, and drops what comes on it.
        """
        self._take_states()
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
        for group, gripper in self._grippers.items():
            gripper.check(_mean(measured, group))

    def write(
        self,
        positions: Mapping[str, float],
        torques: Mapping[str, float],
        measured: Mapping[str, float],
    ) -> None:
        """Send positions if there are any, and otherwise torques. `measured` are positions."""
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
            if group in self._streams:
                self._streams[group].follow(targets, [measured[name] for name in group.joints])
            elif group.message == "positions":
                self._write_array(group, targets)
            elif group.is_action:
                self._grippers[group].write(_mean(positions, group), _mean(measured, group))
            elif group.message == "trajectory":
                # Stamped zero, which means now. The controller interpolates until the next one.
                # The point has no speed, since from Jazzy on a last point with one is rejected.
                due = kinds.Duration(*divmod(round(1e9 * self._period_s), 10**9))
                point = kinds.JointTrajectoryPoint(targets, [], [], [], due)
                header = kinds.Header(kinds.Time(0, 0), "")
                message = kinds.JointTrajectory(header, list(group.joints), [point])
                self._writers[group].write(message)

    def finish(self) -> None:
        """Return once the last targets have been sent. Nothing more is sent after that."""
        for stream in self._streams.values():
            stream.finish()

    def close(self) -> None:
        """Finish, for good."""
        for stream in self._streams.values():
            stream.close()

    def forget(self) -> None:
        """Take it that a reset has put the joints anywhere."""
        for stream in self._streams.values():
            stream.forget()
        for gripper in self._grippers.values():
            gripper.forget()

    def _take_states(self) -> None:
        for message in taken(self._activity):
            self._states = {one.name: one.state.id == ACTIVE for one in message.controllers}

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
        for group in self._streams.keys() & set(self._rivals):
            self._streams[group].forget()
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


def _mean(values: Mapping[str, float], group: CommandTopic) -> float:
    return sum(values[name] for name in group.joints) / len(group.joints)
