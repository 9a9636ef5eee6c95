"""Judges the episodes of an on-policy run as they end, and keeps the best few."""

from collections.abc import Sequence

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.episode import Episodes
from residual_rl.core.measures import SUCCESS
from residual_rl.learn.buffers.recorder import Recorder
from residual_rl.learn.buffers.trajectories import stored
from residual_rl.learn.collector import Collector
from residual_rl.learn.steps import Steps


def returns_of(episodes: Episodes) -> Array:
    """Return each episode's sum of rewards, shape (episodes,)."""
    return (episodes.reward * (np.arange(episodes.reward.shape[1]) < episodes.length[:, None])).sum(
        1
    )


class EpisodeSelector:
    """An episode is rewarded if it ends in a success that it did not begin with.

    Where the objective is not success, it must earn as much as the poorest demonstration.
    """

    def __init__(self, collector: Collector, saved: int) -> None:
        env = collector.env
        self._recorder = Recorder(
            collector.controller.controller_spec, collector.count, env.parameter_layout.size
        )
        self._by_success = env.spec.objective == SUCCESS
        self._saved = saved
        self._ever_unsolved = np.zeros(collector.count, dtype=bool)
        self._poorest: float | None = None
        self.best: list[Episodes] = []

    def compare_with(self, shown: Sequence[Episodes]) -> None:
        """Note the lowest return among these demonstrations and the earlier ones."""
        known = [] if self._poorest is None else [self._poorest]
        self._poorest = min([*known, *(float(returns_of(one)[0]) for one in shown)], default=None)

    def add(self, steps: Steps) -> list[tuple[Episodes, Array]]:
        """Return the episodes that each of these steps finished, and which of them are rewarded."""
        finished = dict(self._recorder.add(steps))
        judged = []
        for time, (success, ended) in enumerate(zip(steps.success, steps.ended, strict=True)):
            self._ever_unsolved |= ~success
            if time in finished:
                judged.append(self._judged(finished[time], success, ended))
        return judged

    def _judged(self, episodes: Episodes, success: Array, ended: Array) -> tuple[Episodes, Array]:
        returns = returns_of(episodes)
        if self._by_success:
            rewarded = (success & self._ever_unsolved)[ended]
        else:
            rewarded = returns >= (np.inf if self._poorest is None else self._poorest)
        self._ever_unsolved[ended] = False
        ranked = [index for index in np.argsort(-returns, kind="stable") if rewarded[index]]
        self.best += [episodes.select(np.array([index])) for index in ranked[: self._saved]]
        self.best = sorted(self.best, key=lambda one: -returns_of(one)[0])[: self._saved]
        return episodes, rewarded

    def state(self) -> State:
        """Return the episodes under way and the best so far, for a checkpoint."""
        return {
            "recorder": self._recorder.state(),
            "ever_unsolved": self._ever_unsolved.copy(),
            "poorest": self._poorest,
            "best": stored(self.best),
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._recorder.load_state(state["recorder"])
        self._ever_unsolved = state["ever_unsolved"].copy()
        self._poorest = state["poorest"]
        self.best = [Episodes(**one) for one in state["best"].values()]
