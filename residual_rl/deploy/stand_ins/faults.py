"""Spoils a stand-in's sensor messages on purpose, to rehearse the guards."""

import heapq
from dataclasses import dataclass

import numpy as np

from residual_rl.core.settings import within
from residual_rl.deploy.stand_ins.plant import Snapshot

_OVERTAKEN_S = 0.03


@dataclass(frozen=True, kw_only=True)
class FaultSettings:
    """conf/stand_in.yaml has the values and meanings."""

    after_s: float = within(0.0)
    drop: float = within(0.0, 1.0)
    late_s: float = within(0.0, 60.0)
    reorder: float = within(0.0, 1.0)
    nan: float = within(0.0, 1.0)


class Faults:
    def __init__(self, settings: FaultSettings) -> None:
        self._settings, self._random = settings, np.random.default_rng(0)
        self._on_their_way: list[tuple[float, float, Snapshot]] = []

    def __call__(self, snapshot: Snapshot, driven_s: float) -> list[Snapshot]:
        """Return what arrives now. `driven_s` is the time since the first command, or negative."""
        settings, now, delay_s = self._settings, snapshot.seconds, 0.0
        if driven_s >= settings.after_s:
            drop, reorder, nan = self._random.random(3) < [
                settings.drop,
                settings.reorder,
                settings.nan,
            ]
            delay_s = np.inf if drop else settings.late_s + reorder * _OVERTAKEN_S
            snapshot.position[0] += np.nan if nan else 0.0
        if delay_s < np.inf:
            heapq.heappush(self._on_their_way, (now + delay_s, now, snapshot))
        arrived = []
        while self._on_their_way and self._on_their_way[0][0] <= now:
            arrived.append(heapq.heappop(self._on_their_way)[2])
        return arrived
