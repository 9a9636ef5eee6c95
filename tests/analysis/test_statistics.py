import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from residual_rl.analysis.statistics import (
    GradedTest,
    PairedTest,
    interquartile_mean,
    seed_interval,
)
from tools import error_rates


def ever(condition, wins, losses, episodes, trials):
    """Return the share of trials in which `condition` holds after any one episode."""
    outcomes = np.random.default_rng(0).choice(
        3, (trials, episodes), p=[wins, losses, 1 - wins - losses]
    )
    counts = np.cumsum(outcomes[:, :, None] == np.arange(3), axis=1).tolist()
    return np.mean([any(condition(*count) for count in trial) for trial in counts])


@functools.cache
def decided(wins, losses, ties):
    return PairedTest(wins, losses, 0).verdict != "undecided"  # ties do not bear on the verdict


@pytest.mark.parametrize("success", [0.5, 0.9])
def test_equal_policies_are_rarely_called_different_however_often_one_looks(success):
    discordant = success * (1 - success)
    assert ever(lambda w, lo, _: decided(w, lo, 0), discordant, discordant, 1000, 2000) <= 0.05


def test_an_ordinary_test_would_fail_that_check():
    assert (
        ever(lambda w, lo, _: w + lo > 9 and (w - lo) ** 2 > 3.84 * (w + lo), 0.25, 0.25, 1000, 300)
        > 0.2
    )


def test_a_real_difference_is_found():
    assert ever(lambda w, lo, _: decided(w, lo, 0) and w > lo, 0.15, 0.05, 600, 200) > 0.95


def test_the_interval_holds_the_true_difference_at_all_times():
    def misses(*counts):
        bets = PairedTest(*counts)._bets
        return bets.exceeds(0.2) or bets._reversed().exceeds(-0.2)

    assert ever(functools.cache(misses), 0.3, 0.1, 150, 400) <= 0.05


def test_eight_straight_wins_are_the_fewest_that_decide():
    # The mean of (1 + stake) ** n over the ten stakes passes 40 between n = 7 and n = 8.
    assert [PairedTest(n, 0, 0).verdict for n in (7, 8)] == ["undecided", "better"]


@given(st.integers(0, 3000), st.integers(0, 3000), st.integers(0, 3000))
def test_verdict_and_interval_agree(wins, losses, ties):
    test = PairedTest(wins, losses, ties)
    low, high = test.interval
    assert -1 <= low <= test.difference <= high <= 1
    assert test.verdict == ("better" if low > 0 else "worse" if high < 0 else "undecided")
    assert test.verdict == PairedTest(wins, losses, 0).verdict


def test_the_interquartile_mean_drops_a_quarter_of_each_row_at_either_end():
    rows = np.array([[9.0, 1, 2, 6, -50], [3, 100, 5, 4, 0]])
    assert interquartile_mean(rows).tolist() == [3, 4]
    assert interquartile_mean(np.array([1.0, 2, 9])) == 4


@pytest.mark.parametrize("seeds", [2, 3, 4, 9, 40])
def test_with_no_noise_from_episodes_the_interval_over_seeds_is_yuens(seeds):
    means = np.random.default_rng(1).uniform(size=seeds)
    low, high = seed_interval(np.tile(means[:, None], 5))
    expected = stats.ttest_ind(means, np.zeros(seeds), equal_var=False, trim=0.25)
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval()), rel=1e-4)


@pytest.mark.parametrize("episodes", [2, 30, 100_000])
def test_with_seeds_that_agree_the_interval_is_students_or_wilsons(episodes):
    costs = np.random.default_rng(0).normal(size=episodes)
    expected = stats.ttest_1samp(costs, 0.0).confidence_interval()
    assert seed_interval(np.tile(costs, (3, 1))) == pytest.approx(tuple(expected), rel=1e-4)
    for success in (costs > -1, costs > -99):
        expected = stats.binomtest(success.sum(), episodes).proportion_ci(method="wilson")
        assert seed_interval(np.tile(success, (3, 1))) == pytest.approx(tuple(expected))


def test_one_seed_has_no_interval():
    assert seed_interval(np.ones((1, 50))) is None


@pytest.mark.parametrize("seeds", [2, 3])
@pytest.mark.parametrize("study", error_rates.STUDIES.values(), ids=error_rates.STUDIES)
def test_the_interval_over_few_seeds_covers_the_truth_where_a_bootstrap_does_not(study, seeds):
    assert error_rates.coverage(seed_interval, study, seeds, 400) > 0.925  # 95% less 2 errors
    assert error_rates.coverage(error_rates.bootstrap, study, seeds, 100) < 0.85


def decided_share(decides, draw):
    return np.isfinite(error_rates.decisions(decides, draw, 200, every=20)[0]).mean()


@pytest.mark.parametrize(
    "draw",
    [
        error_rates.rare_cost(0.02, 20, 1),
        error_rates.rare_cost(0.05, 20, 0.1),
        error_rates.rare_fall,
    ],
)
def test_a_rare_large_cost_does_not_make_equal_policies_look_different(draw):
    assert decided_share(error_rates.betting, draw) <= 0.05
    assert decided_share(error_rates.asymptotic, draw) > 0.15


def test_a_true_bound_makes_the_test_hold_for_a_cost_of_any_rarity():
    def bounded(candidate, rival):
        return GradedTest(candidate - rival, -1, reach=200).verdict != "undecided"

    draw = error_rates.rare_cost(0.005, 200, 0.1)
    assert decided_share(bounded, draw) <= 0.05 < decided_share(error_rates.betting, draw)


def test_ordinary_costs_are_told_apart_only_if_they_differ():
    assert decided_share(error_rates.betting, error_rates.ordinary_cost(0.0)) <= 0.05
    assert decided_share(error_rates.betting, error_rates.ordinary_cost(0.5)) > 0.95


def test_a_lower_cost_is_better_and_a_shorter_distance_is_worse():
    differences = np.random.default_rng(0).normal(-0.5, 1.0, 300)
    test = GradedTest(differences, -1)
    assert (test.verdict, GradedTest(differences, 1).verdict) == ("better", "worse")
    assert (test.wins, test.losses) == ((differences < 0).sum(), (differences > 0).sum())


def test_a_constant_gain_takes_69_pairs():
    # The mean of (1 + stake / 12) ** n over the ten stakes passes 40 between n = 68 and n = 69.
    assert [GradedTest(np.ones(n), 1).verdict for n in (68, 69)] == ["undecided", "better"]
    assert GradedTest(np.ones(19), 1).interval is None


@given(st.lists(st.integers(-50, 50), min_size=20, max_size=150), st.integers(-99, 99))
def test_a_graded_verdict_agrees_with_its_interval_in_any_unit(values, shift):
    test = GradedTest(np.array(values, dtype=float) + shift, 1)
    low, high = test.interval
    assert low <= test.difference <= high
    assert test.verdict == ("better" if low > 0 else "worse" if high < 0 else "undecided")
    smaller = GradedTest(test.differences / 1024, 1).interval
    if test.differences.any():
        assert smaller == pytest.approx((low / 1024, high / 1024))
