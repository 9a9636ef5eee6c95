"""Simulate how often the intervals of docs/comparing.md are wrong, and how soon they decide.

Each stands beside a common method that does not hold its level: the percentile bootstrap over
seeds, and the asymptotic confidence sequence of Waudby-Smith and others (arXiv 2103.06476).

Example: python tools/error_rates.py --trials 1000
"""

import argparse
from collections.abc import Callable

import numpy as np

from residual_rl.analysis.statistics import (
    ERROR_RATE,
    FEWEST_GRADED_PAIRS,
    GradedTest,
    PairedTest,
    interquartile_mean,
    seed_interval,
)
from residual_rl.core.arrays import Array

PAIRS = 400
EPISODES = 200
Random = np.random.Generator
Pairs = Callable[[Random], tuple[Array, Array]]  # the candidate's and the rival's figures


def rare_cost(chance: float, size: float, noise: float) -> Pairs:
    """Return costs with equal means. The candidate's is mostly lower, but at times far higher."""

    def draw(random: Random) -> tuple[Array, Array]:
        accidents = size * (random.random(PAIRS) < chance)
        return accidents + random.normal(0.0, noise, PAIRS), np.full(PAIRS, chance * size)

    return draw


def rare_fall(random: Random) -> tuple[Array, Array]:
    """Return equal mean distances. The candidate goes 2% further, but falls at once in 2%."""
    walked = (20 / 0.98 + random.normal(0.0, 0.1, PAIRS)) * (random.random(PAIRS) >= 0.02)
    return walked, 20 + random.normal(0.0, 0.1, PAIRS)


def ordinary_cost(gain: float) -> Pairs:
    """Return costs whose differences are normal, with a mean of `gain` standard deviations."""
    return lambda random: (random.normal(5 - gain, 1.0, PAIRS), np.full(PAIRS, 5.0))


def failures(candidate: float, rival: float) -> Pairs:
    """Return independent successes, at these rates of failure."""
    return lambda random: (random.random(PAIRS) >= candidate, random.random(PAIRS) >= rival)


EQUAL = {
    "normal costs": ordinary_cost(0.0),
    "a cost of 10 in 5%, noise 1": rare_cost(0.05, 10, 1.0),
    "a cost of 20 in 2%, noise 1": rare_cost(0.02, 20, 1.0),
    "a cost of 20 in 5%, noise 0.1": rare_cost(0.05, 20, 0.1),
    "a cost of 50 in 1%, noise 1": rare_cost(0.01, 50, 1.0),
    "a fall in 2%": rare_fall,
    "failures of 50%": failures(0.5, 0.5),
    "failures of 2%": failures(0.02, 0.02),
}
UNEQUAL = {
    **{f"a gain of {gain} deviations": ordinary_cost(gain) for gain in (0.25, 0.5, 1.0)},
    "failures of 5% against 20%": failures(0.05, 0.2),
}


def betting(candidate: Array, rival: Array) -> bool:
    """Return whether our test decides on these pairs."""
    if candidate.dtype == bool:
        return PairedTest.of(candidate, rival).verdict != "undecided"
    return GradedTest.of(candidate, rival, -1).verdict != "undecided"


def asymptotic(candidate: Array, rival: Array) -> bool:
    """Return whether the asymptotic sequence, made sharpest at 200 pairs, decides on these."""
    differences = candidate - rival
    count = len(rival)
    if count < FEWEST_GRADED_PAIRS:
        return False
    surprise = -2 * np.log(ERROR_RATE)
    mixture = count * (surprise + np.log1p(surprise)) / 200
    width = np.sqrt((1 + 1 / mixture) * (np.log1p(mixture) + surprise) / count)
    return bool(abs(differences.mean()) > differences.std(ddof=1) * width)


def decisions(
    decides: Callable[[Array, Array], bool], draw: Pairs, trials: int, every: int = 4
) -> tuple[Array, Array]:
    """Return each trial's pairs until a verdict (or inf), and whether one look at 100 gives one."""
    random = np.random.default_rng(0)
    looks = range(every, PAIRS + 1, every)
    drawn = [draw(random) for _ in range(trials)]
    first = [next((n for n in looks if decides(a[:n], b[:n])), np.inf) for a, b in drawn]
    return np.array(first), np.array([decides(a[:100], b[:100]) for a, b in drawn])


def bootstrap(scores: Array) -> tuple[float, float]:
    """Return the percentile interval of the interquartile mean, over seeds alone."""
    samples = np.random.default_rng(0).choice(scores.mean(axis=1), (1000, len(scores)))
    low, high = np.quantile(interquartile_mean(samples), [ERROR_RATE / 2, 1 - ERROR_RATE / 2])
    return low, high


def successes(rate: float, spread: float) -> Callable[[Random, int], tuple[Array, Array]]:
    """Return a study whose seeds' log odds are normal, and which fail on the same hard episodes."""

    def draw(random: Random, seeds: int) -> tuple[Array, Array]:
        rates = 1 / (1 + (1 / rate - 1) * np.exp(random.normal(0.0, spread, seeds)))
        return rates, random.random(EPISODES) < rates[:, None]

    return draw


def costs(random: Random, seeds: int) -> tuple[Array, Array]:
    """Return each seed's true cost, and its costs on shared episodes of skewed difficulty."""
    means = random.normal(1.0, 0.1, seeds)
    shared = random.exponential(size=EPISODES)
    own = random.exponential(size=(seeds, EPISODES))
    return means, means[:, None] * (shared + own) / 2


STUDIES = {
    "success near 70%, seeds differ": successes(0.7, 0.5),
    "success near 90%, seeds differ widely": successes(0.9, 1.0),
    "success near 99%, seeds alike": successes(0.99, 0.1),
    "a cost": costs,
}


def coverage(interval: Callable, draw: Callable, seeds: int, trials: int) -> float:
    """Return the share of studies whose interval holds the mean figure of all such studies."""
    random = np.random.default_rng(0)
    truth = interquartile_mean(draw(random, 10_000 * seeds)[0].reshape(-1, seeds)).mean()
    ends = np.array([interval(draw(random, seeds)[1]) for _ in range(trials)])
    return float(np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])))


def main() -> None:
    """Print the figures, with the common method's in brackets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print(f"Looking at every fourth pair up to {PAIRS}, and looking once at 100")
    for name, draw in (EQUAL | UNEQUAL).items():
        texts = []
        for decides in (betting,) if name.startswith("failures") else (betting, asymptotic):
            first, once = decisions(decides, draw, trials)
            median = f", median {np.median(first):.0f} pairs" if name in UNEQUAL else ""
            texts.append(f"{np.isfinite(first).mean():.1%}{median}, once {once.mean():.1%}")
        print(f"  {name}: decided {texts[0]}", *(f"({text})" for text in texts[1:]), flush=True)
    print(f"Coverage with 2, 3, 5 and 10 seeds, on {EPISODES} episodes")
    for name, study in STUDIES.items():
        ours, theirs = (
            ", ".join(f"{coverage(method, study, seeds, trials):.1%}" for seeds in (2, 3, 5, 10))
            for method in (seed_interval, bootstrap)
        )
        print(f"  {name}: {ours} ({theirs})", flush=True)


if __name__ == "__main__":
    main()
