"""Peg-in-hole insertion for any arm, from parts."""

from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.settings import within
from residual_rl.toolkit.declarations import failure, measure
from residual_rl.toolkit.model_task import ModelTask
from residual_rl.toolkit.parts import Admittance, Misplaced, Part, PegAndHole, Wrench

# A seated peg is this near the bottom, which a robot can tell although the hole's height is unsure.
_SEATED_WITHIN_M = 0.0025
_AT_REST_M_S = 0.005


@dataclass(frozen=True)
class Insertion(ModelTask):
    """Seat a round peg in a hole. The episode ends when the peg has come to rest at the bottom.

    peg_diameter_m, clearance_m, depth_m, chamfer_m, hole_at: as `PegAndHole` takes them.
    force_limit_n: a larger force at the wrist ends the episode as a failure.
    wrench_site: the force sensor's frame, as `Wrench` takes it.
    objective: success, or the measure that judges policies.
    """

    episode_seconds: float = within(0.01, 1000.0, default=8.0)
    peg_diameter_m: float = within(0.001, 0.2, default=0.008)
    clearance_m: float = within(1e-5, 0.01, default=0.0002)
    depth_m: float = within(0.005, 0.12, default=0.02)
    chamfer_m: float = within(0.0, 0.01, default=0.0005)
    hole_at: tuple[float, ...] | None = None
    force_limit_n: float = within(0.1, 10_000.0, default=20.0)
    wrench_site: str | None = None
    objective: str = "success"

    rig_options = (*ModelTask.rig_options, "depth_m", "hole_at", "wrench_site")

    def parts(self) -> list[Part]:
        """Return a peg in an unsure grasp, a hole in an unsure place, and a compliant wrist."""
        sizes = self.peg_diameter_m, self.depth_m + 0.03, self.clearance_m, self.depth_m
        pair = PegAndHole(*sizes, self.chamfer_m, at=self.hole_at)
        return [pair, Misplaced("hole"), Misplaced("peg"), Wrench(self.wrench_site), Admittance()]

    @measure("peak", "N")
    def peak_force(self, truth: Array) -> Array:
        """Return the size of the force at the wrist."""
        return length(self.read(truth, "wrist_force"))

    @failure("the force passed its limit")
    def too_much_force(self, truth: Array) -> Array:
        """Return whether the force is above `force_limit_n`."""
        return self.peak_force(truth) > self.force_limit_n

    def succeeded(self, truth: Array) -> Array:
        """Return whether the peg rests at the bottom, so that the impact there has counted."""
        jacobian = self.read(truth, "tip_jacobian").reshape(len(truth), -1, 3)
        sinking = np.vecdot(self.read(truth, "joint_velocity"), jacobian[..., 2])
        offset = self.read(truth, "peg_from_hole")
        is_inside = length(offset[:, :2]) < self.peg_diameter_m
        is_deep = offset[:, 2] < _SEATED_WITHIN_M - self.depth_m
        return is_inside & is_deep & (np.abs(sinking) < _AT_REST_M_S)

    def terminated(self, truth: Array) -> Array:
        """Return whether the peg is seated."""
        return self.succeeded(truth)

    def reward_of(self, truth: Array) -> Array:
        """Charge for time, for the height still to go, and for force.

        A charge for the distance from the hole would teach a search to stay in the middle.
        """
        offset = self.read(truth, "peg_from_hole")
        height = np.clip(1.0 + offset[:, 2] / self.depth_m, 0.0, 2.0)
        force = self.peak_force(truth) / self.force_limit_n
        return -(0.25 + 0.75 * height + 10.0 * force**4 + 100.0 * (force > 1.0))
