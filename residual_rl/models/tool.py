"""The pose of an arm's tool from its joints, and joints that bring the tool to a pose."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.errors import UserError
from residual_rl.core.rotations import cross
from residual_rl.models import joints
from residual_rl.models.joints import TipKinematics
from residual_rl.models.lookup import at_start, set_start
from residual_rl.robot.kinematics import ToolPose

_DOWN = np.array([0.0, 0.0, -1.0])
_TRIES = 64
_ITERATIONS = 150
_ARRIVED = 1e-4


class ToolKinematics(TipKinematics):
    """The tip's kinematics with its orientation."""

    def tool(self, positions: Array) -> ToolPose:
        """Return the tool's pose for (batch, joints) positions, in radians or metres."""
        pose = self._chain((positions - self.start) @ self._coupling)
        linear = self._coupling @ pose.linear
        angular = self._coupling @ pose.angular
        return ToolPose(pose.position, pose.axes, linear, angular)


def point_tool_down(spec: mujoco.MjSpec, at: Array | None = None) -> None:
    """Change the start pose so that the tool points straight down, unless it does already.

    The tool points along the arm's last joint, away from the wrist.

    Args:
        spec: a model with a tip and a start pose.
        at: where the tip must then be. By default it is somewhere in easy reach.
    """
    model = spec.compile()
    kinematics = ToolKinematics(model, model.key_qpos[0])
    own = joints.own_joints(model)
    start = kinematics.tool(kinematics.start[None])
    pointing = _tool_axis(model, start)
    if length(pointing - _DOWN) < 1e-3 and (at is None or length(start.position - at) < 1e-3):
        return
    limits = np.array([joints.travel(model, joint) for joint in own]).T
    places = [at] if at is not None else _easy_places(model, start)
    for place in places:
        pose = _solve(kinematics, limits, kinematics.start_axes.T @ pointing, place)
        if pose is not None:
            qpos = model.key_qpos[0].copy()
            qpos[model.jnt_qposadr] += (pose - kinematics.start) @ joints.coupling(model)
            return set_start(spec, model, qpos)
    where = "anywhere in easy reach" if at is None else f"at {np.round(at, 3).tolist()}"
    raise UserError(
        f"the arm cannot point its tool straight down {where}. Give a place that it can reach, or "
        "a first keyframe in which it does"
    )


def _tool_axis(model: mujoco.MjModel, start: ToolPose) -> Array:
    hinges = np.flatnonzero(length(start.angular[0]) > 0.5)
    if not len(hinges):
        return _DOWN
    data = at_start(model)
    own = np.array(joints.own_joints(model))
    axis = start.angular[0, hinges[-1]]
    wrist = data.xanchor[own[hinges[-3:]]]
    # The nearest joint that is not level with the tip tells which way is outwards.
    ahead = next((d for d in (start.position[0] - wrist[::-1]) @ axis if abs(d) > 1e-3), 1.0)
    return np.sign(ahead) * axis


def _easy_places(model: mujoco.MjModel, start: ToolPose) -> list[Array]:
    """Return points in front of the arm's base, at about half of its reach."""
    hinges = np.flatnonzero(length(start.linear[0]) + length(start.angular[0]))
    points = np.vstack(
        [at_start(model).xanchor[np.array(joints.own_joints(model))[hinges]], start.position]
    )
    reach = length(np.diff(points, axis=0)).sum()
    foot = points[0] * [1, 1, 0]
    ahead = start.position[0] * [1, 1, 0] - foot
    ahead = direction(ahead) if length(ahead) > 0.1 * reach else np.array([1.0, 0.0, 0.0])
    shares = ((0.45, 0.0), (0.35, 0.0), (0.55, -0.1), (0.45, 0.2))
    return [points[0] + reach * (out * ahead - up * _DOWN) for out, up in shares]


def _solve(kinematics: ToolKinematics, limits: Array, axis: Array, place: Array) -> Array | None:
    """Return the pose nearest the start, of those found from many guesses, or None."""
    low, high = limits + 0.05 * np.ptp(limits, axis=0) * [[1], [-1]]
    start = kinematics.tool(kinematics.start[None])
    movable = length(start.linear[0]) + length(start.angular[0]) > 0
    spread = np.linspace(0, 2, _TRIES)[:, None] * movable
    poses = kinematics.start + spread * np.random.default_rng(0).normal(size=spread.shape)
    for _ in range(_ITERATIONS):
        tool = kinematics.tool(poses)
        move = place - tool.position
        pointing = tool.axes @ axis
        step = tool.joint_step(move, cross(pointing, _DOWN), movable)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / 0.3, 1.0)
        poses = np.where(movable, np.clip(poses + step, low, high), poses)
    arrived = length(move) + length(pointing - _DOWN) < _ARRIVED
    distance = np.where(arrived, length(poses - kinematics.start), np.inf)
    return poses[distance.argmin()] if arrived.any() else None
