"""What a comparison of one run and a study of many share: settings, rivals and episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.tuning.retuning import Retuned, chosen_search, retune
from residual_rl.analysis.verdict import RIVALS
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.experiment import Experiment
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import within

if TYPE_CHECKING:
    from residual_rl.config.run import Run

_EXTRAS_FOR_AN_OWN_TASK_S = 120.0


@dataclass(frozen=True, kw_only=True)
class FrameSettings:
    """The settings under `video` in conf/replay.yaml, which has the meanings."""

    seconds: float = within(0.0, 1000.0)
    width: int = within(200, 1920)
    height: int = within(64, 1080)


@dataclass(frozen=True, kw_only=True)
class VideoSettings(FrameSettings):
    """The settings under `video` in conf/compare.yaml."""

    episodes: int = within(0, 100)
    lost: int = within(0, 100)
    seconds: float = within(0.01, 1000.0)
    gif: bool


@dataclass(frozen=True, kw_only=True)
class CompareSettings:
    """conf/compare.yaml has the values and meanings."""

    run: str | None
    runs: str | None
    checkpoint: str | int
    base_params: str | None
    search: dict[str, Any]
    episodes: int | None = within(1, MAX_EPISODES)
    sweep_episodes: int | None = within(0, 100_000)
    margin_episodes: int | None = within(0, 100_000)
    ceilings: bool
    minutes: float | None = within(0.0, 1e6)
    seed: int = within(0)
    engine: str | None
    threads: int = within(0, 4096)
    require: Literal["better"] | None
    camera: str | None
    video: VideoSettings
    out: str | None
    overwrite: bool

    def test_seeds(self, experiment: Experiment) -> Array:
        """Return the seeds of the held-out episodes, shape (episodes,)."""
        count = self.episodes or experiment.settings.default_episodes.scoring
        return episode_seeds("test", self.seed, np.arange(count))

    def extras_seconds(self, experiment: Experiment) -> float:
        """Return the time that all which follows the verdict may take. It may be infinite."""
        if self.minutes is not None:
            return 60 * self.minutes
        return _EXTRAS_FOR_AN_OWN_TASK_S if experiment.is_users_own else math.inf

    def engines(self, training_engine: str) -> list[str]:
        """Return the engine that judges, and then that of training if it is another."""
        return list(dict.fromkeys((self.engine or training_engine, training_engine)))

    def retuned(
        self, experiment: Experiment, training_engine: str, runs: Sequence["Run"], pool: Pool
    ) -> Retuned:
        """Return the rival: the parameters of the experiment's base, retuned.

        It is tuned where the policy was trained, so that both face the same transfer. The longest
        search that `runs` hold is used again, if they were trained under these conditions.
        """
        search = chosen_search(experiment, self.search)
        if self.base_params is not None:
            return Retuned(apply_base_params(experiment, self.base_params).settings.base_params)
        if not experiment.base.tunables:
            return Retuned({})
        records = [
            run.config.record
            for run in runs
            if run.config.experiment == experiment and not run.edited()
        ]
        stored = [Retuned(r.rival, r.changes, r.rival_episodes) for r in records if r and r.rival]
        if runs and len(stored) == len(runs) and search == experiment.settings.default_search:
            return max(stored, key=lambda one: one.episodes)
        return retune(experiment, search, self.seed, training_engine, self.threads, pool)


def rival_contenders(experiment: Experiment, tuned: Experiment | None) -> dict[str, Contender]:
    """Return the base and any retuned base. Equal ones share a controller, and so play once."""
    specs = {"base": experiment.base_controller_spec()}
    if tuned is not None:
        unchanged = tuned.with_base_params({}) == experiment.with_base_params({})
        retuned = specs["base"].adapted(Adaptation(tuned.settings.base_params))
        specs["tuned_base"] = specs["base"] if unchanged else retuned
    return {key: Contender(RIVALS[key], spec) for key, spec in specs.items()}
