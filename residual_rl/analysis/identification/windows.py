"""Short stretches of recordings, simulated from their measured starts with the recorded commands.

Contact makes a long simulation part from any recording, even with the right parameters. Short ones
stay close enough to compare; this is known as multiple shooting.
"""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from residual_rl.analysis.identification.playback import Cuts, Playback
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.task.randomization import Randomization

BLOCK_STEPS = 12  # errors that lie further apart are taken to be independent
_HELD_OUT_EVERY = 4
_ENOUGH_RECORDINGS = 3
_LEAST_ERROR = 0.02  # of how much an entry moves
_REMEMBERED = 32  # sets of values, whose errors are kept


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
            first = rows[0]
            last = rows[-1] + 1
            name = f"{one.name}, from step {first}" if first else one.name
            cut = one.observation[first : last + 1], one.command[first:last]
            seed = None if first else one.seed
            pieces.append(Recording(name, *cut, seed, parameters=one.parameters))
    if len(pieces) < 2:
        raise UserError("the recording is too short to hold any of it out; record more")
    held = range(len(pieces) - 1, 0, -_HELD_OUT_EVERY)
    return [p for i, p in enumerate(pieces) if i not in held], [pieces[i] for i in sorted(held)]


def every_start(
    recordings: Sequence[Recording], steps: int, lead: int, stride: int
) -> list[tuple[int, int]]:
    """Return the (recording, step) pair of every `stride`-th window of `steps` steps."""
    return [
        (number, start)
        for number, one in enumerate(recordings)
        # Commands from before a recording began may still be on their way.
        for start in range(lead * (one.seed is None), len(one.command) - steps + 1, stride)
    ]


def liveliest(
    recordings: Sequence[Recording],
    starts: Sequence[tuple[int, int]],
    steps: int,
    entries: Array,
    most: int,
) -> list[tuple[int, int]]:
    """Return at most `most` of the windows. Each entry in turn picks the one where it moves most.

    So a gripper that closes while the arm keeps still is among them.
    """
    if len(starts) <= most:
        return list(starts)
    spans = (recordings[n].observation[start : start + steps + 1, entries] for n, start in starts)
    motion = np.nan_to_num([np.ptp(span, axis=0) for span in spans])
    ranks = (-motion).argsort(axis=0, kind="stable").argsort(axis=0)
    turns = np.where(motion > 0, ranks, len(starts)).min(axis=1)
    return sorted(starts[index] for index in turns.argsort(kind="stable")[:most])


def numbered(labels: Sequence[tuple[int, int]]) -> Array:
    """Return a number from 0 for each (recording, stretch) pair, the same for equal ones."""
    return np.unique(np.array(labels), axis=0, return_inverse=True)[1].ravel()


def least_errors(motion: Array) -> Array:
    """Return the smallest error that matters in each entry of (steps, windows, entries) motion."""
    return _LEAST_ERROR * motion.std(axis=(0, 1)) + 1e-4


def typical(errors: Array, least: Array | float) -> Array:
    """Return the scale of each entry's errors, which are (steps, windows, entries)."""
    return np.maximum(2 * np.median(np.abs(errors), axis=(0, 1)), least)


class Windows:
    """Args:
    playback: the simulations, which hold what was cut from the recordings.
    starts: the (recording, step) pair of each window.
    play: gives what `playback.play` would, perhaps from other processes.

    Attributes:
        start, measured: the recorded observations, (window, entry) and (step, window, entry).
        blocks: for each window, the number of a group whose errors may be alike.
    """

    def __init__(
        self,
        playback: Playback,
        starts: Sequence[tuple[int, int]],
        play: Callable[[Array], Array],
    ) -> None:
        self._playback = playback
        self._play = play
        self.engine = playback.env.engine
        self._known: collections.OrderedDict[bytes, Array] = collections.OrderedDict()
        steps = playback.cuts.steps
        self.start = playback.cuts.seen[-steps - 1]
        self.measured = playback.cuts.seen[-steps:]
        labels = [(number, start // max(BLOCK_STEPS, steps)) for number, start in starts]
        self.blocks = numbered(labels)

    def at_middle(self, terms: Randomization) -> Array:
        """Return the simulated (steps, windows, entries), with each term at its median."""
        row = self._row({name: term.middle for name, term in terms.items()})
        return self._playback.play(row[None])[0]

    def errors(self, each: Sequence[Mapping[str, float]]) -> Array:
        """Return simulated less measured for each set of values, (sets, steps, windows, entries).

        Where nothing was measured, the error is zero.
        """
        rows = [self._row(values) for values in each]
        new = {row.tobytes(): row for row in rows if row.tobytes() not in self._known}
        if new:
            simulated = self._play(np.array(list(new.values())))
            self._known |= zip(new, np.nan_to_num(simulated - self.measured), strict=True)
        found = np.array([self._known[row.tobytes()] for row in rows])
        for row in rows:
            self._known.move_to_end(row.tobytes())
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return found

    def errors_if_right(self, values: Mapping[str, float], noise: Array) -> Array:
        """Return the errors that sensor noise alone would leave, if the robot were this simulator.

        `noise` is each entry's standard deviation. It spoils both the starts and the comparison.
        """
        random = np.random.default_rng(0)
        cuts = self._playback.cuts
        row = self._row(values)[None]
        noisy: Cuts = dataclasses.replace(cuts, seen=random.normal(cuts.seen, noise))
        errors = self._playback.play(row, noisy)[0] - self._playback.play(row)[0]
        return np.where(np.isnan(self.measured), 0.0, random.normal(errors, noise))

    def _row(self, values: Mapping[str, float]) -> Array:
        fields = self._playback.env.parameter_layout.fields
        return np.array([values[f.name] for f in fields for _ in f.entries], dtype=float)
