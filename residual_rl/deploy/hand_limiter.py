"""Keeps the hand that joint targets describe inside the workspace."""

from collections.abc import Callable

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.deploy.wiring import Wiring
from residual_rl.deploy.workspace import Workspace
from residual_rl.robot.kinematics import arm_kinematics
from residual_rl.storage.manifest import Experience

_TOLERANCE_M = 0.001
_NUDGE = 1e-5


class HandLimiter:
    """Positions follow `wiring.joints`. Outputs are the wiring's."""

    def __init__(self, wiring: Wiring, workspace: Workspace, experience: Experience) -> None:
        self._wiring = wiring
        self._workspace = workspace
        self._hands_at = _forward_kinematics(wiring, workspace.hands, experience)

    def leaves(self, outputs: Array, positions: Array, own_only: bool = False) -> bool:
        """Return whether these outputs take a hand outside, or further outside."""
        depth = np.abs(self._way_back(outputs, positions, own_only)).max(initial=0.0)
        if depth <= _TOLERANCE_M:
            return False
        before = self._wiring.limiter.last
        return bool(depth > np.abs(self._way_back(before, positions, own_only)).max())

    def along_the_edge(self, outputs: Array, positions: Array) -> Array:
        """Return the outputs with the least change that puts the hands on the workspace's edge."""
        assert self._hands_at is not None
        joints = self._wiring.position_joints
        targets = self._targets(outputs, positions)
        nudged = targets + _NUDGE * np.eye(len(targets))[joints]
        hands = self._hands_at(np.vstack([targets, nudged])).reshape(1 + len(joints), -1)
        jacobian = (hands[1:] - hands[0]).T / _NUDGE
        way_back = self._way_back(outputs, positions, own_only=False).ravel()
        moved = outputs.copy()
        moved[self._wiring.position_outputs] += np.linalg.lstsq(jacobian, way_back, rcond=1e-3)[0]
        return moved

    def _targets(self, outputs: Array, positions: Array) -> Array:
        targets = positions.copy()
        targets[self._wiring.position_joints] = outputs[self._wiring.position_outputs]
        return targets

    def _way_back(self, outputs: Array, positions: Array, own_only: bool) -> Array:
        if self._hands_at is None:
            return np.zeros(0)
        hands = self._hands_at(self._targets(outputs, positions)[None])[0]
        pairs = zip(self._workspace.hands, hands, strict=True)
        return np.array([self._workspace.nearest(n, hand, own_only) - hand for n, hand in pairs])


def _forward_kinematics(
    wiring: Wiring, hands: list[str], experience: Experience
) -> Callable[[Array], Array] | None:
    """Return a function from (batch, joints) to (batch, hands, 3), if the task has one."""
    task = wiring.task
    layout = wiring.spec.observation
    arm = wiring.rig.arm
    if not hands or not len(wiring.position_outputs):
        return None
    if arm is not None:
        kinematics = arm_kinematics(wiring.rig)
        return lambda positions: kinematics.tool(positions[:, : kinematics.size]).position[:, None]
    entries = [f"joint_position.{joint.name}" for joint in wiring.joints]
    if not (set(hands) <= set(task.computed) and set(entries) <= set(layout.entries)):
        return None
    joints = layout.indices(entries)
    points = layout.indices(hands)

    def tips(positions: Array) -> Array:
        observation = np.tile(experience.highest, (len(positions), 1))
        observation[:, joints] = positions
        with np.errstate(all="ignore"):  # the other entries need not fit together
            task.complete(observation)
        return observation[:, points].reshape(len(positions), -1, 3)

    return tips
