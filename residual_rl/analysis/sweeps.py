"""Results against one randomized parameter, carried on past the range that training saw."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, once_each, with_diverged_last
from residual_rl.analysis.variations import Variations
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.task.randomization import (
    DELAYS_IN_STEPS,
    MAX_DELAY_STEPS,
    OF_THE_DRIVES,
    OF_THE_FINGERS,
    SERVO_PARAMETERS,
    SHARES,
    Randomization,
    Term,
)


def terms_to_sweep(terms: Randomization, with_the_link: bool) -> list[str]:
    """Return the names of those worth a sweep. The margins show the link and the drives already."""
    left_out = [*SERVO_PARAMETERS]  # a fit has tens of these, each of little effect alone
    if not with_the_link:
        left_out += [*DELAYS_IN_STEPS, *OF_THE_DRIVES, *OF_THE_FINGERS]
    return [name for name, term in terms.items() if term.parameter not in left_out]


def sweep_values(term: Term) -> list[float]:
    """Return up to eight values: the term's range, and beyond each end that can be passed."""
    if term.parameter == "target_ramp":
        return [0.0, 1.0]
    low, high = term.support
    width = high - low
    is_delay = term.parameter in DELAYS_IN_STEPS
    if term.is_count:
        reach = max(width, 2)
        first = max(low - reach, min(low, 0 if is_delay else 1))
        last = high + reach
        last = min(last, MAX_DELAY_STEPS) if is_delay else last
        values = np.r_[np.linspace(first, last, 6).round(), low, high]
    elif not width:
        values = low * np.array([0.5, 1.0, 2.0, 4.0])
    elif term.distribution == "log_uniform":
        values = np.r_[low / 2, np.geomspace(low, high, 3), 2 * high]
    else:
        below = max(low - width / 2, low / 2) if low >= 0 else low - width / 2
        values = np.r_[below, np.linspace(low, high, 3), high + width]
    if term.parameter in SHARES:
        values = values.clip(max=1.0)
    return sorted({float(f"{value:.6g}") for value in values})


def sweep(
    name: str,
    experiment: Experiment,
    simulate: Callable[[Experiment, int], Player],
    contenders: Mapping[str, Contender],
    seeds: Array,
) -> dict[str, Any]:
    """Hold one term at each of its values, all in one batch. The others are drawn as ever.

    `simulate` returns a player of an experiment, given the most episodes that it gets at once.
    """
    term = experiment.randomization[name]
    values = sweep_values(term)
    changes = [{name: term.fixed_at(value)} for value in values]
    variations = Variations(experiment, changes)
    player = simulate(variations.experiment, len(values) * len(seeds))
    cases = [(change, seeds) for change in changes]
    curves = once_each(contenders, lambda one: variations.score(player, one, cases))
    points = [with_diverged_last(*point) for point in zip(*curves.values(), strict=True)]
    means = {
        measure.name: {
            key: [float(point[column].of(measure).mean()) for point in points]
            for column, key in enumerate(contenders)
        }
        for measure in player.spec.reported
    }
    fields = player.env.parameter_layout.fields
    return {
        "unit": next(field.unit for field in fields if field.name == name),
        "logarithmic": term.distribution == "log_uniform",
        "episodes": len(seeds),
        "values": values,
        **means,
    }
