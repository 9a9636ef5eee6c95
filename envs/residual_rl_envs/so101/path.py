"""A goal that moves along a drawn path."""

from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.seeds import Draws
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.models.scene_building import ModelScene
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.goals import PointGoal
from residual_rl.toolkit.parts.part import Fields, Values
from residual_rl_envs.so101.base import damped_inverse

REST = 0.1  # the path rests at its start, and at its end, for this share of the episode
_LEGS = 3
# Waypoints lie in this box, in metres from the middle of the base, and so clear of the table.
_NEAREST = np.array([0.17, -0.09, 0.06])
_FARTHEST = np.array([0.27, 0.09, 0.17])
_START_SCATTER_RAD = 0.05  # a real arm has sagged and stuck somewhere near its start
_IN_JOINTS = {"path_error": "rad", "path_velocity": "rad/s", "path_acceleration": "rad/s^2"}


def waypoints(draws: Draws, name: str, count: int) -> Array:
    """Return points in front of the arm, shape (batch, count, 3), in metres."""
    return _NEAREST + draws.uniform(name, 3 * count).reshape(-1, count, 3) * (_FARTHEST - _NEAREST)


@dataclass(unsafe_hash=True)
class PathGoal(PointGoal):
    """Three straight legs of least jerk lead from the tip's start to what `draw_goal` gives.

    `desired_goal` is the path's present point. `path_error`, `path_velocity` and
    `path_acceleration` are the tip's error and the path's motion as joint angles. A network would
    need far more episodes to work those out for itself.
    """

    seconds: float
    computed = (*PointGoal.computed, *_IN_JOINTS)
    memory = {"waypoints": (_LEGS, 3), "seen": ()}  # noqa: RUF012

    def attach(self, robot: ModelScene, period_s: float) -> None:
        """Learn the joints' start, and where the tip then is."""
        self._names = [j.name for j in robot.rig.joints]
        self._start = robot.kinematics.start
        self._first_point = robot.kinematics(self._start[None])[0]
        self._period_s = period_s
        self.fields = (
            *PointGoal.fields,
            Field("desired_velocity", XYZ, "m/s"),
            Field("desired_acceleration", XYZ, "m/s^2"),
            *(Field(name, tuple(self._names), unit) for name, unit in _IN_JOINTS.items()),
        )

    def reset(self, engine: Engine, ids: Array, draws: Draws, variables: Values) -> Values:
        """Draw the waypoints before the goal, and put the joints near their start."""
        scatter = draws.uniform("start", len(self._names), -1.0, 1.0) * _START_SCATTER_RAD
        engine.set_joint_position(self._names, ids, self._start + scatter)
        points = waypoints(draws, "waypoints", _LEGS)
        points[:, 0] = self._first_point
        return {"waypoints": points, "seen": np.zeros(len(ids))}

    def remember(
        self, truth: Fields, reading: Fields, ids: Array, memory: Values, first: bool
    ) -> None:
        """Move the path on by a step."""
        memory["seen"][ids] += 1

    def complete(self, seen: Fields) -> None:
        """Put the error and the path's motion in joint angles."""
        error = seen[DESIRED_GOAL] - seen["tip_position"]
        at_tip = np.stack([error, seen["desired_velocity"], seen["desired_acceleration"]], axis=2)
        in_joints = damped_inverse(seen["tip_jacobian"]) @ at_tip
        for column, name in enumerate(_IN_JOINTS):
            seen[name] = in_joints[..., column]

    def observe(self, engine: Engine, memory: Values) -> Values:
        """Return the path's point, velocity and acceleration at this step."""
        leg_s = (1 - 2 * REST) * self.seconds / _LEGS
        legs = np.clip((memory["seen"] * self._period_s - REST * self.seconds) / leg_s, 0.0, _LEGS)
        leg = np.minimum(legs.astype(np.intp), _LEGS - 1)
        rows = np.arange(len(legs))
        points = np.concatenate([memory["waypoints"], memory["goal"][:, None]], axis=1)
        way = points[rows, leg + 1] - points[rows, leg]
        t = (legs - leg)[:, None]
        return {
            DESIRED_GOAL: points[rows, leg] + way * t**3 * (10 - 15 * t + 6 * t**2),
            "desired_velocity": way * 30 * (t * (1 - t)) ** 2 / leg_s,
            "desired_acceleration": way * 60 * t * (1 - t) * (1 - 2 * t) / leg_s**2,
        }
