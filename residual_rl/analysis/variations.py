"""Plays episodes under several changes to a randomization, all in one batch of simulations."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from residual_rl.analysis.playing import Player, Wave
from residual_rl.analysis.scoring import Contender, Scores, gathered
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.layout import Layout
from residual_rl.core.seeds import Draws
from residual_rl.task.randomization import DELAYS_IN_STEPS, Randomization, Term

# A change, and the seeds of the episodes that are played under it.
Case = tuple[Randomization, Array]


class Variations:
    """A change is some terms, which take the place of those of the same name or come on top.

    All other draws of an episode stay as they were, so its results under two changes are a pair.

    Args:
        experiment: with the randomization that is changed.
        changes: all that may be played. A term's name always means one parameter and target.

    Attributes:
        experiment: what to simulate. It has every term, and room for the longest delays.
    """

    def __init__(self, experiment: Experiment, changes: Sequence[Randomization]) -> None:
        declared = experiment.randomization
        self._unchanged: dict[str, Term] = {}
        roomy = dict(declared)
        for change in changes:
            for name, term in change.items():
                no_effect = term.fixed_at(term.no_effect)
                self._unchanged[name] = declared.get(name, no_effect)
                roomy.setdefault(name, no_effect)
                if term.parameter in DELAYS_IN_STEPS:
                    longest = max(term.support[1], roomy[name].support[1])
                    roomy[name] = term.fixed_at(math.ceil(longest))
        self.experiment = dataclasses.replace(experiment, randomization=roomy)

    def parameters(self, layout: Layout, change: Randomization, seeds: Array) -> Array:
        """Return the `parameters` of `Environment.reset` that put these episodes under a change."""
        values = np.full((len(seeds), layout.size), np.nan)
        draws = Draws(seeds)
        for name, term in {**self._unchanged, **change}.items():
            own = values[:, layout[name]]
            own[...] = term.draw(draws, f"randomization/{name}", own.shape[1])
        return values

    def score(self, player: Player, policy: Contender, cases: Sequence[Case]) -> list[Scores]:
        """Return a policy's scores in each case. `player` simulates `experiment`."""
        if not cases:
            return []
        layout = player.env.parameter_layout
        seeds = np.concatenate([own for _, own in cases])
        parameters = np.concatenate([self.parameters(layout, *case) for case in cases])
        waves = []
        for first in range(0, len(seeds), player.count):
            rows = slice(first, first + player.count)
            wave = Wave(policy.controller_spec, policy.actor, seeds[rows])
            waves.append(dataclasses.replace(wave, parameters=parameters[rows]))
        scores = gathered([played.columns for played in player.play(waves)], player.spec)
        ends = np.cumsum([len(own) for _, own in cases])
        return [
            scores.between(end - len(own), end) for (_, own), end in zip(cases, ends, strict=True)
        ]
