"""Short stretches of recordings, simulated from their measured starts with the recorded commands.

Contact makes a long simulation part from any recording, even with the right parameters. Short ones
stay close enough to compare; this is known as multiple shooting.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.task.randomization import Randomization

_BLOCK_STEPS = 12
_HELD_OUT_EVERY, _ENOUGH_RECORDINGS = 4, 3


def split(recordings: Sequence[Recording], steps: int) -> tuple[list[Recording], list[Recording]]:
    """Return those to fit and those held out.

    Of a few long recordings, pieces of an episode's `steps` are held out. Of several, whole ones
    are, since pieces at the same place in each might all show the robot at rest.
    """
    pieces = []
    for one in recordings:
        count = max(len(one.command) // steps, 2 if len(recordings) == 1 else 1)
        count = count if len(recordings) < _ENOUGH_RECORDINGS else 1
        for rows in filter(len, np.array_split(np.arange(len(one.command)), count)):
            first, last = rows[0], rows[-1] + 1
            name = f"{one.name}, from step {first}" if first else one.name
            cut = one.observation[first : last + 1], one.command[first:last]
            pieces.append(Recording(name, *cut, None if first else one.seed))
    if len(pieces) < 2:
        raise UserError("the recording is too short to hold any of it out; record more")
    held = range(len(pieces) - 1, 0, -_HELD_OUT_EVERY)
    return [p for i, p in enumerate(pieces) if i not in held], [pieces[i] for i in sorted(held)]


def window_starts(
    recordings: Sequence[Recording], steps: int, lead: int, most: int, overlap: int = 2
) -> list[tuple[int, int]]:
    """Return (recording, step) pairs. If there are too many, those with the most motion stay.

    Each recorded step lies in `overlap` windows.
    """
    changes = [np.nan_to_num(np.abs(np.diff(one.observation, axis=0))) for one in recordings]
    usual = np.concatenate(changes).std(axis=0) + 1e-6
    motion = {
        (number, start): np.minimum(changes[number][start : start + steps] / usual, 3.0).sum()
        for number, one in enumerate(recordings)
        # Commands from before a recording began may still be on their way.
        for start in range(
            lead * (one.seed is None), len(one.command) - steps + 1, -(-steps // overlap)
        )
    }
    return sorted(sorted(motion, key=lambda start: -motion[start])[:most])


class Windows:
    """measured: (step, window, entry). blocks: groups of windows whose errors may be alike.

    lead: how many earlier commands may be on their way. None starts each from its episode's seed.
    copies: how many rows of parameters are simulated side by side.
    """

    def __init__(
        self,
        simulate: Callable[[int], Any],
        recordings: Sequence[Recording],
        starts: Sequence[tuple[int, int]],
        steps: int,
        lead: int | None,
        copies: int = 1,
    ) -> None:
        self._env, self._copies = simulate(copies * len(starts)), copies
        self._lead = None if lead is None else lead + self._env.lead_in
        self.engine, self._layout = self._env.engine, self._env.parameter_layout
        cuts = [self._cut(recordings[n], start, steps) for n, start in starts]
        seen, sent = (np.stack(part, axis=1) for part in zip(*cuts, strict=True))
        self.start, self.measured = seen[-steps - 1], seen[-steps:]
        self._seen, self._sent = (np.tile(part, (1, copies, 1)) for part in (seen, sent))
        seeds = [recordings[n].seed or 0 for n, _ in starts]
        self._seeds = np.array(copies * seeds, dtype=np.uint64)
        labels = [(number, start // max(_BLOCK_STEPS, steps)) for number, start in starts]
        self.blocks = np.unique(labels, axis=0, return_inverse=True)[1].ravel()

    def row(self, values: Mapping[str, float]) -> Array:
        """Return a row of parameters from a value for each term."""
        return np.array(
            [values[field.name] for field in self._layout.fields for _ in field.entries]
        )

    def at_middle(self, terms: Randomization) -> Array:
        """Return what `simulated` gives with each of the windows' terms at its median."""
        return self.simulated(self.row({name: term.middle for name, term in terms.items()}))

    def simulated(self, parameters: Array) -> Array:
        """Return what one row of parameters makes of the windows, (steps, windows, entries)."""
        return self.simulated_each(parameters[None])[0]

    def simulated_each(self, rows: Array) -> Array:
        """Return that for each of several rows, shape (rows, steps, windows, entries)."""
        groups = range(0, len(rows), self._copies)
        return np.concatenate([self._play(rows[first : first + self._copies]) for first in groups])

    def errors_if_right(self, parameters: Array, noise: Array) -> Array:
        """Return the errors that sensor noise alone would leave, if the robot were this simulator.

        `noise` is each entry's standard deviation. It spoils both the starts and the comparison.
        """
        random = np.random.default_rng(0)
        misread = self._play(parameters[None], noise * random.standard_normal(self._seen.shape))[0]
        return misread - self.simulated(parameters) + noise * random.standard_normal(misread.shape)

    def _play(self, rows: Array, misreading: Array | float = 0.0) -> Array:
        env, lead, count = self._env, self._lead or 0, self.measured.shape[1]
        used = np.arange(env.count) < len(rows) * count
        env.reset(used, self._seeds[used], np.repeat(rows, count, axis=0))
        if self._lead is not None:
            delays = np.array([unit == "steps" for unit in self._layout.units.values()], dtype=bool)
            first = max(lead - env.lead_in - math.ceil(rows[:, delays].sum(axis=1).max()), 0)
            states = (self._seen + misreading)[first : lead + 1]
            env.resume(np.where(np.isnan(states), env.truth, states), self._sent[first:lead])
        seen = []
        for command in self._sent[lead:]:
            if self._lead is not None:  # a recording goes on where an episode would have ended
                env.running[...] = used
            env.step(command)
            seen.append(env.observation[used])
        return np.reshape(seen, (len(seen), len(rows), count, -1)).swapaxes(0, 1)

    def _cut(self, one: Recording, start: int, steps: int) -> tuple[Array, Array]:
        rows = np.arange(start - (self._lead or 0), start + steps + 1)
        seen = one.observation[np.clip(rows, 0, len(one.command))]
        seen[rows > len(one.command)] = np.nan
        sent = one.command[np.clip(rows[:-1], 0, len(one.command) - 1)]
        if one.seed is not None or self._env.lead_in:
            sent[rows[:-1] < 0] = self._env.spec.idle_action
        return seen, sent
