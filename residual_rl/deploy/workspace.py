"""Where the hand, the goal and the objects may be. Points are [x, y, z] in the task's frame."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.layout import Layout
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.deploy.guard_settings import Box, Plane, WorkspaceSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.robot.rig import Rig
from residual_rl.storage.manifest import Experience

_HAND_FIELD = re.compile(r"(grip|tip(_\w+)?)_position")
_SHARE_BELOW = 0.2  # of the margin: what lies below is usually a table
_MEASURING_ERROR_M = 0.03
_TOUCHING_M = 0.015
# An object that gets outside faster than this was not pushed or dropped there.
_OBJECT_SPEED_M_S = 5.0
_OBJECT_NOISE_M = 0.1
_PASSES = 4
# An object this far below both its start and the goal has fallen. The box cannot tell, since
# objects fall in simulation too, and a controller that goes after one drives into the table.
_FALLEN_M = 0.1


class Workspace:
    """The user's boxes and planes, and for each point a box around where simulation saw it.

    hands, objects: the observation fields that hold those points.
    `experience` is None where only the user's own limits apply.
    """

    def __init__(
        self, layout: Layout, rig: Rig, experience: Experience | None, settings: WorkspaceSettings
    ) -> None:
        points = [field.name for field in layout.fields if len(field.entries) == 3]
        self.objects = [f"{name}_position" for name in rig.objects if f"{name}_position" in points]
        self.hands = [n for n in points if _HAND_FIELD.fullmatch(n) and n not in self.objects]
        self._layout = layout
        self._own = dict(_regions(settings))
        if self._own and not self.hands:
            raise UserError("this task has no hand or tip, so guards.workspace cannot apply")
        self._margin = settings.margin_m * np.array([[-1, -1, -_SHARE_BELOW], [1, 1, 1]])
        self._seen: dict[str, Array] = {}
        if experience is not None:
            ends = np.array([experience.lowest, experience.highest])
            watched = {*self.hands, *self.objects, DESIRED_GOAL}.intersection(points)
            self._seen = {name: ends[:, layout[name]] for name in watched}
        self._boxes = {name: ends + self._margin for name, ends in self._seen.items()}
        self._last: tuple[Array, float] | None = None
        self._first = np.zeros(0)

    def plan(self, drawn: Mapping[str, Sequence[float]]) -> str:
        """Make room for the goal and the objects' places that the task drew for an episode.

        Return a complaint if the user's own limits exclude one of them, and otherwise nothing.
        """
        self._last = None
        for name, ends in self._seen.items():
            # The hand has to get to the objects, or else to the goal.
            visits = (self.objects or [DESIRED_GOAL]) if name in self.hands else [name]
            points = np.vstack([ends, *(drawn[visit] for visit in visits if visit in drawn)])
            self._boxes[name] = np.array([points.min(axis=0), points.max(axis=0)]) + self._margin
        complaints = (self.complaint(name, np.array(point)) for name, point in drawn.items())
        return next(filter(None, complaints), "")

    def nearest(self, name: str, point: Array, own_only: bool = False) -> Array:
        """Return an allowed place for the field `name`: `point`, or one close to it."""
        for _ in range(_PASSES if self._own else 1):
            if name in self._boxes and not own_only:
                point = clip(point, *self._boxes[name])
            for project in self._own.values():
                point = project(point)
        return point

    def complaint(self, name: str, point: Array, slack_m: float = 1e-9) -> str:
        """Return which limit the point is beyond by more than `slack_m`, or nothing."""
        for label, project in self._own.items():
            if np.abs(project(point) - point).max() > slack_m:
                return f"{name} at {_shown(point)} is outside the workspace: {label} excludes it"
        box = self._boxes.get(name)
        if box is not None and np.abs(clip(point, *box) - point).max() > slack_m:
            return (
                f"{name} at {_shown(point)} is outside the workspace, {_shown(box[0])} to "
                f"{_shown(box[1])}, which is what simulation saw plus guards.workspace.margin_m"
            )
        return ""

    def is_on_table(self, observation: Array) -> bool:
        """Return whether a hand is about as low as simulation ever saw it.

        One that has sunk below that height has met no table there.
        """
        lowest = ((name, self._seen[name][0, 2]) for name in self.hands if name in self._seen)
        heights = (observation[self._layout[name]][2] - z for name, z in lowest)
        return any(abs(height) < _TOUCHING_M for height in heights)

    def check(self, observation: Array, poses_measured_at: float, period_s: float) -> str:
        """Judge one observation. Raise for a hand outside, or an object that cannot be real.

        Return a complaint if an object was pushed or fell outside, which only ends the episode.
        """
        for name in self.hands:
            hand = observation[self._layout[name]]
            complaint = self.complaint(name, hand, _MEASURING_ERROR_M)
            if complaint:
                raise MotionFault(complaint)
        last = self._last
        self._last = (observation, poses_measured_at)
        if last is None:
            self._first = observation
        for name in self.objects:
            point = observation[self._layout[name]]
            if not point.any():
                raise RobotFault(f"{name} reads (0, 0, 0): the tracker has lost it. Check its view")
            complaint = self.complaint(name, point, _MEASURING_ERROR_M) or self._fallen(name, point)
            if complaint:
                if last is not None:
                    elapsed_s = max(poses_measured_at - last[1], period_s)
                    moved = np.linalg.norm(point - last[0][self._layout[name]])
                    if moved < _OBJECT_NOISE_M + _OBJECT_SPEED_M_S * elapsed_s:
                        return complaint
                raise RobotFault(f"{complaint}. Check the object, the tracker and its frame")
        return ""

    def _fallen(self, name: str, point: Array) -> str:
        if DESIRED_GOAL not in self._seen:
            return ""
        lowest = min(self._first[self._layout[field]][2] for field in (name, DESIRED_GOAL))
        return f"{name} has fallen to {_shown(point)}" if point[2] < lowest - _FALLEN_M else ""


def _regions(settings: WorkspaceSettings) -> Iterator[tuple[str, Callable[[Array], Array]]]:
    for name, box in settings.boxes.items():
        yield (label := f"guards.workspace.boxes.{name}"), _box_projection(box, label)
    for name, plane in settings.planes.items():
        yield (label := f"guards.workspace.planes.{name}"), _plane_projection(plane, label)


def _box_projection(box: Box, label: str) -> Callable[[Array], Array]:
    if {len(box.low), len(box.high)} != {3} or not np.less(box.low, box.high).all():
        raise UserError(f"{label} needs low=[x,y,z] and high=[x,y,z], each low below its high")
    corners = np.array([box.low, box.high])

    def leave(point: Array) -> Array:
        depths = (point - corners) * [[1], [-1]]
        side, axis = np.unravel_index(depths.argmin(), depths.shape)
        if depths[side, axis] <= 0:
            return point
        return np.where(np.arange(3) == axis, corners[side], point)

    return leave if box.keep_out else lambda point: clip(point, *corners)


def _plane_projection(plane: Plane, label: str) -> Callable[[Array], Array]:
    if {len(plane.point), len(plane.normal)} != {3} or not any(plane.normal):
        raise UserError(f"{label} needs point=[x,y,z], and a normal=[x,y,z] that is not zero")
    normal = np.divide(plane.normal, np.linalg.norm(plane.normal))
    return lambda point: point - normal * min((point - plane.point) @ normal, 0.0)


def _shown(point: Array) -> str:
    return f"({', '.join(f'{value:.3g}' for value in point.round(3) + 0.0)})"
