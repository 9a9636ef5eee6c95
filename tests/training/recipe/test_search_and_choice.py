"""The search, and the rule that keeps a stage, against answers that are known."""

import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from residual_rl.analysis.scoring import Contender, score
from residual_rl.analysis.tuning.evolution import GROUP, EvolutionStrategy
from residual_rl.analysis.tuning.spaces import ParameterSpace
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Outcome
from residual_rl.core.episode import Trace
from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.core.layout import Field, Layout
from residual_rl.core.seeds import Draws
from residual_rl.training.recipe.choice import Choice, KeepingUp, RivalTrial, sign_test
from residual_rl.training.recipe.probing import Probe
from residual_rl.training.recipe.trim_space import TrimSpace
from tests.learn.toy import SPEC, Halfway
from tests.support import seeds

ONE_STEP = dataclasses.replace(SPEC, episode_steps=1)


class Constant(BasePolicy):
    tunables = {"level": Tunable(0.5, 0.01, 1.0), "shift": Tunable(0.0, -1.0, 3.0)}  # noqa: RUF012

    def act(self, observation):
        return self.params["level"][:, None]


class Dice:
    """An episode fails with the chance that its command gives. Each command has its own luck."""

    spec, parameter_layout = ONE_STEP, Layout([])

    def __init__(self, count):
        self.count, self.parameters = count, np.zeros((count, 0))
        self.observation = np.zeros((count, 2))

    def reset(self, mask, seeds, parameters=None):
        self._seeds = np.resize(seeds, self.count)

    def step(self, command):
        luck = Draws(self._seeds).uniform(str(command[0, 0]))[:, 0]
        always = np.ones(self.count, dtype=bool)
        return Outcome(np.zeros(self.count), ~always, always, luck > command[:, 0], ~always)


def failing(rate):
    return Contender("", ControllerSpec(ONE_STEP, Constant, {"level": rate}, {}))


def share_kept(incumbent, challenger, trials):
    choices = (Choice(Dice(250), failing(incumbent), 1000, seed) for seed in range(trials))
    return np.mean([choice.challenge(failing(challenger)).kept for choice in choices])


def test_a_stage_is_kept_only_on_evidence():
    assert share_kept(0.05, 0.0500001, 200) <= 0.05
    assert share_kept(0.05, 0.07, 50) == 0
    assert share_kept(0.05, 0.01, 50) == 1


def test_a_choice_goes_on_only_while_its_challenger_is_ahead():
    def trials(rate, most):
        choices = (Choice(Dice(50), failing(0.1), 200, seed, most=most) for seed in range(60))
        return [choice.challenge(failing(rate)) for choice in choices]

    # By the normal approximation, 5% against 10% shows in 48% of 200 pairs, and in 97% of 800.
    assert np.mean([trial.kept for trial in trials(0.05, 0)]) < 0.55
    assert np.mean([trial.kept for trial in trials(0.05, 800)]) > 0.7
    assert np.mean([trial.kept for trial in trials(0.1000001, 800)]) <= 0.05
    assert np.median([trial.episodes for trial in trials(0.15, 800)]) == 100


def test_a_winner_under_errors_must_keep_up_with_the_rival_without_them():
    def share_kept(rate):
        rivals = (KeepingUp(Dice(200), failing(0.05), 800, 0, number) for number in range(60))
        return np.mean([rival.challenge(failing(rate)).kept for rival in rivals])

    assert share_kept(0.035) > 0.75
    assert share_kept(0.08) <= 0.05


def test_where_idling_would_pass_for_success_the_return_decides():
    class Walk(Dice):
        """Speed earns reward, and only the highest speeds fall."""

        spec = dataclasses.replace(ONE_STEP, tuned_for_return=True)

        def step(self, command):
            outcome = super().step(np.maximum(command - 0.5, 0.0))
            return dataclasses.replace(outcome, reward=command[:, 0])

    kept = {
        (held, new): Choice(Walk(250), failing(held), 500, 0).challenge(failing(new)).kept
        for held, new in [(0.2, 0.4), (0.6, 0.01), (0.4, 0.9)]
    }
    assert kept == {(0.2, 0.4): True, (0.6, 0.01): False, (0.4, 0.9): False}


@given(st.integers(0, 60), st.integers(0, 60))
def test_the_sign_test_counts_the_ways_to_win_as_often(wins, losses):
    tosses = wins + losses
    ways = sum(math.comb(tosses, heads) for heads in range(wins, tosses + 1))
    assert sign_test(wins, losses) == pytest.approx(ways / 2**tosses)


def test_the_search_finds_the_safest_point_from_failures_alone():
    """Failures are 2% at the optimum, and each candidate sees a single episode."""
    optimum, random = np.array([0.3, 0.7, 0.5]), np.random.default_rng(0)
    strategy = EvolutionStrategy(np.array([0.8, 0.2, 0.9]), 0.2, (0.0, 1.0), random)
    for generation in range(60):
        candidates = strategy.ask(64)
        chance = 0.02 + np.square(candidates - optimum).sum(axis=1)
        strategy.tell(1.0 * (random.random(len(chance)) < chance))
        if generation == 5:
            assert strategy.is_drifting(6)
    assert strategy.best == pytest.approx(optimum, abs=0.04)
    assert not strategy.is_drifting(24)


