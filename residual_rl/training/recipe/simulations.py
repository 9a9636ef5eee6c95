"""The simulations that the early stages share, and the ways in which they play them."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from residual_rl.analysis.playing import Noise, Played, Wave
from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.tuning.paring import pared, unpared
from residual_rl.analysis.tuning.sensitivity import Sensitivity
from residual_rl.analysis.tuning.spaces import ParameterSpace, SearchSpace
from residual_rl.analysis.tuning.tuner import LARGEST_GENERATION, Tuner
from residual_rl.config.experiment import SCORED_TOGETHER, Experiment
from residual_rl.config.recipe import joined_terms
from residual_rl.config.run_config import RunConfig
from residual_rl.config.search import Change
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.controller import Actor
from residual_rl.core.episode import Trace
from residual_rl.core.progress import progress_bar, say
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.training.placement import Placement
from residual_rl.training.recipe.budget import CURING_ROUNDS, FIRST_SPREAD, Budget
from residual_rl.training.recipe.defence import Defence
from residual_rl.training.recipe.probing import Probe
from residual_rl.training.recipe.traces import Tracing

_COMMAND_NOISE = 0.2  # of the bound, in half of the predictor's first episodes
_DRAWN_BACK_TO = (0.7, 0.45, 0.25)
_ROUNDS_FOR_LIMITS = 2
_SHARE_FOR_LIMITS = 0.6


class Simulations:
    """One batch, built when it is first needed, that plays adaptations of a run's base.

    Attributes:
        given: the base as the user gave it, with its bound.
        budget: the sizes of the run's searches.
        defence: tests winners under errors of the simulator.
    """

    def __init__(self, config: RunConfig, placement: Placement | None = None) -> None:
        self._placement = placement or Placement()
        self._config = config
        self._seed = config.settings.seed
        self.budget = Budget.of(config)
        # The actor's inputs do not matter here, and cameras would be slow.
        self.given = config.experiment.controller_spec(history=0)
        self.defence = Defence(config, self._beside)
        self._with_errors: tuple[int, Tracing] | None = None

    @functools.cached_property
    def player(self) -> Tracing:
        """The batch, which counts its steps and can hand its episodes to a listener."""
        experiment = self._config.experiment
        budget = self.budget
        count = budget.batch if budget.allows_search else min(budget.choice, LARGEST_GENERATION)
        return Tracing(self._placement.player(self._config, experiment, count), experiment)

    @functools.cached_property
    def space(self) -> ParameterSpace:
        """The base's parameters that have an effect, each with a step that suits it."""
        spread = FIRST_SPREAD * self._config.experiment.settings.default_search.spread
        return Sensitivity(self.player, self.given, self._seed).space(spread)

    def pared(self, tuner: Tuner, is_cured: bool = False) -> tuple[Adaptation, list[Change]]:
        """Return a retuning's result without the changes that earn nothing where it searched.

        A cured one is not searched further, which would lead back to what it relied on.
        """
        return pared(self.searcher, tuner, self.space, lambda: not is_cured)

    def within_limits(
        self, tuner: Tuner, sound: Adaptation, attempt: int
    ) -> tuple[Adaptation, list[Change]]:
        """Return another result of a retuning that broke a limit, with all of its changes.

        The first attempt searches on at a higher price. The next goes back towards a `sound` one.
        """
        if attempt == 0:
            say("The retuning broke env.limits, so it goes on at a higher price for that.")
            tuner.prices.insist()
            self.search(tuner, "retuning within the limits", _ROUNDS_FOR_LIMITS)
        else:
            say(f"It still did, so it goes back to {_SHARE_FOR_LIMITS:.0%} of its changes.")
            tuner = tuner.drawn_back(sound, _SHARE_FOR_LIMITS)
        return unpared(self.searcher, tuner, self.space)

    @property
    def searcher(self) -> Tracing:
        """The batch for searches and choices: `player`, or one with the defence's findings."""
        findings = self.defence.findings
        if not findings:
            return self.player
        if self._with_errors is None or self._with_errors[0] != len(findings):
            say("From here on, about half of the episodes that search and judge have such errors.")
            declared = self._config.experiment
            terms = {**declared.randomization, **joined_terms(findings)}
            experiment = dataclasses.replace(declared, randomization=terms)
            self._with_errors = len(findings), self._beside(experiment, self.player.count)
        searcher = self._with_errors[1]
        searcher.listener = self.player.listener
        return searcher

    def cured(self, tuner: Tuner, sound: Adaptation) -> Tuner | None:
        """Return a search whose result fell to an error, moved to where it no longer does.

        It first goes on under a new error. But a search follows the mean of its episodes, and may
        still give up those with the error. So it is then drawn back towards a `sound` controller.
        """
        shares = list(_DRAWN_BACK_TO)
        if self.defence.is_news:
            say("The search goes on, with that in its randomization.")
            self.search(tuner, "searching under the errors", CURING_ROUNDS)
            shares.insert(0, 1.0)
        for share in shares:
            cured = tuner.drawn_back(sound, share)
            if self.defence.holds(Contender("", self.given.adapted(cured.best))):
                if share < 1:
                    say(f"It goes back to {share:.0%} of its changes, which holds under that.")
                return cured
        return None

    def _beside(self, experiment: Experiment, episodes: int) -> Tracing:
        player = self._placement.player(self._config, experiment, min(episodes, SCORED_TOGETHER))
        return Tracing(player, experiment, self.player)

    def probe(self, adaptation: Adaptation) -> Probe:
        """Play one wave, and return a probe of the base on it.

        It has none of the defence's errors, so it is the same before and after a run resumes.
        """
        traces: list[Trace] = []
        self.player.listener = traces.append
        self._play(self.player, adaptation, None, first_episode=0)
        self.player.listener = None
        return Probe(self.given.adapted(adaptation), traces[0])

    def gather(
        self,
        adaptation: Adaptation,
        spread: float,
        number: int,
        listener: Callable[[Trace], object],
    ) -> None:
        """Play half a round for `listener`, with noise on the commands and on any parameters.

        Args:
            adaptation: the controller that drives.
            spread: of its parameters, as a share of their ranges.
            number: counts the gatherings from zero, so that each has its own episodes.
            listener: gets each wave.
        """
        count = self.player.count
        given = self.given
        waves = -(-self.budget.round_episodes // (2 * count))
        first_episode = number * self.budget.round_episodes
        random = np.random.default_rng([self._seed, first_episode])
        scale = _COMMAND_NOISE * (np.arange(count) % 2)[:, None]
        noise = Noise(random, np.repeat(scale, given.residual_size, axis=1))

        space = self.space if given.base.tunables else None
        self.player.listener = listener
        with progress_bar("gathering for the predictor", waves * count, "episode") as bar:
            for wave in range(1, waves + 1):  # the probe has the first
                varied = adaptation
                if space is not None:
                    point = space.point(adaptation)
                    points = random.normal(point, spread, (count, len(point)))
                    varied = space.applied(adaptation, np.clip(points, *space.limits))
                played = self._play(self.searcher, varied, noise, first_episode + wave * count)
                for _ in range(played.lengths.max()):  # the wave drew from a copy
                    noise()
                bar.update(count)
        self.player.listener = None

    def tuner(
        self, start: Adaptation, space: SearchSpace, spread: float, purpose: Purpose
    ) -> Tuner:
        """Return a search from `start`, with generations of the budget's size."""
        return Tuner(
            self.given.adapted(start), space, self.budget.batch, spread, purpose, self._seed
        )

    def search(
        self,
        tuner: Tuner,
        label: str,
        rounds: int,
        is_done: Callable[[float], bool] = lambda objective: False,
        after_each: Callable[[int], object] = lambda generation: None,
    ) -> None:
        """Search for `rounds`, or until `is_done` accepts a round's late mean objective."""
        generations = self.budget.generations
        objective = self.given.spec.objective
        values = []
        with progress_bar(label, rounds * generations, "generation") as bar:
            for generation in range(1, rounds * generations + 1):
                values.append(tuner.step(self.searcher))
                after_each(generation)
                bar.set_postfix_str(f"{objective.label} {objective.show(values[-1])}", False)
                bar.update()
                late = float(np.mean(values[-generations // 2 :]))
                if generation % generations == 0 and is_done(late):
                    bar.total = generation
                    break

    def is_still(self, tuner: Tuner, rounds: int) -> bool:
        """Whether a search has run for `rounds`, and moved no further in them than noise would."""
        has_run = tuner.episodes >= rounds * self.budget.round_episodes
        return has_run and not tuner.strategy.is_drifting(rounds * self.budget.generations)

    def _play(
        self, player: Tracing, adaptation: Adaptation, actor: Actor | None, first_episode: int
    ) -> Played:
        seeds = episode_seeds("predict", self._seed, first_episode + np.arange(self.player.count))
        (played,) = player.play([Wave(self.given.adapted(adaptation), actor, seeds)])
        return played
