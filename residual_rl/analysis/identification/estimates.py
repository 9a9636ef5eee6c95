"""What recordings say of one parameter, and the range that it is then randomized over."""

from dataclasses import dataclass, replace

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.task.randomization import SHARES, Term

SEARCHED_WIDTH = 4.0  # times the declared range
CLEARLY = 2.5  # standard errors
TOP_SPEEDS = ("gripper_speed", "servo_speed")  # shares of a stated speed, which end at 1


@dataclass(frozen=True)
class Estimate:
    """The recordings clearly rule out values beyond `interval`. It is None if they do not.

    They may then still rule out part of the declared range: what is below `least`, or above `most`.
    """

    value: float
    interval: tuple[float, float] | None
    at_limit: bool
    least: float | None = None
    most: float | None = None


def is_clear(rises: Array) -> bool:
    """Return whether a cost has risen beyond chance, from its rise in each of several stretches."""
    if len(rises) < 2:
        return False
    # A rise of one unit of log-likelihood is no evidence, however steady it is.
    return bool(rises.sum() > CLEARLY * max(rises.std(ddof=1) * np.sqrt(len(rises)), 1.0))


def rounded(value: float) -> float:
    """Return a value as a randomization's file has it."""
    return float(f"{value:.4g}")


def around(term: Term, estimate: Estimate, margin: float) -> Term:
    """Return the term centred on the fit. The margin is for what the model gets wrong.

    One that is not determined keeps its range but for any part that is ruled out,
    and takes in the best value.
    """
    value = estimate.value
    if estimate.interval is None:
        low = term.support[0] if estimate.least is None else estimate.least
        high = term.support[1] if estimate.most is None else estimate.most
        if not (low <= value <= high or np.isclose(value, (low, high)).any()):
            past = 0 if term.is_count else margin * abs(value)
            low = min(low, value - min(past, abs(value) / 2))
            high = max(high, value + past)
        if (low, high) == term.support:
            return term
    elif term.is_count:
        low, high = estimate.interval
    elif term.scales:
        ratio = max(value / estimate.interval[0], estimate.interval[1] / value, 1 + margin)
        low = value / ratio
        high = value * ratio
        term = replace(term.between(low, high), distribution="log_uniform")
    else:
        reach = max(*np.abs(np.subtract(estimate.interval, value)), margin * abs(value))
        low = max(value - reach, 0 if term.support[0] >= 0 else -np.inf)
        high = value + reach
    if term.parameter in (*SHARES, *TOP_SPEEDS):
        high = min(high, 1.0)
    if term.is_count:
        return term.between(round(low), round(high))
    return term.between(rounded(low), rounded(high))
