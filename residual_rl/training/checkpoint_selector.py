"""Scores a run's policy on the episodes that choose its best checkpoint."""

import functools
from typing import Protocol

import numpy as np

from residual_rl.analysis.scoring import Scores, score, with_diverged_last
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.run_config import RunConfig
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array, State
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import episode_seeds
from residual_rl.learn.learner import to_tensors


class CheckpointSelector:
    """Holds the simulations and the fixed episodes on which each checkpoint is scored."""

    def __init__(self, config: RunConfig, threads: int, device: str, pool: Pool) -> None:
        settings = config.settings
        self._experiment = config.experiment
        self._controller_spec = config.controller_spec()
        episodes = config.evaluation.episodes
        self._player = SharedPlayer.for_scoring(
            self._experiment, episodes, settings.engine, threads, pool
        )
        self._seeds = episode_seeds("select", settings.seed, np.arange(episodes))
        self._actor = config.untrained_actor(self._controller_spec).to(device)

    def figures(
        self, weights: dict[str, Array], with_base: bool, adaptation: State
    ) -> dict[str, float]:
        """Return a row's scores, for an actor's weights over the state of an `Adaptation`."""
        controller_spec = self._controller_spec
        controller_spec = controller_spec.adapted(
            Adaptation.from_state(controller_spec.spec, adaptation)
        )
        player = self._player
        base = {}
        if with_base:
            alone = self._base_scores
            base = {f"base_{m.name}": float(alone.of(m).mean()) for m in player.spec.reported}
        self._actor.load_state_dict(to_tensors(weights))
        scores = score(player, controller_spec, self._actor.act, self._seeds)
        excess = 0.0
        if scores.diverged.any():
            scores, _ = with_diverged_last(scores, self._base_scores)
            excess = scores.excess_divergence(self._base_scores)
        return {
            **base,
            **{
                name: value
                for name, value in scores.summary().items()
                if name not in ("episodes", "failures", "failures_by_phase")
            },
            **({} if player.spec.objective == SUCCESS else {"merit": float(scores.merit.mean())}),
            "excess_divergence": excess,
        }

    @functools.cached_property
    def _base_scores(self) -> Scores:
        return score(self._player, self._experiment.base_controller_spec(), None, self._seeds)


class Evaluator(Protocol):
    """Works out `CheckpointSelector.figures`, here or elsewhere."""

    def send(self, method: str, *arguments: object) -> None:
        """Begin a call of the selector's method."""

    def is_done(self) -> bool:
        """Return whether that call's answer is ready."""

    def receive(self) -> dict[str, float]:
        """Wait for the answer, and return it."""


class LocalEvaluator:
    """An evaluator in this process. Its work is done by the time `send` returns."""

    def __init__(self, selection: CheckpointSelector) -> None:
        self._selection = selection

    def send(self, method: str, *arguments: object) -> None:
        """Call the selector's method, and keep its answer."""
        self._answer = getattr(self._selection, method)(*arguments)

    def is_done(self) -> bool:
        """Return true, since `send` waits."""
        return True

    def receive(self) -> dict[str, float]:
        """Return the last call's answer."""
        return self._answer
