"""What lets a learner improve a base that seldom fails: replays, and correlated exploration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.learn.collector import Collector
from residual_rl.learn.samplers import Samplers
from tests.learn.toy import CONTROLLER_SPEC, Line, loop


class Unlucky(Line):
    """Some seeds fail every other time that they are played."""

    def __init__(self, count, one_in):
        super().__init__(count)
        self.one_in = one_in
        self.seeds, self.plays = np.zeros(count, dtype=np.uint64), {}

    def reset(self, mask, seeds, parameters=None):
        super().reset(mask, seeds)
        self.seeds[mask] = seeds
        for seed in seeds.tolist():
            self.plays[seed] = self.plays.get(seed, 0) + 1

    def step(self, command):
        outcome = super().step(command)
        outcome.success[...] = [
            bool(seed % self.one_in) or self.plays[seed] % 2 == 0 for seed in self.seeds.tolist()
        ]
        return outcome


# With a tenth failing, half must be replays: 0.5 * 0.1 + 0.5 * 0.5 = 0.3.
@pytest.mark.parametrize(("one_in", "replayed"), [(10, 0.5), (2, 0.0)])
def test_replays_make_up_for_rare_failures_and_the_figures_leave_them_out(one_in, replayed):
    env = Unlucky(64, one_in)
    collector = Collector(Samplers([env], CONTROLLER_SPEC, None), "train", 0, replay_failures=True)
    while collector.steps < 200 * 64 * env.spec.episode_steps:
        collector.collect(env.spec.episode_steps)
    assert all(seed % one_in == 0 for seed, plays in env.plays.items() if plays > 1)
    assert len(env.plays) / sum(env.plays.values()) == pytest.approx(1 - replayed, abs=0.06)
    assert collector.recent()["train_success"] == pytest.approx(1 - 1 / one_in, abs=0.02)


def test_replays_follow_p_times_one_minus_p():
    hard = HardEpisodes(np.random.default_rng(0))
    numbers, _ = hard.draw(3, 0.0)
    hard.record(numbers, np.arange(10) < np.array([[1], [5], [8]]))
    drawn = [hard.draw(1, 1.0)[0][0] for _ in range(3000)]
    assert np.bincount(drawn) / 3000 == pytest.approx(np.array([9, 25, 16]) / 50, abs=0.03)


def test_an_episode_that_is_mastered_is_forgotten():
    hard = HardEpisodes(np.random.default_rng(0), doubt=1.0)
    numbers, _ = hard.draw(8, 0.5)
    for failed in (True, False, False):
        hard.record(numbers, np.full((8, 1), failed))
        assert not hard.draw(8, 0.5)[1].all()
    hard.record(numbers, np.full((8, 1), False))
    assert hard.draw(8, 0.5)[1].all()


@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0.0, 0.9))
def test_a_draw_has_no_episode_twice_and_goes_on_the_same_from_a_checkpoint(seed, count, share):
    random = np.random.default_rng(seed)
    hard, restored = (HardEpisodes(np.random.default_rng(n), doubt=1.0) for n in (seed, 0))
    for _ in range(4):
        restored.load_state(hard.state())
        numbers, is_new = hard.draw(count, share)
        assert len(set(numbers)) == count and (~is_new).sum() <= np.ceil(share * count)
        assert restored.draw(count, share)[0].tolist() == numbers.tolist()
        hard.record(numbers, random.random((count, 1)) < 0.5)


def test_short_rollouts_hold_every_part_of_an_episode():
    training = loop("ppo", Line(6), rollout_steps=1)
    steps = [training.collector.collect(length) for length in (1, 5)]
    ends = [np.flatnonzero(ended).tolist() for one in steps for ended in one.ended]
    assert ends == [[1, 4], [2, 5], [0, 3]] * 2
    assert not any(step.terminated.any() for step in steps)


@pytest.mark.parametrize("correlation", [0.0, 0.7])
def test_exploration_keeps_its_size_and_is_correlated_within_an_episode_alone(correlation):
    training = loop("ppo", Line(2000), initial_std=0.2, noise_correlation=correlation)
    steps = training.collector.env.spec.episode_steps
    noise = training.collect(steps + 1).residuals.reshape(steps + 1, 2000)
    assert noise.std(axis=1) == pytest.approx(0.2, rel=0.06)
    expected = [correlation**lag for lag in range(steps)] + [0.0]
    assert np.corrcoef(noise)[0] == pytest.approx(expected, abs=0.06)
