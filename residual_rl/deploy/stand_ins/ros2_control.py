"""ros2_control's controller manager and controllers, as they behave.

- A trajectory controller interpolates from the measured angles to a point's `time_from_start`,
  and a new trajectory replaces the last. It drops a message whose joints are not exactly its own,
  or whose last point has a speed.
- A forward controller hands a target on as it is. As on a Universal Robots arm, one is ignored if
  it is more than 0.04 rad from both the last target and the joints, unless the robot has legs.
- An inactive controller keeps its topic and drops what comes. One that is activated holds still.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from residual_rl.deploy.robots.ros2_controllers import ACTIVE, STRICT
from residual_rl.deploy.robots.ros2_node import Node, reply, taken
from residual_rl.deploy.robots.ros2_settings import CommandTopic, Settings
from residual_rl.deploy.stand_ins.faults import Quirks
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.deploy.stand_ins.ros2_grippers import GripperNode

_INACTIVE = 2
_CYCLE_S = 0.002
_IGNORED_RAD_S = 20.0
_DESCRIBED_EVERY_S = 0.05


class ControllerManager:
    """`note` gets each command that a controller accepts. Effort controllers start inactive."""

    def __init__(
        self,
        node: Node,
        settings: Settings,
        plant: Plant,
        quirks: Quirks,
        note: Callable[[Mapping[str, float]], None],
    ) -> None:
        self._kinds = node.messages
        self._plant = plant
        self._note = note
        names = settings.ros_names(plant.rig)
        self._groups = settings.groups(plant.rig)
        self._ours = {theirs: ours for ours, theirs in names.items()}
        self._index = {theirs: index for index, theirs in enumerate(names.values())}
        self._open_loop = quirks.open_loop
        self._targets: dict[str, float] = {}
        fingers = settings.unlisted_fingers(plant.rig) if quirks.fingers_apart else set()
        self._readers = {}
        self._grippers = {}
        self._descriptions = {}
        self._described_at = -math.inf
        for group in self._groups:
            if group.is_action:
                move = functools.partial(self._move_fingers, group)
                self._grippers[group] = GripperNode(node, group, move)
                continue
            owned = tuple(name for name in group.joints if name not in fingers)
            group = dataclasses.replace(group, joints=owned)
            self._readers[group] = node.queue(group.topic, node.kind_of(group))
            if group.message == "trajectory":
                self._descriptions[group] = node.writer(
                    f"{group.topic.rpartition('/')[0]}/controller_state",
                    self._kinds.JointTrajectoryControllerState,
                )
        manager = settings.controller_manager
        self._switches = node.service(f"{manager}/switch_controller", "switch_controller", True)
        kind = self._kinds.ControllerManagerActivity
        self._activity = node.writer(f"{manager}/activity", kind, latched=True)
        self._active = {g.controller: g.message != "efforts" for g in self._readers}
        self._active["joint_state_broadcaster"] = True
        # For each joint: from where and when, to where, and for how long it is interpolated.
        self._segments: dict[str, tuple[float, float, float, float]] = {}
        self.switch([], list(quirks.inactive))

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
        """Drop what is left of every trajectory and goal."""
        self._segments.clear()
        self._targets.clear()
        for gripper in self._grippers.values():
            gripper.forget()

    def listen(self) -> None:
        """Handle the requests and the commands that have come."""
        for request in taken(self._switches[0]):
            on = request.activate_controllers
            off = request.deactivate_controllers
            possible = [self._active.get(name) is False for name in on]
            possible += [self._active.get(name) is True for name in off]
            ok = request.strictness != STRICT or all(possible)
            if ok:
                self.switch(
                    [name for name in on if self._active.get(name) is False],
                    [name for name in off if self._active.get(name)],
                )
            reply(self._switches[1], request, ok=ok)
        for group, gripper in self._grippers.items():
            gripper.update(self._plant.seconds, float(np.mean(self._measured(group))))
        if self._plant.seconds >= self._described_at + _DESCRIBED_EVERY_S:
            self._described_at = self._plant.seconds
            header = self._kinds.Header(self._kinds.Time(0, 0), "")
            for group, writer in self._descriptions.items():
                writer.write(self._kinds.JointTrajectoryControllerState(header, list(group.joints)))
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
            if message.points and sorted(message.joint_names) == sorted(group.joints):
                point = message.points[-1]
                due = point.time_from_start
                targets = dict(zip(message.joint_names, point.positions, strict=True))
                if not any(point.velocities):
                    self._follow(targets, due.sec + due.nanosec / 1e9, self._open_loop)
        elif len(message.data) == len(group.joints) and np.isfinite(message.data).all():
            values = dict(zip(group.joints, message.data, strict=True))
            if group.message == "efforts":
                self._note(self._command("torque", values))
            elif self._plant.rig.floating or self._is_small_step(group, message.data):
                self._note(self._command("position", values))

    def _is_small_step(self, group: CommandTopic, targets: list[float]) -> bool:
        last = [self._targets.get(name, math.nan) for name in group.joints]
        steps = np.abs(np.array([last, self._measured(group)]) - targets)
        return bool((steps <= _IGNORED_RAD_S * _CYCLE_S).all(axis=1).any())

    def _measured(self, group: CommandTopic) -> list[float]:
        return [self._plant.position[self._index[name]] for name in group.joints]

    def _move_fingers(self, group: CommandTopic, target: float, duration_s: float) -> None:
        self._follow(dict.fromkeys(group.joints, target), duration_s, from_target=False)

    def _follow(self, targets: Mapping[str, float], duration_s: float, from_target: bool) -> None:
        duration_s = max(duration_s, _CYCLE_S)
        plant = self._plant
        starts = {name: plant.position[self._index[name]] for name in targets}
        if from_target:
            starts = {name: self._targets.get(name, start) for name, start in starts.items()}
        if all(abs(targets[n] - starts[n]) <= _IGNORED_RAD_S * duration_s for n in targets):
            self._segments |= {
                n: (starts[n], plant.seconds, targets[n], duration_s) for n in targets
            }
            self._note({f"position.{self._ours[name]}": end for name, end in targets.items()})

    def _command(self, kind: str, values: Mapping[str, float]) -> Mapping[str, float]:
        if kind == "position":
            self._targets |= values
        named = {f"{kind}.{self._ours[name]}": value for name, value in values.items()}
        self._plant.command(named)
        return named
