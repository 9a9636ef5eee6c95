"""What a task's `draw_goal` stands for: a point, a pose or a velocity."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL
from residual_rl.models.scene_building import ModelScene
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.part import Fields, Part, Values
from residual_rl.toolkit.parts.state import QUATERNION

PLANAR = ("x", "y", "yaw")


class Goal(Part):
    """`sections` names the field that each stretch of a drawn goal goes to, and its memory."""

    sections: ClassVar[dict[str, tuple[str, slice]]] = {}

    def drawn(self, goal: Array) -> Values:
        """Return the memory for goals from `draw_goal`, or raise if they have the wrong size."""
        size = max(part.stop for _, part in self.sections.values())
        if goal.ndim != 2 or goal.shape[1] != size:
            raise ValueError(
                f"draw_goal must return (episodes, {size}) for a {type(self).__name__}, "
                f"not {goal.shape}"
            )
        return {name: goal[:, part] for name, part in self.sections.values()}

    def observe(self, engine: Engine, memory: Values) -> Values:
        return {field: memory[name] for field, (name, _) in self.sections.items()}

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        for field, (name, _) in self.sections.items():
            memory[name][...] = seen[field]


class PointGoal(Goal):
    """`desired_goal` is a point in the world, and `achieved_goal` the task's `achieved`."""

    sections = {DESIRED_GOAL: ("goal", slice(0, 3))}  # noqa: RUF012
    fields: tuple[Field, ...] = (Field(ACHIEVED_GOAL, XYZ, "m"), Field(DESIRED_GOAL, XYZ, "m"))
    computed: tuple[str, ...] = (ACHIEVED_GOAL,)


@dataclass(unsafe_hash=True)
class PoseGoal(PointGoal):
    """`draw_goal` gives a point and then a quaternion, which becomes `desired_orientation`."""

    needs_tip_orientation = True
    sections = PointGoal.sections | {"desired_orientation": ("goal_orientation", slice(3, 7))}
    fields = (*PointGoal.fields, Field("desired_orientation", QUATERNION))
    memory = {"goal_orientation": (4,)}  # noqa: RUF012


@dataclass(unsafe_hash=True)
class VelocityGoal(Goal):
    """`draw_goal` gives a floating base's `desired_velocity`: forwards, leftwards and in yaw.

    `recent_velocity` is the base's own, averaged so that the swing of a stride drops out.

    Args:
        averaged_s: the time constant of that average.
    """

    averaged_s: float = 0.7
    sections = {"desired_velocity": ("goal", slice(0, 3))}  # noqa: RUF012
    fields = tuple(Field(f"{n}_velocity", PLANAR, "m/s or rad/s") for n in ("desired", "recent"))
    memory = {"true_average": (3,), "read_average": (3,)}  # noqa: RUF012

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self._share = -np.expm1(-period_s / self.averaged_s)

    def observe(self, engine: Engine, memory: Values) -> Values:
        return {**super().observe(engine, memory), "recent_velocity": memory["true_average"]}

    def reset(self, engine: Engine, ids: Array, *_: object) -> Values:
        return dict.fromkeys(self.memory, np.zeros((len(ids), 3)))

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        super().place(engine, seen, memory)
        for name in self.memory:
            memory[name][...] = seen["recent_velocity"]

    def sense(self, reading: Fields, ids: Array, memory: Values) -> None:
        reading["recent_velocity"] = memory["read_average"][ids]

    def remember(
        self, truth: Fields, reading: Fields, ids: Array, memory: Values, first: bool
    ) -> None:
        for name, seen in () if first else (("true_average", truth), ("read_average", reading)):
            average = memory[name]
            average[ids] += self._share * (planar_velocity(seen.__getitem__) - average[ids])


def planar_velocity(read: Callable[[str], Array]) -> Array:
    """Return a floating base's velocity as a goal has it, (batch, 3), from a reader of fields."""
    return np.hstack([read("base_velocity")[:, :2], read("base_spin")[:, 2:]])
