"""A task's cameras, as they are declared."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from residual_rl.core.arrays import Array
from residual_rl.core.settings import within

IMAGE = "image"
SIDE = 64  # pixels

# From images and the `known` entries, to the `estimates`.
Estimator: TypeAlias = Callable[[Array, Array], Array]


@dataclass(frozen=True, kw_only=True)
class Vision:
    """cameras: names of the task's views. Their images are stacked as channels.

    estimates: the observation entries that a network learns to read from the images.
    known: entries that an estimator is told besides.
    estimator: a file from `residual_rl.see`, whose answers take the place of `estimates`.
    texture_set: which set of patterns. Scoring uses the next, which training has not seen.
    perturbation_m, perturbation_rad: how far a camera may be from where it should be.
    mirrored: whether the task's mirror flips each image from left to right.
    """

    cameras: tuple[str, ...] = ()
    estimates: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    estimator: str | None = None
    texture_set: int = within(0, default=0)
    perturbation_m: float = within(0.0, 1.0, default=0.005)
    perturbation_rad: float = within(0.0, 1.0, default=0.01)
    mirrored: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """An image's height and width in pixels, and its channels: three for each camera."""
        return SIDE, SIDE, 3 * len(self.cameras)
