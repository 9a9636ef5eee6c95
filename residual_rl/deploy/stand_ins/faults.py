"""What a stand-in does wrong on purpose, to rehearse the guards, and how its robot is set up."""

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
    freeze: bool
    lose_objects: bool
    block: tuple[str, ...]
    shut_down: bool
    force_n: float = within(0.0)


@dataclass(frozen=True, kw_only=True)
class Quirks:
    """Ways in which sound robots differ. conf/stand_in.yaml has the values and meanings."""

    servo_lag_s: float = within(0.0, 1.0)
    inactive: tuple[str, ...]
    camera_frame: bool
    open_loop: bool
    fingers_apart: bool
    clock_rate: float | None = within(0.01, 100.0)
    turns: int = within(-100, 100)
    operating_mode: int = within(0, 16)
    homing_offset: int = within(-1024, 1024)
    servo_mode: int = within(0, 3)
    counts_turns: bool


class Faults:
    """Spoils a plant's snapshots on their way to the protocol."""

    def __init__(self, settings: FaultSettings) -> None:
        self.settings = settings
        self._random = np.random.default_rng(0)
        self._on_their_way: list[tuple[float, float, Snapshot]] = []
        self._frozen: Snapshot | None = None

    def __call__(self, snapshot: Snapshot, begun: bool) -> list[Snapshot]:
        """Return what arrives now. Until the faults have `begun`, that is the snapshot itself."""
        settings = self.settings
        now = snapshot.seconds
        delay_s = 0.0
        if begun:
            drop, reorder, nan = self._random.random(3) < [
                settings.drop,
                settings.reorder,
                settings.nan,
            ]
            delay_s = np.inf if drop else settings.late_s + reorder * _OVERTAKEN_S
            snapshot.position[0] += np.nan if nan else 0.0
            if settings.freeze:
                self._frozen = frozen = self._frozen or snapshot
                snapshot = snapshot._replace(position=frozen.position, velocity=frozen.velocity)
            if settings.lose_objects:
                nowhere = np.array([0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0])
                snapshot = snapshot._replace(poses=dict.fromkeys(snapshot.poses, nowhere))
        if delay_s < np.inf:
            heapq.heappush(self._on_their_way, (now + delay_s, now, snapshot))
        arrived = []
        while self._on_their_way and self._on_their_way[0][0] <= now:
            arrived.append(heapq.heappop(self._on_their_way)[2])
        return arrived
