"""Puts a task's parts together: the ones it lists, and those that it gets without asking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import Layout
from residual_rl.core.symmetry import Mirror
from residual_rl.models import furniture
from residual_rl.models.scene_building import build_scene
from residual_rl.toolkit.parts.cartesian import Admittance
from residual_rl.toolkit.parts.floating import Feet, FloatingBase
from residual_rl.toolkit.parts.goals import Goal, PointGoal, VelocityGoal
from residual_rl.toolkit.parts.joint_actions import (
    Gripper,
    JointAction,
    JointPositions,
    JointTorques,
    JointVelocities,
)
from residual_rl.toolkit.parts.part import Action, Part
from residual_rl.toolkit.parts.sensing import ModelSensors, Wrench
from residual_rl.toolkit.parts.state import BodyPose, Joints, Objects, Tip

P = TypeVar("P", bound=Part)
_CONTROLS = {"position": JointPositions, "velocity": JointVelocities, "torque": JointTorques}
_NEEDS = {Admittance: Wrench, Feet: FloatingBase, VelocityGoal: FloatingBase}
_SIDEWAYS = ("y", "qx", "qz", "roll", "yaw")


class Assembly:
    """A task's model, with all of its parts attached.

    Args:
        task: the `ModelTask`, for its options.
        listed: the parts that it lists.
        path: its model's file.
        draws_goal: whether it defines `draw_goal`.

    Attributes:
        robot: the compiled model, its rig and its kinematics.
        parts, actions, goal: all of them in order, those that take commands, and any goal.
        observation, action: the layouts.
        simulator_only: the fields that no robot measures.
        unread, handles: as a `Rig` has them.
    """

    def __init__(self, task: Any, listed: Sequence[Part], path: Path, draws_goal: bool) -> None:
        self.parts = parts = _completed(listed, task.control, draws_goal)
        self.actions, self.goal = self.all_of(Action), next(iter(self.all_of(Goal)), None)
        control = "torque" if self.all_of(JointTorques) else "position"
        period_s = task.control_period_s
        self.robot = robot = build_scene(
            path, control, period_s, tuple(listed), task.physics_step_s
        )
        if self.all_of(Gripper):
            for action in self.all_of(JointAction):
                action.leaves = [joint.name for joint in robot.rig.joints if joint.grips]
        for part in parts:
            part.attach(robot, period_s)
        parts.append(ModelSensors(task.model_sensors, parts))
        parts[-1].attach(robot, period_s)
        try:
            self.observation = Layout(field for part in parts for field in part.fields)
            self.action = Layout(c.field for action in self.actions for c in action.commands)
        except ValueError as error:
            raise UserError(f"among the task's parts, {error}; list each part once") from None
        computed = {name for part in parts for name in part.computed}
        valid = [name for name in self.observation.names if name not in computed]
        model = robot.scene.model
        passive = [joint.name for joint in robot.rig.joints if not joint.max_speed]
        passive = furniture.can_go_unread(model, passive)
        for name in set(task.simulator_only) - {*valid, *passive}:
            what = "measured field or passive joint" if passive else "measured field"
            raise unknown_name(f"{what} in env.simulator_only", name, [*valid, *passive])
        marked = {*task.simulator_only, *(name for part in parts for name in part.simulator_only)}
        self.simulator_only = tuple(name for name in valid if name in marked)
        handles = (
            furniture.handle(model, part.body, f"{part.body}_orientation" not in marked)
            for part in self.all_of(BodyPose)
            if f"{part.body}_position" not in marked
        )
        self.handles = tuple(filter(None, handles))
        unread = {*marked, *(name for handle in self.handles for name in handle.joints)}
        self.unread = tuple(name for name in passive if name in unread)
        driven = [joint for action in self.actions for joint in action.joints]
        twice = [joint for joint in driven if driven.count(joint) > 1]
        if twice:
            raise UserError(f"two of the task's parts drive '{twice[0]}'; keep one of them")

    def all_of(self, kind: type[P]) -> list[P]:
        """Return the parts of a kind."""
        return [part for part in self.parts if isinstance(part, kind)]

    def command_ends(self, end: str) -> Any:
        """Return every action entry's "low", "high" or "rest" value."""
        commands = (command for action in self.actions for command in action.commands)
        return np.concatenate([getattr(c, end) + np.zeros(len(c.field.entries)) for c in commands])

    def mirrors(self, mirrored_joints: Sequence[str] | None) -> tuple[Mirror, ...]:
        """Return the mirror across y = 0, if these joints or one of the parts describe it."""
        known = next(filter(None, (part.mirror() for part in self.parts)), None)
        if self.parts[-1].fields:  # nothing says what the mirror does to the model's own sensors
            known = None
        if known is None and mirrored_joints is None:
            return ()
        negated, pairs = known or ([], [])
        names = [joint.name for joint in self.robot.rig.joints]
        for name in set(mirrored_joints or ()) - set(names):
            raise unknown_name("joint in env.mirrored_joints", name, names)
        turning = {*negated, *(mirrored_joints or ()), *_SIDEWAYS}
        entries = [*self.observation.entries, *self.action.entries]
        flipped = (e for e in entries if sum(part in turning for part in e.split(".")[1:]) % 2)
        # The longest first, since one joint's name may be the start of another's.
        swap = tuple(sorted(pairs, key=lambda pair: -max(map(len, pair))))
        return (Mirror(negate=tuple(flipped), swap=swap),)


def _completed(listed: Sequence[Part], control: str, draws_goal: bool) -> list[Part]:
    def has(kind: type | tuple[type, ...]) -> bool:
        return any(isinstance(part, kind) for part in listed)

    for part in listed:
        if not isinstance(part, Part):
            raise UserError(f"parts() must list parts, such as Wrench(), but has {part!r}")
    for kind, needed in _NEEDS.items():
        if has(kind) and not has(needed):
            raise UserError(f"{kind.__name__} needs a {needed.__name__}; add one to parts()")
    if has(Gripper) and (has(JointTorques) or control == "torque"):
        raise UserError(
            "a task that commands torques does so for its fingers too; leave out Gripper"
        )
    parts: list[Part] = [Joints()]
    turned = any(part.needs_tip_orientation for part in listed)
    if has(FloatingBase) and (turned or has(Tip)):
        raise UserError("the tip's pose needs a fixed base; beside FloatingBase, use BodyPose")
    if not has(FloatingBase):
        parts.append(Tip(turned or any(isinstance(p, Tip) and p.orientation for p in listed)))
    parts.append(Objects())
    if not has(Goal) and (draws_goal or not listed):
        parts.append(PointGoal())
    if not any(isinstance(part, Action) and not isinstance(part, Gripper) for part in listed):
        parts.append(_CONTROLS[control]())
    return parts + [part for part in listed if not isinstance(part, Tip)]
