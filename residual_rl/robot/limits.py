"""The limits on joint targets. Training, scoring and a robot's guards all use these classes.

Arrays are (..., entries), so a batch of simulations and one robot take the same code.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.settings import within
from residual_rl.robot.rig import Joint, Rig

# A tolerance in radians becomes one in metres, for a sliding joint, on a lever of this length.
METRES_PER_RAD = 0.25
# The longest that a healthy robot takes to answer a command, unless `guards.latency_s` says so.
LATENCY_S = 0.2
# What is derived from a controller stays within these.
LEAST_SPEED_SHARE = 0.3
LEAST_LEAD_RAD = 0.1
MOST_LEAD_RAD = 0.45
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class RunLimits:
    """`env.guards`: the limits under which a policy is trained and judged, and so is run.

    `train` derives a limit that is None from the base. Until then, the widest one applies.

    Attributes:
        speed_share: of each joint's stated speed limit. A gripper has all of its own.
        tracking_rad: how far a target may lead its joint, beyond the joint's recent travel.
        simulated: whether the simulation has these limits, and reads its objects as a robot does.
    """

    speed_share: float | None = within(0.01, 1.0, default=None)
    tracking_rad: float | None = within(0.005, 10.0, default=None)
    simulated: bool = True

    def lead_rad(self, rig: Rig) -> float:
        """Return `tracking_rad`, or the widest. Legs have none, since they lag in every stride."""
        return self.tracking_rad or (math.inf if rig.floating else MOST_LEAD_RAD)


class Limiter:
    """Keeps a command within its range, and within a step of the last one.

    Entries marked `together` slow down by a common factor, so that an arm keeps its direction.
    """

    def __init__(
        self, names: list[str], low: Array, high: Array, step: Array, together: Array | None = None
    ) -> None:
        self.names = names
        self.low = low
        self.high = high
        self.step = step
        self.together = np.zeros(len(names), dtype=bool) if together is None else together
        self.last = np.clip(np.zeros(len(names)), low, high)

    def start_from(self, command: Array) -> None:
        """Take `command`, within the range, as the last one."""
        self.last = np.clip(command, self.low, self.high)

    def __call__(self, wanted: Array, fired: list[str], share: Array | float = 1.0) -> Array:
        """Return `next`, and take it as the last command."""
        self.last = self.next(wanted, fired, share)
        return self.last

    def next(self, wanted: Array, fired: list[str] | None, share: Array | float = 1.0) -> Array:
        """Return what may be sent. For one robot, add the limits that bit to `fired`."""
        allowed = clip(wanted, self.low, self.high)
        change = allowed - self.last
        excess = np.abs(change) / (share * self.step)
        if fired is not None:
            for kind, mask in (("range", allowed != wanted), ("rate", excess > 1.0 + _ROUNDING)):
                fired += [f"{kind}: {self.names[index]}" for index in mask.nonzero()[0].tolist()]
        slowing = _shared(np.maximum(excess, 1.0), self.together)
        slowed = clip(self.last + change / slowing, self.low, self.high)
        return np.where(slowing > 1.0, slowed, allowed)


class LeadLimit:
    """Keeps each target near its joint, so that a blocked joint is never pulled hard.

    The tolerance grows by the joint's own travel during the latency, which a healthy joint is
    behind by. So a blocked joint never gets more than the tolerance.

    Args:
        together: (joints,), those that give way by a common factor.
        latency_s, period_s: how far back the travel counts, and the time between two targets.
        positions: (..., joints), where the joints rest.

    Attributes:
        tolerance: (joints,), in radians or metres. It is infinite for a joint that is left alone.
        recent: (steps, ..., joints), the positions at the last sendings, oldest first.
    """

    def __init__(
        self, together: Array, latency_s: float, period_s: float, positions: Array
    ) -> None:
        self._together = together
        self.tolerance = np.full(len(together), np.inf)
        steps = max(math.floor(latency_s / period_s + _ROUNDING), 1)
        self.recent = np.repeat(positions[None], steps, axis=0)

    def excess_lead(self, targets: Array, positions: Array) -> Array:
        """Return how far each target leads its joint, beyond that joint's recent travel."""
        lead = targets - positions
        return np.abs(lead) - self._travel(lead, positions)

    def next(self, wanted: Array, positions: Array) -> tuple[Array, Array]:
        """Return the nearest targets within the limit, and a mask of those that passed it."""
        lead = wanted - positions
        excess = np.abs(lead) / (self.tolerance + self._travel(lead, positions))
        shrinking = _shared(np.maximum(excess, 1.0), self._together)
        return np.where(shrinking > 1.0, positions + lead / shrinking, wanted), excess > 1.0

    def note(self, positions: Array) -> None:
        """Remember where the joints were when targets were sent."""
        self.recent[:-1] = self.recent[1:]
        self.recent[-1] = positions

    def _travel(self, lead: Array, positions: Array) -> Array:
        return np.maximum((positions - self.recent[0]) * np.sign(lead), 0.0)


def slow_together(joints: Sequence[Joint], rig: Rig) -> Array:
    """Return which joints are an arm's. A finger or a leg is limited by itself."""
    return np.array([not (joint.grips or rig.floating) for joint in joints], dtype=bool)


def longest_steps(joints: Sequence[Joint], speed_share: float, period_s: float) -> Array:
    """Return how far each joint's target may move in a control period."""
    shares = np.array([1.0 if joint.grips else speed_share for joint in joints])
    return shares * period_s * np.array([joint.max_speed for joint in joints])


def target_ranges(joints: Sequence[Joint]) -> Array:
    """Return the lowest and the highest targets, shape (2, joints)."""
    ends = [(-np.inf, np.inf) if joint.endless else (joint.low, joint.high) for joint in joints]
    return np.array(ends, dtype=float).reshape(-1, 2).T


def tolerance_scales(joints: Sequence[Joint]) -> Array:
    """Return what a radian of tolerance is to each joint, in that joint's own unit."""
    return np.array([1.0 if joint.unit == "rad" else METRES_PER_RAD for joint in joints])


def _shared(factors: Array, together: Array) -> Array:
    """Give the entries marked `together` the largest of their factors, which are at least 1."""
    return np.where(
        together, (factors * together).max(axis=-1, keepdims=True, initial=1.0), factors
    )
