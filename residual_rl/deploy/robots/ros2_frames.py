"""Brings a pose from the frame in its header into the task's, by ROS 2's static transforms."""

from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.deploy.robots.ros2_settings import Settings

# Without `robot.frame`, any of the usual names of a fixed frame is taken for the task's.
_FIXED_FRAMES = ("", "world", "map", "odom", "base", "base_link", "panda_link0", "fr3_link0")


class Frames:
    """The transforms heard so far on /tf_static."""

    def __init__(self, settings: Settings) -> None:
        if len(settings.pose_offset) != 3:
            raise UserError("robot.pose_offset must be [x, y, z], in metres")
        self._frame, self._offset = settings.frame, np.array(settings.pose_offset)
        self._parents: dict[str, tuple[str, Array]] = {}

    def add(self, message: Any) -> None:
        """Take a TFMessage."""
        for one in message.transforms:
            matrix = _matrix(one.transform.translation, one.transform.rotation)
            self._parents[one.child_frame_id.lstrip("/")] = one.header.frame_id.lstrip("/"), matrix

    def pose(self, name: str, message: Any) -> list[float]:
        """Return the PoseStamped of the object `name` as x, y, z, qw, qx, qy and qz."""
        at, turn = message.pose.position, message.pose.orientation
        pose = np.array([at.x, at.y, at.z, turn.w, turn.x, turn.y, turn.z])
        if not pose[:3].any():  # an offset or a transform would hide this from the supervisor
            raise RobotFault(f"{name} reads (0, 0, 0): the tracker has lost it. Check its view")
        frame = message.header.frame_id.lstrip("/")
        if (matrix := self._to_task(name, frame)) is not None:
            size = np.linalg.norm(pose[3:])  # kept, so that a broken orientation still shows
            moved = matrix @ _matrix(at, turn)
            pose = np.r_[moved[:3, 3], size * quaternion_from_matrix(moved[None, :3, :3])[0]]
        pose[:3] += self._offset
        return pose.tolist()

    def _to_task(self, name: str, frame: str) -> Array | None:
        """Return the transform from `frame`, or None if the pose is in the task's already."""
        if frame in (_FIXED_FRAMES if self._frame is None else ("", self._frame.lstrip("/"))):
            return None
        if self._frame is None and self._offset.any():  # the user has placed that frame by hand
            return None
        ours = dict.fromkeys(_FIXED_FRAMES, np.eye(4))
        if self._frame is not None:
            ours = self._ancestors(self._frame.lstrip("/"))
        for ancestor, matrix in self._ancestors(frame).items():
            if ancestor in ours:
                return np.linalg.solve(ours[ancestor], matrix)
        raise RobotFault(
            f"the pose of {name} is in the frame '{frame}', and /tf_static does not lead from "
            f"there to {self._frame or 'a fixed frame such as world'}. Publish that transform, or "
            f"set robot.frame={frame} if that is the task's frame"
        )

    def _ancestors(self, frame: str) -> dict[str, Array]:
        found = {frame: np.eye(4)}
        while frame in self._parents and self._parents[frame][0] not in found:
            parent, step = self._parents[frame]
            found[parent], frame = step @ found[frame], parent
        return found


def _matrix(at: Any, turn: Any) -> Array:
    matrix, quaternion = np.eye(4), np.array([turn.w, turn.x, turn.y, turn.z])
    matrix[:3, :3] = matrix_from_quaternion(quaternion / (np.linalg.norm(quaternion) or 1.0))
    matrix[:3, 3] = at.x, at.y, at.z
    return matrix
