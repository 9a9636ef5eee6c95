"""Plays recorded commands in a batch of simulations, from recorded states."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv


@dataclass(frozen=True)
class Cuts:
    """The same number of steps from each of several places in some recordings.

    Attributes:
        seen, sent: observations and commands, as (steps, windows, entries). Both begin with the
            `lead` steps before the window, and `seen` has one step more.
        seeds: of the windows' episodes.
        parameters: (windows, parameters), those that a recording shows, and otherwise NaN.
        lead: None if each window starts from its episode's seed, and not from a recorded state.
    """

    seen: Array
    sent: Array
    seeds: Array
    parameters: Array
    lead: int | None

    @property
    def steps(self) -> int:
        """How many of the steps are simulated."""
        return len(self.sent) - (self.lead or 0)

    @classmethod
    def of(
        cls,
        env: "BatchEnv",
        recordings: Sequence[Recording],
        starts: Sequence[tuple[int, int]],
        steps: int,
        lead: int | None,
    ) -> "Cuts":
        """Return `steps` steps from each (recording, step) pair, for a batch to play."""
        layout = env.parameter_layout
        seen = []
        sent = []
        parameters = np.full((len(starts), layout.size), np.nan)
        for window, (number, start) in enumerate(starts):
            one = recordings[number]
            rows = np.arange(start - (lead or 0), start + steps + 1)
            seen.append(one.observation[np.clip(rows, 0, len(one.command))])
            seen[-1][rows > len(one.command)] = np.nan
            sent.append(one.command[np.clip(rows[:-1], 0, len(one.command) - 1)])
            if one.seed is not None or env.lead_in:
                sent[-1][rows[:-1] < 0] = env.spec.idle_action
            for name in one.parameters.keys() & set(layout.names):
                parameters[window, layout[name]] = one.parameters[name]
        seeds = np.array([recordings[number].seed or 0 for number, _ in starts], dtype=np.uint64)
        return cls(np.stack(seen, axis=1), np.stack(sent, axis=1), seeds, parameters, lead)


class Playback:
    """A batch with room for some whole number of copies of the windows."""

    def __init__(self, env: "BatchEnv", cuts: Cuts) -> None:
        self.env = env
        self.cuts = cuts
        self._copies = env.count // len(cuts.seeds)
        rig = env.task.rig()
        unread = [f"joint_position.{name}" for name in (rig.unread if rig else ())]
        self._inferred = env.spec.observation.indices(unread)

    def play(self, rows: Array, cuts: Cuts | None = None) -> Array:
        """Return what each row of parameters makes of the windows: (rows, steps, windows, entries).

        `cuts` may take the place of the usual ones, if they have the same shapes.
        """
        firsts = range(0, len(rows), self._copies)
        groups = (rows[first : first + self._copies] for first in firsts)
        return np.concatenate([self._side_by_side(group, cuts or self.cuts) for group in groups])

    def _side_by_side(self, rows: Array, cuts: Cuts) -> Array:
        env = self.env
        lead = cuts.lead or 0
        count = len(cuts.seeds)
        used = np.arange(env.count) < len(rows) * count
        known = np.tile(cuts.parameters, (len(rows), 1))
        parameters = np.where(np.isnan(known), np.repeat(rows, count, axis=0), known)
        env.reset(used, np.tile(cuts.seeds, len(rows)), parameters)
        sent = np.tile(cuts.sent, (1, self._copies, 1))
        if cuts.lead is not None:
            first = self._first_step(rows, lead)
            states = np.tile(cuts.seen[first : lead + 1], (1, self._copies, 1))
            # A handle's reading also holds how far its furniture stands from the model's place.
            states[..., self._inferred] -= (env.observation - env.truth)[:, self._inferred]
            env.resume(np.where(np.isnan(states), env.truth, states), sent[first:lead])
        seen = []
        for command in sent[lead:]:
            if cuts.lead is not None:  # a recording goes on where an episode would have ended
                env.running[...] = used
            env.step(command)
            seen.append(env.observation[used])
        return np.reshape(seen, (len(seen), len(rows), count, -1)).swapaxes(0, 1)

    def _first_step(self, rows: Array, lead: int) -> int:
        """A hand's earlier steps are dear to convert, so only those that matter are."""
        if not self.env.lead_in or self._copies > 1:
            return 0
        units = self.env.parameter_layout.units.values()
        delays = np.array([unit == "steps" for unit in units], dtype=bool)
        return max(lead - self.env.lead_in - math.ceil(rows[:, delays].sum()), 0)