def test_only_episodes_on_which_candidates_differed_are_replayed():
    hard = HardEpisodes(np.random.default_rng(0))
    first, _ = hard.draw(12, 0.5)
    outcomes = [[False] * GROUP, [True] * GROUP, [True, False] * (GROUP // 2)]
    hard.record(first, np.repeat(outcomes, 4, 0))
    second, is_new = hard.draw(12, 0.5)
    assert is_new.tolist() == [False] * 2 + [True] * 10 and set(second[:2]) <= set(first[8:])
    assert second[2:].tolist() == list(range(12, 22))


def test_a_positive_range_is_searched_by_ratio():
    controller_spec = ControllerSpec(ONE_STEP, Constant, {"level": 0.1, "shift": 0.0}, {})
    space, adaptation = ParameterSpace(controller_spec), controller_spec.adaptation
    assert space.point(adaptation) == pytest.approx([0.5, 0.25])
    moved = space.applied(adaptation, np.array([1.0, 0.5]))
    assert moved.base_params == {"level": 1.0, "shift": 1.0}


def test_failures_are_counted_by_cause():
    class Scripted(Dice):
        spec = SPEC

        def reset(self, mask, seeds, parameters=None):
            self._step = 0

        def step(self, command):
            # One succeeds at once, one late, one only at first, one never, and one is ended.
            met = np.array([[1, 0, 1, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 0, 0]], bool)[self._step]
            self._step += 1
            ended = (np.arange(5) == 4) & (self._step == 1)
            over = (np.arange(5) < 4) & (self._step == 3)
            return Outcome(np.zeros(5), ended, over, met, np.zeros(5, dtype=bool))

    summary = score(Scripted(5), ControllerSpec(SPEC, Halfway, {}, {}), None, seeds(5)).summary()
    assert summary["failures"] == {"diverged": 0, "terminated": 1, "left_goal": 1, "timeout": 1}
    assert summary["settle_seconds"] == (0 + 2 + 3 + 3 + 3) / 5


class Flagged(BasePolicy):
    """Reads a position, a goal and a flag, and ignores a speed."""

    def act(self, observation):
        return (observation[:, 1:2] - observation[:, :1]) * (observation[:, 2:3] == 0)


def probe_of(spec, base, truth, noise):
    steps, episodes = len(truth) - 1, truth.shape[1]
    trace = Trace(
        truth[:-1] + noise,
        truth,
        np.full((steps, episodes, 1), 0.2),
        np.full(episodes, steps),
        np.zeros(episodes, dtype=int),
    )
    controller_spec = ControllerSpec(spec, base, {}, {"move": 0.5})
    return controller_spec, Probe(controller_spec, trace)


def test_a_probe_finds_what_the_base_reads_and_leaves_flags_alone():
    fields = [Field(name) for name in ("position", "goal", "flag", "speed")]
    spec = dataclasses.replace(SPEC, observation=Layout(fields), symmetry=())
    truth = np.random.default_rng(0).uniform(-0.3, 0.3, (11, 6, 4))
    truth[..., 2] = truth[..., 2] > 0
    probe = probe_of(spec, Flagged, truth, noise=[0.01, 0.0, 0.0, 0.01])[1]
    assert probe.read.tolist() == [0, 1] and probe.late_or_wrong().tolist() == [0]


@given(st.integers(0, 10**6))
def test_every_trim_of_a_mirrored_task_is_mirrored(seed):
    random = np.random.default_rng(seed)
    controller_spec, probe = probe_of(SPEC, Halfway, random.uniform(-0.5, 1, (4, 6, 2)), 0.0)
    space, start = TrimSpace(controller_spec, probe, SPEC.symmetry), controller_spec.adaptation
    point, seen = space.point(start), random.normal(size=(5, 2))
    assert (space.applied(start, point).trim.reading(seen) == seen).all()
    trim = space.applied(start, random.normal(size=len(point))).trim
    assert trim.reading(-seen) == pytest.approx(-trim.reading(seen))
    assert trim.action(-seen[:, :1]) == pytest.approx(-trim.action(seen[:, :1]))
    assert (trim.reading(seen) != seen).any()


def test_a_winner_must_also_beat_the_rival_on_fresh_episodes():
    def is_kept(rate, seed):
        choice = Choice(Dice(250), failing(0.3), 1000, seed)
        rival = RivalTrial(Dice(250), failing(0.05), 1000, seed, 0)
        trial = choice.challenge(failing(rate), rival)
        assert (choice.incumbent.controller_spec.base_params["level"] == rate) == trial.kept
        assert trial.kept or "retuned base" in trial.refused
        return trial.kept

    assert not any(is_kept(0.08, seed) for seed in range(20))
    assert all(is_kept(0.01, seed) for seed in range(20))


def test_speed_makes_up_for_no_episode_that_the_rival_wins():
    class Hurried(Dice):
        """Both commands fail as often, but the larger one settles a step sooner."""

        spec = dataclasses.replace(SPEC, episode_steps=2)

        def reset(self, mask, seeds, parameters=None):
            super().reset(mask, seeds)
            self._steps = 0

        def step(self, command):
            self._steps += 1
            outcome = super().step(command)
            is_over = np.full(self.count, self._steps == 2)
            success = outcome.success & (is_over | (command[:, 0] > 0.05))
            return dataclasses.replace(outcome, truncated=is_over, success=success)

    rivals = (RivalTrial(Hurried(250), failing(0.05), 250, 0, n) for n in range(100))
    assert np.mean([rival.challenge(failing(0.0500001)).kept for rival in rivals]) <= 0.05
