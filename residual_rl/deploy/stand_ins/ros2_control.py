"""ros2_control's controller manager and controllers, and Franka's gripper node, as they behave.

- A trajectory controller interpolates from the measured angles to a point's `time_from_start`,
  and a new trajectory replaces the last. A Universal Robots arm ignores a step above 20 rad/s.
- An inactive controller keeps its topic and drops what comes. One that is activated holds still.
- The gripper's position is that of one finger, and it moves at its own speed.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from residual_rl.deploy.robots.ros2_controllers import ACTIVE, STRICT
from residual_rl.deploy.robots.ros2_node import Node, taken
from residual_rl.deploy.robots.ros2_settings import CommandTopic, Settings
from residual_rl.deploy.stand_ins.plant import Plant

_INACTIVE = 2
_CYCLE_S, _IGNORED_RAD_S = 0.002, 20.0
_FINGER_M_S = 0.05


class ControllerManager:
    """`note` gets each command that a controller accepts. Effort controllers start inactive."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        plant: Plant,
        inactive: tuple[str, ...],
        note: Callable[[Mapping[str, float]], None],
    ) -> None:
        self._kinds, self._plant, self._note = node.messages, plant, note
        names, self._groups = settings.ros_names(plant.rig), settings.groups(plant.rig)
        self._ours = {theirs: ours for ours, theirs in names.items()}
        self._index = {theirs: index for index, theirs in enumerate(names.values())}
        self._readers, self._actions = {}, {}
        for group in self._groups:
            if group.message == "gripper":
                name = f"{group.topic}/_action/send_goal"
                self._actions[group] = node.service(name, "gripper_goal", serving=True)
            else:
                self._readers[group] = node.reader(group.topic, node.kind_of(group), reliable=True)
        manager = settings.controller_manager.rstrip("/")
        self._switches = node.service(f"{manager}/switch_controller", "switch_controller", True)
        kind = self._kinds.ControllerManagerActivity
        self._activity = node.writer(f"{manager}/activity", kind, latched=True)
        self._active = {g.controller: g.message != "efforts" for g in self._readers}
        self._active["joint_state_broadcaster"] = True
        # For each joint: from where and when, to where, and for how long it is interpolated.
        self._segments: dict[str, tuple[float, float, float, float]] = {}
        self.switch([], list(inactive))

    def switch(self, activate: list[str], deactivate: list[str]) -> None:
        """Change which controllers are active, and publish that."""
        self._active |= dict.fromkeys(deactivate, False) | dict.fromkeys(activate, True)
        for group in self._readers:
            if group.controller in (*activate, *deactivate):
                for name in group.joints:
                    self._segments.pop(name, None)
                    self._command("torque", {name: 0.0})
                    self._command("position", {name: self._plant.position[self._index[name]]})
        for group in self._readers:
            if group.controller in activate and group.message == "efforts":
                self._command("position", dict.fromkeys(group.joints, math.nan))
        kinds = self._kinds
        states = [
            kinds.NamedLifecycleState(
                name, kinds.State(*((ACTIVE, "active") if on else (_INACTIVE, "inactive")))
            )
            for name, on in self._active.items()
        ]
        header = kinds.Header(kinds.Time(0, 0), "")
        self._activity.write(kinds.ControllerManagerActivity(header, states, []))

    def shut_down(self) -> None:
        """Deactivate every controller, as a protective stop does."""
        self.switch([], [group.controller for group in self._readers])

    def forget(self) -> None:
        """Drop what is left of every trajectory."""
        self._segments.clear()

    def listen(self) -> None:
        """Handle the requests and the commands that have come."""
        for request in taken(self._switches[0]):
            on, off = request.activate_controllers, request.deactivate_controllers
            possible = [self._active.get(name) is False for name in on]
            possible += [self._active.get(name) is True for name in off]
            if ok := request.strictness != STRICT or all(possible):
                self.switch(
                    [name for name in on if self._active.get(name) is False],
                    [name for name in off if self._active.get(name)],
                )
            _reply(self._switches[1], request, ok=ok)
        for group, (reader, writer) in self._actions.items():
            for request in taken(reader):
                _reply(writer, request, accepted=True, stamp=self._kinds.Time(0, 0))
                goal = request.command.position
                distance = abs(goal - self._plant.position[self._index[group.joints[0]]])
                self._follow(dict.fromkeys(group.joints, goal), distance / _FINGER_M_S)
        for group, reader in self._readers.items():
            for message in taken(reader):
                if self._active[group.controller]:
                    self._obey(group, message)

    def update(self) -> None:
        """Give the plant this moment's point of each trajectory."""
        targets = {}
        for name, (start, since, end, duration_s) in list(self._segments.items()):
            share = min((self._plant.seconds + self._plant.tick_s - since) / duration_s, 1.0)
            targets[name] = start + share * (end - start)
            if share == 1.0:
                del self._segments[name]
        if targets:
            self._command("position", targets)

    def _obey(self, group: CommandTopic, message: Any) -> None:
        if group.message == "trajectory":
            if message.points and set(message.joint_names) == set(group.joints):
                point, due = message.points[-1], message.points[-1].time_from_start
                targets = dict(zip(message.joint_names, point.positions, strict=True))
                self._follow(targets, due.sec + due.nanosec / 1e9)
        elif len(message.data) == len(group.joints) and np.isfinite(message.data).all():
            kind = "torque" if group.message == "efforts" else "position"
            self._note(self._command(kind, dict(zip(group.joints, message.data, strict=True))))

    def _follow(self, targets: Mapping[str, float], duration_s: float) -> None:
        duration_s, plant = max(duration_s, _CYCLE_S), self._plant
        starts = {name: plant.position[self._index[name]] for name in targets}
        if all(abs(targets[n] - starts[n]) <= _IGNORED_RAD_S * duration_s for n in targets):
            self._segments |= {
                n: (starts[n], plant.seconds, targets[n], duration_s) for n in targets
            }
            self._note({f"position.{self._ours[name]}": end for name, end in targets.items()})

    def _command(self, kind: str, values: Mapping[str, float]) -> Mapping[str, float]:
        named = {f"{kind}.{self._ours[name]}": value for name, value in values.items()}
        self._plant.command(named)
        return named


def _reply(writer: Any, request: Any, **response: Any) -> None:
    header = {
        name: getattr(request, name) for name in ("client", "number") if hasattr(request, name)
    }
    writer.write(writer.topic.data_type(**header, **response))
