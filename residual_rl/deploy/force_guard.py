"""Stops on a wrench or a joint torque, for a robot that reports one."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.robot.rig import Joint

_LEVER_M = 1.0
_OVER_RATED = 1.1  # a saturated motor reports its rated torque, give or take


class ForceGuard:
    """Watches every input in N or N m. Those that end in .x, .y and .z count as one vector.

    inputs: the names and units of the inputs that it watches.
    vectors: the inputs of each such vector, by its label.
    """

    def __init__(
        self, offered: Mapping[str, str], joints: Sequence[Joint], guards: GuardSettings
    ) -> None:
        by_name = {joint.name: joint for joint in joints}
        for name in guards.torque_nm.keys() - by_name.keys():
            raise unknown_name("joint in guards.torque_nm", name, by_name)
        self.inputs: dict[str, str] = {}
        self.vectors: dict[str, list[str]] = defaultdict(list)
        self._parts: dict[tuple[str, str, float, str], list[str]] = defaultdict(list)
        for name, unit in offered.items():
            group, _, last = name.rpartition(".")
            joint = by_name.get(last)
            if unit not in ("N", "N m") or (joint and joint.grips and last not in guards.torque_nm):
                continue
            most = guards.force_n * (_LEVER_M if unit == "N m" else 1.0)
            setting = "force_n"
            if joint:
                most = min(most, _OVER_RATED * joint.max_torque or math.inf)
                most = guards.torque_nm.get(last, most)
                setting = f"torque_nm.{last}"
            label = group if last in (*XYZ, *ROLL_PITCH_YAW) and not joint else name
            self._parts[label, unit, most, setting].append(name)
            self.inputs[name] = unit
            if label != name:
                self.vectors[label].append(name)
        watched = {name.rpartition(".")[2] for name in self.inputs}
        unwatched = sorted(guards.torque_nm.keys() - watched)
        if unwatched and self.inputs:  # with no input at all, the command says that none is watched
            raise UserError(
                f"this robot reports no torque of {unwatched[0]} in N m, so it cannot be watched. "
                f"Leave out guards.torque_nm.{unwatched[0]}"
            )

    def check(self, values: Mapping[str, float]) -> None:
        """Raise a `MotionFault` if a force or torque is over its limit."""
        for (label, unit, most, setting), names in self._parts.items():
            size = math.hypot(*(values[name] for name in names))
            if size > most:
                raise MotionFault(
                    f"{label} reads {size:.3g} {unit}, over its limit of {most:.3g}. See what the "
                    f"robot is pushing on, or raise guards.{setting}"
                )
