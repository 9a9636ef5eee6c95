"""Finds the drawn parameters under which a policy's remaining failures gather."""

from typing import Any

import numpy as np

from residual_rl.analysis.statistics import ERROR_RATE
from residual_rl.core.arrays import Array
from residual_rl.core.layout import Layout

_TAILS = (0.1, 0.25, 0.5)  # shares of the episodes, from either end of a parameter's range
_MOST_SHOWN = 5


def failure_conditions(layout: Layout, parameters: Array, success: Array) -> list[dict[str, Any]]:
    """Return the ends of ranges that hold more failures than chance would put there.

    Each parameter gives at most one, and the clearest come first. Together they have a 5% chance
    of naming any parameter that has no bearing on failure, if none has (Bonferroni's bound).

    Args:
        layout: the names and units of the drawn parameters.
        parameters: shape (episodes, entries).
        success: shape (episodes,).
    """
    failed = ~success
    found = []
    cuts = {name: _cuts(values) for name, values in zip(layout.entries, parameters.T, strict=True)}
    level = ERROR_RATE / max(sum(map(len, cuts.values())), 1)
    for name, own in cuts.items():
        chances = [_chance_of_as_many(inside, failed) for _, _, inside in own]
        if not chances or min(chances) > level:
            continue
        side, edge, inside = own[int(np.argmin(chances))]
        condition = {"parameter": name, "unit": layout.units[name], "side": side, "edge": edge}
        for key, mask in (("inside", inside), ("outside", ~inside)):
            condition[key] = {"episodes": int(mask.sum()), "failures": int(failed[mask].sum())}
        found.append((min(chances), condition))
    return [condition for _, condition in sorted(found, key=lambda one: one[0])[:_MOST_SHOWN]]


def _cuts(values: Array) -> list[tuple[str, float, Array]]:
    """Return each way to cut off one end: its side, its edge, and the episodes that it holds."""
    lows, highs = (np.quantile(values, q, method="nearest") for q in (_TAILS, 1 - np.array(_TAILS)))
    cuts = [("at most", edge, values <= edge) for edge in sorted(set(lows.tolist()))]
    cuts += [("at least", edge, values >= edge) for edge in sorted(set(highs.tolist()))]
    return [cut for cut in cuts if not cut[2].all()]


def _chance_of_as_many(inside: Array, failed: Array) -> float:
    """Return the hypergeometric tail, which is Fisher's exact test on one side."""
    from scipy.stats import hypergeom  # slow to import, and only a report needs it

    seen = failed[inside].sum()
    return float(hypergeom.sf(seen - 1, len(failed), failed.sum(), inside.sum()))
