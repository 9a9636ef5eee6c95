"""Where a quadruped's feet are from its joints, and joints that bring them somewhere."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, clip, length
from residual_rl.core.errors import UserError
from residual_rl.models import joints
from residual_rl.models.locomotion import Limb, find_locomotion, foot_point
from residual_rl.models.lookup import at_start
from residual_rl.robot.kinematics import SerialChain

FEET = ("front_left", "front_right", "rear_left", "rear_right")
_STANDING_SHARE = 0.72  # of a leg's length
_DAMPING = 1e-5 * np.eye(3)
_LONGEST_STEP_RAD = 0.6


class LegKinematics:
    """Four legs of three hinges each. Points are in the frame of the site `base`.

    Attributes:
        joint_ids: the twelve joints, a leg at a time in the order of `FEET`.
        start, limits: their positions in the first keyframe, and their (2, 12) ranges.
    """

    def __init__(self, model: mujoco.MjModel, base: str) -> None:
        moving = find_locomotion(model)
        data = at_start(model)
        if moving.kind != "quadruped":
            found = ", ".join(str(len(leg.joints)) for leg in moving.legs) or "no"
            raise UserError(
                f"a quadruped needs four legs of three joints, and this model has legs of {found} "
                "joints. Start from template=floating instead"
            )
        origin = data.site(base).xpos
        axes = data.site(base).xmat.reshape(3, 3)

        def points(leg: Limb) -> Array:
            foot = data.xpos[leg.end] + data.xmat[leg.end].reshape(3, 3) @ foot_point(model, leg)
            return (np.vstack([data.xanchor[list(leg.joints)], foot]) - origin) @ axes

        middle = np.mean([points(leg)[1] for leg in moving.legs], axis=0)
        legs = sorted(moving.legs, key=lambda leg: tuple(points(leg)[1, :2] < middle[:2]))
        self.joint_ids = [joint for leg in legs for joint in leg.joints]
        self._points = np.array([points(leg) for leg in legs])
        self._axes = data.xaxis[self.joint_ids].reshape(4, 3, 3) @ axes
        self._chains = [SerialChain(*pair) for pair in zip(self._axes, self._points, strict=True)]
        self.start = data.qpos[model.jnt_qposadr[self.joint_ids]]
        self.limits = np.array([joints.travel(model, joint) for joint in self.joint_ids]).T

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        """Return the feet, (batch, 4, 3), and their Jacobians, (batch, 4, joint, 3).

        `positions` are those of `joint_ids`, shape (batch, 12).
        """
        moved = (positions - self.start).reshape(-1, 4, 3)
        poses = [chain(moved[:, leg]) for leg, chain in enumerate(self._chains)]
        return np.stack([p.position for p in poses], 1), np.stack([p.linear for p in poses], 1)

    def towards(self, positions: Array, wanted: Array) -> Array:
        """Return (batch, 12) positions one Newton step nearer to feet at `wanted`."""
        feet, jacobian = self(positions)
        step = np.linalg.solve(
            jacobian @ jacobian.mT + _DAMPING, jacobian @ (wanted - feet)[..., None]
        )
        step = clip(step.reshape(-1, 12), -_LONGEST_STEP_RAD, _LONGEST_STEP_RAD)
        return clip(positions + step, *self.limits)

    def crouch(self) -> Array:
        """Return the twelve positions with each foot under its hip, and the knees backwards."""
        zero = np.clip(0.0, *self.limits)
        thighs = self._points[:, 1].copy()
        thighs[:, 1] = self(zero[None])[0][0, :, 1]
        links = np.diff(self._points[:, 1:], axis=1)
        across = self._axes[:, 1:] * np.vecdot(links, self._axes[:, 1:])[..., None]
        wanted = thighs - [0, 0, _STANDING_SHARE * length(links - across).sum(axis=1).min()]
        low, high = np.clip(self.limits, -np.pi, np.pi)
        poses = np.random.default_rng(0).uniform(low, high, (128, 12))
        poses[:, ::3] = zero[::3]
        for _ in range(40):
            poses = self.towards(poses, wanted)
        feet, jacobian = self(poses)
        # The knee's axis crossed with the foot's motion points from the foot back to the knee.
        knee_ahead = np.cross(self._axes[:, 2], jacobian[:, :, 2])[..., 0] > 0
        poses = poses.reshape(-1, 4, 3)
        cost = 1e4 * length(feet - wanted) + 10 * np.abs(poses[..., 0] - zero[::3])
        cost += 3 * knee_ahead + 0.1 * length(poses)
        return poses[cost.argmin(axis=0), np.arange(4)].ravel()

    def mirror_signs(self) -> Array | None:
        """Return each joint's sign in the opposite leg, (12,), or None if the sides differ."""
        across = [1, 0, 3, 2]
        flip = np.array([1.0, -1.0, 1.0])
        signs = np.sign(np.vecdot(-flip * self._axes, self._axes[across])).ravel()
        poses = self.start + np.random.default_rng(0).uniform(-0.3, 0.3, (8, 12))
        images = signs * poses.reshape(-1, 4, 3)[:, across].reshape(-1, 12)
        is_symmetric = np.allclose(self(images)[0], flip * self(poses)[0][:, across], atol=1e-3)
        return signs if is_symmetric else None
