"""A legged policy's motion over the gait cycle, from one foot strike to that foot's next."""

import itertools
from typing import Any

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.analysis.scoring import Contender
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller
from residual_rl.core.environment import Environment
from residual_rl.core.measures import Gait

EPISODES = 32
_SAMPLES = 51
_TOUCHING = 0.05  # body weights
# A strike follows a swing of at least this long, so a bounce is none.
_SHORTEST_SWING_S = 0.15
# Strides in the first seconds, and in the last one before a fall, are not the steady gait.
_SETTLING_S = 2.0
_FALLING_S = 1.0


def gait_figures(env: Environment, one: Contender, seeds: Array) -> dict[str, Any] | None:
    """Return mean curves and their asymmetry, or None if no episode has a steady stride."""
    gait = env.spec.gait
    layout = env.spec.observation
    period_s = env.spec.control_period_s
    assert gait is not None
    truths = []
    lengths = np.zeros(env.count, dtype=int)
    for running, _, outcome in play(
        env, Controller(one.controller_spec, env.count, one.actor), seeds
    ):
        truths.append(env.truth)
        lengths += running - outcome.terminated * round(_FALLING_S / period_s)
    angles = layout.indices(field.name for field in layout.fields if field.unit == "rad")
    motion = np.stack(truths, axis=1)
    motion[..., angles] = np.degrees(motion[..., angles])
    steady = (
        m[round(_SETTLING_S / period_s) : max(n, 0)] for m, n in zip(motion, lengths, strict=True)
    )
    return summarize([dict(zip(layout.entries, m.T, strict=True)) for m in steady], gait, period_s)


def summarize(
    episodes: list[dict[str, Array]], gait: Gait, period_s: float
) -> dict[str, Any] | None:
    """Asymmetry is the root mean square of left minus right, as a share of that of their mean.

    It is taken within each episode, so that a limp on either side counts.
    """
    strides = [[_strides(e, gait, side, period_s) for side in gait.sides] for e in episodes]
    kept = [(e, both) for e, both in zip(episodes, strides, strict=True) if all(both)]
    if not kept:
        return None

    def cycles(entry: str) -> Array:
        """Return (episode, side, sample)."""
        return np.array(
            [
                [
                    _mean_cycle(e[entry.format(side=s)], b)
                    for s, b in zip(gait.sides, both, strict=True)
                ]
                for e, both in kept
            ]
        )

    curves: dict[str, Any] = {}
    asymmetry = {}
    for quantity, entries in gait.curves.items():
        values = np.array([cycles(entry) for entry in entries.values()])
        curves[quantity] = {
            label: dict(zip(gait.sides, mean.round(4).tolist(), strict=True))
            for label, mean in zip(entries, values.mean(axis=1), strict=True)
        }
        gap, size = (
            np.sqrt(np.mean(np.square(v), axis=(0, 2)))
            for v in (values[:, :, 0] - values[:, :, 1], values.mean(axis=2))
        )
        asymmetry[quantity] = float(np.mean(gap / np.maximum(size, 1e-9)))
    spans = [end - start for _, both in kept for side in both for start, end in side]
    loads = [
        [e[gait.contact.format(side=side)] > _TOUCHING for side in gait.sides] for e, _ in kept
    ]
    touching = np.hstack(loads)
    return {
        "episodes": len(kept),
        "stride_seconds": float(np.mean(spans) * period_s),
        "stance_share": float(touching.mean()),
        "flight_share": float((~touching.any(axis=0)).mean()),
        "asymmetry": asymmetry,
        "curves": curves,
    }


def _strides(
    episode: dict[str, Array], gait: Gait, side: str, period_s: float
) -> list[tuple[int, int]]:
    touching = np.flatnonzero(episode[gait.contact.format(side=side)] > _TOUCHING)
    strikes = touching[1:][np.diff(touching) * period_s > _SHORTEST_SWING_S].tolist()
    return list(itertools.pairwise(strikes))


def _mean_cycle(values: Array, strides: list[tuple[int, int]]) -> Array:
    moments = np.array([np.linspace(start, end, _SAMPLES) for start, end in strides])
    return np.interp(moments, np.arange(len(values)), values).mean(axis=0)
