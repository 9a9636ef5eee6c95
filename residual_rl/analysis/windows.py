"""Short stretches of recordings, simulated from their measured starts with the recorded commands.

Contact makes a long simulation part from any recording, even with the right parameters. Short ones
stay close enough to compare; this is known as multiple shooting.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.spec import TaskSpec

_BLOCK_STEPS = 12


def window_starts(
    recordings: Sequence[Recording], steps: int, lead: int, most: int
) -> list[tuple[int, int]]:
    """Return (recording, step) pairs. If there are too many, those with the most motion stay."""
    changes = [np.nan_to_num(np.abs(np.diff(one.observation, axis=0))) for one in recordings]
    usual = np.concatenate(changes).std(axis=0) + 1e-6
    motion = {
        (number, start): np.minimum(changes[number][start : start + steps] / usual, 3.0).sum()
        for number, one in enumerate(recordings)
        # Commands from before a recording began may still be on their way.
        for start in range(lead * (one.seed is None), len(one.command) - steps + 1, -(-steps // 2))
    }
    return sorted(sorted(motion, key=lambda start: -motion[start])[:most])


class Windows:
    """measured: (step, window, entry). blocks: groups of windows whose errors may be alike.

    lead: how many earlier commands may be on their way. None starts each from its episode's seed.
    """

    def __init__(
        self,
        simulate: Callable[[int], Any],
        recordings: Sequence[Recording],
        starts: Sequence[tuple[int, int]],
        steps: int,
        lead: int | None,
    ) -> None:
        self._env, self._lead = simulate(len(starts)), lead
        cuts = [_cut(recordings[n], start, lead or 0, steps, self._env.spec) for n, start in starts]
        self._seen, self._sent = (np.stack(part, axis=1) for part in zip(*cuts, strict=True))
        self.start, self.measured = self._seen[-steps - 1], self._seen[-steps:]
        self._seeds = np.array([recordings[n].seed or 0 for n, _ in starts], dtype=np.uint64)
        labels = [(number, start // max(_BLOCK_STEPS, steps)) for number, start in starts]
        self.blocks = np.unique(labels, axis=0, return_inverse=True)[1].ravel()

    def simulated(self, parameters: Array) -> Array:
        """Return what one row of parameters makes of the windows, (steps, simulations, entries)."""
        env, lead = self._env, self._lead or 0
        env.reset(np.ones(env.count, dtype=bool), self._seeds, np.tile(parameters, (env.count, 1)))
        if self._lead is not None:
            delays = [unit == "steps" for unit in env.parameter_layout.units.values()]
            first = max(lead - int(parameters[delays].sum()), 0)
            states = self._seen[first : lead + 1]
            env.resume(np.where(np.isnan(states), env.truth, states), self._sent[first:lead])
        rows = []
        for command in self._sent[lead:]:
            env.step(command)
            rows.append(env.observation)
        return np.array(rows)


def _cut(one: Recording, start: int, lead: int, steps: int, spec: TaskSpec) -> tuple[Array, Array]:
    rows = np.arange(start - lead, start + steps + 1)
    seen = one.observation[np.clip(rows, 0, len(one.command))]
    seen[rows > len(one.command)] = np.nan
    sent = one.command[np.clip(rows[:-1], 0, len(one.command) - 1)]
    if one.seed is not None:
        sent[rows[:-1] < 0] = spec.idle_action
    return seen, sent
