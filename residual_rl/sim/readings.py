"""Reads a batch of simulations as a driver reads a robot: joints, sensors and tracked poses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.robot.joint_view import JointView, Motion, Readings
from residual_rl.robot.rig import Rig


class SimulatedReadings(JointView):
    """A robot's view of the simulations. What the rig lacks comes from the engine itself."""

    def __init__(self, rig: Rig, engine: Any, period_s: float) -> None:
        super().__init__(rig, engine.count)
        self._engine = engine
        self._period_s = period_s
        self._names = [joint.simulated for joint in rig.joints]
        self.poses = self.earlier_poses.copy()
        self.poses[..., 3] = 1.0

    def read(self, ids: Array, tracking_errors: Mapping[str, Array], first: bool) -> None:
        """Take the next readings of the simulations `ids`.

        Args:
            ids: those that have taken a step, or begun an episode.
            tracking_errors: for some objects, the (len(ids), 3) error of this one position.
            first: whether their episodes begin, so that everything is at rest.
        """
        earlier = self.poses.copy()
        for index, name in enumerate(self.rig.objects):
            self.poses[ids, index] = self._true_pose(name)[ids]
            self.poses[ids, index, :3] += tracking_errors.get(name, 0.0)
        positions = self._engine.joint_position(self._names)
        velocities = self._engine.joint_velocity(self._names)
        readings = Readings(positions, velocities, self.poses, {})
        self.update(readings, self.poses if first else earlier, self._period_s)

    def motion(self, site: str) -> Motion:
        """Return a site's pose and velocity, as a robot would know them if it can."""
        is_known = site in self.rig.objects or (site == "grip" and self.rig.arm is not None)
        return super().motion(site) if is_known else self._engine.motion(site)

    def joint_position(self, joints: Sequence[str]) -> Array:
        """Return (batch, joints) positions, or a tracked object's (batch, 7) pose."""
        if joints[0] in self.rig.objects:
            return super().joint_position(joints)
        return self._engine.joint_position(joints)

    def joint_velocity(self, joints: Sequence[str]) -> Array:
        """Return (batch, joints) speeds, which a robot's drives measure."""
        return self._engine.joint_velocity(joints)

    def sensors(self, names: Sequence[str], quantity: str = "") -> Array:
        """Return the readings of the model's sensors."""
        return self._engine.sensors(names, quantity)

    def activations(self) -> Array:
        """Return the state of the model's actuators."""
        return self._engine.activations()

    def geom_size(self, geom: str) -> Array:
        """Return a geom's size in each simulation."""
        return self._engine.geom_size(geom)

    def _true_pose(self, name: str) -> Array:
        if self._engine.has_joint(name):
            return self._engine.joint_position([name])
        return np.hstack(self._engine.motion(name)[:2])
