"""Relates ROS 2's frames by its static transforms, and never by what they are called."""

from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.deploy.robots.ros2_settings import Settings


class Frames:
    """The transforms heard so far on /tf_static."""

    def __init__(self, settings: Settings) -> None:
        if len(settings.pose_offset) != 3:
            raise UserError("robot.pose_offset must be [x, y, z], in metres")
        self._frame = settings.task_frame
        self._offset = np.array(settings.pose_offset)
        self._parents: dict[str, tuple[str, Array]] = {}

    def add(self, message: Any) -> None:
        """Take a TFMessage. Like tf2, leave out a transform whose rotation is not one."""
        for one in message.transforms:
            turn = one.transform.rotation
            if abs(turn.w**2 + turn.x**2 + turn.y**2 + turn.z**2 - 1) < 0.01:
                parent = one.header.frame_id.lstrip("/")
                matrix = _matrix(one.transform.translation, turn)
                self._parents[one.child_frame_id.lstrip("/")] = parent, matrix

    def pose(self, name: str, message: Any) -> list[float]:
        """Return the PoseStamped of the object `name` as x, y, z, qw, qx, qy and qz."""
        at = message.pose.position
        turn = message.pose.orientation
        pose = np.array([at.x, at.y, at.z, turn.w, turn.x, turn.y, turn.z], dtype=float)
        if not pose[:3].any():  # an offset or a transform would hide this from the supervisor
            raise RobotFault(f"{name} reads (0, 0, 0): the tracker has lost it. Check its view")
        frame = message.header.frame_id
        if frame != self._frame:
            matrix = self.between(frame, self._frame, f"the pose of {name}", "frame")
            size = np.linalg.norm(pose[3:])  # kept, so that a broken orientation still shows
            moved = matrix @ _matrix(at, turn)
            pose = np.r_[moved[:3, 3], size * quaternion_from_matrix(moved[None, :3, :3])[0]]
        pose[:3] += self._offset
        return pose.tolist()

    def between(self, source: str, target: str, what: str, setting: str) -> Array:
        """Return the (4, 4) matrix that takes a point from the frame `source` into `target`.

        `what` is in the source frame, and `setting` names the target. Both are for the refusal.
        """
        above_target = self._ancestors(target.lstrip("/"))
        for ancestor, matrix in self._ancestors(source.lstrip("/")).items():
            if ancestor in above_target:
                return np.linalg.solve(above_target[ancestor], matrix)
        if not source:
            raise RobotFault(
                f"{what} names no frame. Fill in its frame_id, or set robot.{setting}=\"''\" if it "
                "is in the task's frame"
            )
        if not target:
            raise RobotFault(
                f"{what} is in the frame '{source}'. Name the frame in which the task has it: "
                f"robot.{setting}={source} if they are the same"
            )
        raise RobotFault(
            f"{what} is in the frame '{source}', and /tf_static does not lead from there to "
            f"'{target}'. Publish that transform, or name the task's frame: set "
            f"robot.{setting}={source} only if they are the same"
        )

    def _ancestors(self, frame: str) -> dict[str, Array]:
        found = {frame: np.eye(4)}
        while frame in self._parents and self._parents[frame][0] not in found:
            parent, step = self._parents[frame]
            found[parent] = step @ found[frame]
            frame = parent
        return found


def _matrix(at: Any, turn: Any) -> Array:
    matrix = np.eye(4)
    quaternion = np.array([turn.w, turn.x, turn.y, turn.z])
    matrix[:3, :3] = matrix_from_quaternion(quaternion / (np.linalg.norm(quaternion) or 1.0))
    matrix[:3, 3] = at.x, at.y, at.z
    return matrix
