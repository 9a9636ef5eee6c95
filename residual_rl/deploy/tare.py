"""Takes a force-torque sensor's offset off its readings."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.progress import warn
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault

_AVERAGED_S = 0.2
_LONGEST_WAIT_S = 3.0
_STILL_RAD = 0.005  # between the two halves of that time


class Tare:
    """The zero of each force or moment vector, which `vectors` gives as its inputs by its label.

    A simulated sensor reads zero at the start pose. A real one reads its own offset and the tool's
    weight there, and drifts.
    """

    def __init__(self, vectors: Mapping[str, Sequence[str]], guards: GuardSettings) -> None:
        self._vectors = vectors
        self._names = [name for names in vectors.values() for name in names]
        # A gentle limit must not make an ordinary offset pass for a collision.
        self._largest = max(guards.force_n, GuardSettings().force_n)
        self._zeros: dict[str, float] = {}

    def applied(self, values: Mapping[str, float]) -> Mapping[str, float]:
        """Return a reading less the zeros. The first one, of a robot at rest, sets them."""
        if not self._names:
            return values
        if not self._zeros:
            self._take({name: values[name] for name in self._names})
        return {**values, **{name: values[name] - zero for name, zero in self._zeros.items()}}

    def renew(self, read: Callable[[], tuple[Mapping[str, float], Array]], period_s: float) -> None:
        """Wait until the joints are still, and take the mean reading for zero.

        `read` waits for `period_s`, and returns the values as `applied` gave them, and the joints.
        """
        if not self._names:
            return
        half = math.ceil(_AVERAGED_S / period_s / 2)
        for _ in range(round(_LONGEST_WAIT_S / _AVERAGED_S)):
            readings = [read() for _ in range(2 * half)]
            positions = np.array([joints for _, joints in readings])
            change = positions[half:].mean(axis=0) - positions[:half].mean(axis=0)
            if (np.abs(change) < _STILL_RAD).all():
                break
        else:
            warn("The robot did not come to rest at its start, so its force was zeroed in motion.")
        self._take(
            {
                name: zero + float(np.mean([values[name] for values, _ in readings]))
                for name, zero in self._zeros.items()
            }
        )

    def _take(self, zeros: dict[str, float]) -> None:
        for label, names in self._vectors.items():
            size = math.hypot(*(zeros[name] for name in names))
            if size > self._largest:
                raise MotionFault(
                    f"{label} reads {size:.3g} at rest, and an offset of at most {self._largest:g} "
                    "is taken off. See what the robot is pushing on, zero its sensor, or raise "
                    "guards.force_n"
                )
        self._zeros = zeros
