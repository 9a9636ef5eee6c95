"""Keeps a run from shipping a gain that rests on its simulator being right."""

import functools
from collections.abc import Callable

import numpy as np

from residual_rl.analysis.margins.errors import Error, standard_errors
from residual_rl.analysis.margins.pairing import Margin, Pairing
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender
from residual_rl.config.experiment import Experiment
from residual_rl.config.recipe import Finding
from residual_rl.config.run_config import RunConfig
from residual_rl.core.progress import say
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.recipe.budget import Budget


class Defence:
    """Tests each winner of a choice against the user's own base, under errors of the simulator.

    Args:
        config: the run. Its record has what earlier sittings found.
        simulate: returns a player of an experiment, given the most episodes that it gets at once.

    Attributes:
        findings: each error that has joined the randomization, once.
        is_news: whether the last test added to those.
    """

    def __init__(self, config: RunConfig, simulate: Callable[[Experiment, int], Player]) -> None:
        self._config = config
        self._simulate = simulate
        self.findings = config.record.findings if config.record else ()
        self.is_news = False

    def reliance(self, policy: Contender, usual: float) -> str | None:
        """Return what a policy relies on, as in "a gripper faster than 0.08 m/s", if anything.

        An error under which it only loses most of its gain is no reason to refuse it. But that
        error becomes a finding too. `usual` is the policy's objective where it was chosen.
        """
        self.is_news = False
        if not self._config.settings.stages.margins:
            return None

        def is_newly_weak(margin: Margin) -> bool:
            is_open = self._may_join(margin.error)
            return is_open and not margin.falls_below and margin.loses_the_gain(usual)

        margins = self._pairing.margins(
            policy,
            only=self._tested,
            is_in_doubt=lambda margin: _is_in_doubt(margin) or is_newly_weak(margin),
        )
        below = sorted(filter(_fails, margins), key=lambda one: one.gain)
        # Of two findings of one kind, the later joins the randomization.
        for margin in sorted(below, key=lambda one: one.error.is_large):
            sentence = f"relied on {margin.error.reliance}: {margin.sentence()}"
            say(f"A candidate {sentence}.")
            if margin.error.name not in self._known:
                self._note(margin.error, sentence)
                self.is_news = True
        if not below:
            for margin in filter(is_newly_weak, margins):
                sentence = f"lost most of its gain: {margin.sentence()}"
                say(f"A candidate {sentence}.")
                self._note(margin.error, sentence)
        return below[0].error.reliance if below else None

    def find_failures(self, policy: Contender, usual: float) -> None:
        """Make a finding of each moderate error that hurts a policy which seldom fails.

        A learner gains little from episodes that all succeed. `usual` is the policy's success.
        """
        if not self._config.settings.stages.margins:
            return
        unknown = [error.name for error in self._errors if self._may_join(error)]
        for margin in self._pairing.margins(policy, only=unknown, is_in_doubt=lambda _: False):
            if margin.hurts(usual):
                sentence = f"left failures for the residual to learn from: {margin.sentence()}"
                say(f"A candidate {sentence}.")
                self._note(margin.error, sentence)

    def holds(self, policy: Contender) -> bool:
        """Return whether a policy keeps up with the base under the errors found so far."""
        margins = self._pairing.margins(policy, only=self._known, is_in_doubt=_is_in_doubt)
        return not any(map(_fails, margins))

    @property
    def _known(self) -> list[str]:
        return [finding.error for finding in self.findings]

    def _may_join(self, error: Error) -> bool:
        """Whether an error may become a finding although no policy fell below the base under it."""
        return not (error.is_large or error.name in self._known)

    def _note(self, error: Error, sentence: str) -> None:
        self.findings = (*self.findings, Finding(error.name, error.kind, sentence, error.term))

    @functools.cached_property
    def _tested(self) -> list[str]:
        """The names of the moderate errors, and of the large ones that do not ruin the base.

        The base mostly works on the user's robot. That rules out a large error that would ruin it,
        but says nothing against one that only a policy would notice.
        """
        moderate = [error.name for error in self._errors if not error.is_large]
        if not self._config.experiment.spec.by_success:
            return moderate
        rates = {one.error.name: one.base.success.mean() for one in self._pairing.margins(None)}
        least = np.median([rates[name] for name in moderate]) / 2
        return [name for name, rate in rates.items() if name in moderate or rate >= least]

    @functools.cached_property
    def _errors(self) -> list[Error]:
        errors = standard_errors(self._config.experiment.task, self._config.settings.engine)
        return [error for error in errors if not error.is_held_out]

    @functools.cached_property
    def _pairing(self) -> Pairing:
        config = self._config
        budget = Budget.of(config)
        seeds = episode_seeds("defend", config.settings.seed, np.arange(budget.choice))
        return Pairing(config.experiment, self._errors, self._simulate, seeds, budget.margin)


def _counts(margin: Margin) -> bool:
    """A large error is unlikely, so only a collapse under it is worth giving up a gain for."""
    return not margin.error.is_large or margin.collapses


def _fails(margin: Margin) -> bool:
    return margin.falls_below and _counts(margin)


def _is_in_doubt(margin: Margin) -> bool:
    return margin.is_in_doubt and _counts(margin)
