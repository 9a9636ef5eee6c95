"""How long a task's episodes take on this machine."""

import time
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.playing import Wave
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.experiment import SCORED_TOGETHER
from residual_rl.config.run_config import RunConfig
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.placement import Placement

_SIZES = (8, 32, SCORED_TOGETHER)
_SHORTEST_S = 1e-4  # a coarse clock may show no time at all
_MEASURING, _WAITING_FOR_WORKERS = 0.02, 0.05  # shares of the run's time


@dataclass(frozen=True)
class Pace:
    """The seconds that waves of some sizes took. A batch of arrays is quicker per episode if large.

    Attributes:
        sizes, wave_seconds: in rising order of size.
        has_errors: whether any reading was late or wrong, so that a predictor may be fitted.
    """

    sizes: tuple[int, ...]
    wave_seconds: tuple[float, ...]
    has_errors: bool = False

    def seconds(self, episodes: int, wave: int = SCORED_TOGETHER) -> float:
        """Return the time for this many episodes, in waves of at most `wave`."""
        wave = min(wave, episodes, self.sizes[-1])
        return episodes / wave * float(np.interp(wave, self.sizes, self.wave_seconds))


class Pilot:
    """Times the base on waves of rising size, for as long as that is cheap. No stage plays them.

    Args:
        config: the run.
        placement: where its episodes are played.
        limit_s: the time that the whole run has.
    """

    def __init__(self, config: RunConfig, placement: Placement, limit_s: float) -> None:
        self._limit_s = limit_s
        experiment = config.experiment
        base = experiment.base_controller_spec()
        measured: dict[int, float] = {}
        for size, following in zip(_SIZES, (*_SIZES[1:], np.inf), strict=True):
            began = time.monotonic()
            self._player: SharedPlayer = placement.player(config, experiment, size)
            count = self._player.count
            seeds = episode_seeds("pace", config.settings.seed, np.arange(count))
            self._wave = Wave(base, None, seeds, traced=not measured)
            # An environment may be built at its first reset, which no later episode pays for.
            self._player.env.reset(np.ones(count, dtype=bool), seeds)
            (played,) = self._player.play([self._wave])
            if not measured:
                has_errors = bool((played.series["observation"] != played.series["truth"]).any())
            measured[count] = max(self._player.seconds, _SHORTEST_S)
            following_s = (time.monotonic() - began) * following / size
            if count < size or following_s > _MEASURING * limit_s:
                break
        has_errors |= config.longest_delay() > 0 or experiment.task.servo_lag_s > 0
        self.pace = Pace(tuple(measured), tuple(measured.values()), has_errors)

    def call_workers(self) -> None:
        """Start any workers that can divide a wave, and let `pace` count on them."""
        player = self._player
        pace = self.pace
        if not player.call_workers(self._wave, _WAITING_FOR_WORKERS * self._limit_s):
            return
        for _ in range(2):  # the first builds their environments
            before = player.seconds
            list(player.play([self._wave]))
        share = min(max(player.seconds - before, _SHORTEST_S) / pace.wave_seconds[-1], 1.0)
        self.pace = Pace(pace.sizes, tuple(share * s for s in pace.wave_seconds), pace.has_errors)
