"""Puts a camera estimator's answers into the sensors' readings."""

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.vision import Estimator, Vision
from residual_rl.task.task import Task


class EstimatedEntries:
    """The entries of `vision.estimates`, and the measured entries that carry them.

    The task works a computed entry out afresh from the measured ones, which would undo an estimate
    of it. So an estimate of an object's offset from the hand moves the object's position.

    Raises:
        UserError: if a computed entry does not follow from one measured entry and `vision.known`.
    """

    def __init__(self, task: Task, vision: Vision) -> None:
        self._task = task
        layout = task.spec.observation
        self._wanted = layout.indices(vision.estimates)
        self._known = layout.indices(vision.known)
        computed = layout.indices([name for name in task.computed if name in layout])
        self._is_computed = np.isin(self._wanted, computed)
        held = np.concatenate([computed, self._wanted, self._known])
        free = np.setdiff1d(np.arange(layout.size), held)
        found = [self._carrier(entry, free) for entry in self._wanted[self._is_computed]]
        self._carriers = np.array([carrier for carrier, _ in found], dtype=int)
        self._slopes = np.array([slope for _, slope in found])

    def estimate(self, estimator: Estimator, images: Array, reading: Array) -> None:
        """Write what the estimator makes of the images and of the readings' known entries."""
        self.write(reading, estimator(images, reading[:, self._known]))

    def write(self, reading: Array, estimates: Array) -> None:
        """Change (batch, entries) readings in place, so that they agree with the estimates."""
        computed = self._is_computed
        reading[:, self._wanted[~computed]] = estimates[:, ~computed]
        self._task.complete(reading)
        if computed.any():
            errors = estimates[:, computed] - reading[:, self._wanted[computed]]
            reading[:, self._carriers] += errors / self._slopes
            self._task.complete(reading)

    def _carrier(self, entry: int, free: Array) -> tuple[int, float]:
        """Return the one free entry that moves a computed one, and by how much for each unit."""
        layout = self._task.spec.observation
        moves = np.vstack([np.zeros(layout.size), np.eye(layout.size)[free]])
        starts = np.random.default_rng(0).normal(size=(2, 1, layout.size))
        readings = (starts + moves).reshape(-1, layout.size)
        self._task.complete(readings)
        values = readings[:, entry].reshape(2, -1)
        slopes = values[:, 1:] - values[:, :1]
        moving = np.flatnonzero((slopes != 0).any(axis=0))
        if len(moving) != 1 or not np.allclose(*slopes):
            sources = ", ".join(layout.entries[index] for index in free[moving]) or "other entries"
            raise UserError(
                f"env.vision.estimates names {layout.entries[entry]}, which is computed from "
                f"{sources}. Name the measured entries that the cameras should read, or list "
                "those that they should leave alone in env.vision.known"
            )
        return int(free[moving[0]]), float(slopes[0, moving[0]])
