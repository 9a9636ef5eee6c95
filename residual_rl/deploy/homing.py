"""The way to an episode's start: let go, go round whatever is in the way, and wait there."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.deploy.hazards import MotionFault
from residual_rl.deploy.motors import Motors
from residual_rl.deploy.timing import Clock
from residual_rl.deploy.tracking import TrackingGuard
from residual_rl.deploy.wiring import Wiring

if TYPE_CHECKING:
    from residual_rl.deploy.collision.guard import CollisionGuard

# How near its start a joint must come, in radians or metres, or as a share of a smaller range.
_AT_START = 0.1
_SETTLING_S = 3.0
# The joints catch up at each corner, or they would cut it. This is near enough, or long enough.
_AT_CORNER = 0.01
_CORNER_S = 1.0
# Shares of a finger's range: it holds something at this lead, and opens by this much to let go.
_SQUEEZING = 0.1
_OPENING = 0.3


class Homing:
    """Corners and steps are the wiring's outputs."""

    def __init__(
        self, wiring: Wiring, motors: Motors, tracking: TrackingGuard, clock: Clock
    ) -> None:
        self._wiring = wiring
        self._motors = motors
        self._tracking = tracking
        self._clock = clock
        self._grips = np.array([wiring.joints[n].grips for n in wiring.position_joints], dtype=bool)

    def corners(
        self, collisions: "CollisionGuard | None", positions: Array, leaves: Callable[[Array], bool]
    ) -> list[Array]:
        """Return the corners that come before the start, or raise a `UserError` if there is no way.

        `leaves` says whether outputs take the hand out of the user's workspace.
        """
        wiring = self._wiring
        last = self._wiring.limiter.last
        if collisions is None:
            return []
        fingers = collisions.fingers
        outputs = wiring.position_outputs
        released = wiring.start.copy()
        released[outputs] = last[outputs]
        released[fingers] = self._let_go(fingers)
        arrived = wiring.start.copy()
        arrived[fingers] = released[fingers]
        corners = [released, *collisions.way(released, arrived, positions, leaves)]
        return [corner for corner in corners if not np.allclose(corner, wiring.start)]

    def steps(self, corners: list[Array]) -> Iterator[Array]:
        """Yield each step's outputs. The caller sends them and reads the robot in between."""
        for corner in corners:
            if not np.allclose(self._wiring.limiter.last, corner, atol=1e-3):
                yield from self._steps_to(corner, _AT_CORNER, _CORNER_S, ~self._grips)
        start = self._wiring.start
        everything = np.ones_like(self._grips)
        yield from self._steps_to(start, _AT_START, _SETTLING_S, everything)
        for index in np.flatnonzero(self._behind(start, _AT_START)):
            name = self._wiring.limiter.names[self._wiring.position_outputs[index]]
            raise MotionFault(f"{name} does not reach its start; check that it is free to move")

    def _steps_to(
        self, corner: Array, tolerance: float, patience_s: float, awaited: Array
    ) -> Iterator[Array]:
        limiter = self._wiring.limiter
        arrived_at = math.inf
        while self._clock.now() <= arrived_at + patience_s:
            if np.allclose(limiter.last, corner, atol=1e-3):
                if not (self._behind(corner, tolerance) & awaited).any():
                    return
                arrived_at = min(arrived_at, self._clock.now())
            yield self._step(corner)

    def _step(self, corner: Array) -> Array:
        """All joints keep pace with the slowest, since only the straight line was checked."""
        wiring = self._wiring
        outputs = self._wiring.position_outputs
        last = wiring.limiter.last[outputs]
        wanted = corner.copy()
        left = corner[outputs] - last
        moving = np.abs(left) > 1e-9
        most = (wiring.homing_share * wiring.limiter.step)[outputs]
        change = left / np.max(np.abs(left) / most, initial=1.0)
        wanted[outputs] = last + change
        allowed = self._motors.limited(wanted, [], wiring.homing_share)[outputs] - last
        wanted[outputs] = last + change * max(
            np.min(allowed[moving] / change[moving], initial=1), 0
        )
        return self._motors.limited(wanted, [], wiring.homing_share)

    def _behind(self, corner: Array, tolerance: float) -> Array:
        limiter = self._wiring.limiter
        outputs = self._wiring.position_outputs
        allowed = tolerance * np.minimum(limiter.high - limiter.low, 1.0)[outputs]
        distance = np.abs(self._motors.positions - corner[outputs])
        return distance > allowed + self._tracking.deflection

    def _let_go(self, fingers: Array) -> Array:
        """Return the fingers' start, or a wider opening if they would squeeze something there."""
        wiring = self._wiring
        limiter = self._wiring.limiter
        measured = limiter.last.copy()
        measured[wiring.position_outputs] = self._motors.positions
        here = measured[fingers]
        start = wiring.start[fingers]
        low = limiter.low[fingers]
        high = limiter.high[fingers]
        closing = np.sign(start - here)
        squeezing = closing * (limiter.last[fingers] - here) > _SQUEEZING * (high - low)
        opened = clip(here - closing * _OPENING * (high - low), low, high)
        return np.where(squeezing, opened, start)
