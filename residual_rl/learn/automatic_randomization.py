"""Automatic domain randomization (Akkaya et al., 2019): ranges grow while the policy copes.

Half the episodes hold one term at one end of its range. An end moves out when those succeed often,
and back, though never within the declared range, when they do not.
"""

from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.task.randomization import Randomization, Term

_AT_AN_END = 0.5
_NOTCHES = 8


@dataclass(frozen=True, kw_only=True)
class AdrSettings:
    """conf/train.yaml has the meanings."""

    enabled: bool = False
    success: float = within(0.0, 1.0, default=0.7)
    episodes: int = within(1, 100_000, default=40)
    most: float = within(1.0, 100.0, default=4.0)

    def widest(self, terms: Randomization) -> Randomization:
        """Return the terms at their limits, for which the simulations must have room."""
        if not self.enabled:
            return terms
        names = _ranged(terms)
        if not names:
            raise UserError("adr needs a term with low and high; choose a randomization")
        return {**terms, **{name: terms[name].widened(self.most) for name in names}}


def _ranged(terms: Randomization) -> list[str]:
    return [name for name, term in terms.items() if term.low is not None]


class AutomaticRandomization:
    """An end is numbered 2 * term for a low one, and one more for a high one."""

    def __init__(
        self, settings: AdrSettings, terms: Randomization, layout: Layout, count: int
    ) -> None:
        self._settings = settings
        self._layout = layout
        self._terms = {name: terms[name] for name in _ranged(terms)}
        sizes = settings.most ** np.linspace(0, 1, _NOTCHES + 1)
        ends = [
            np.array([t.widened(size).support for size in sizes]).T for t in self._terms.values()
        ]
        self._ladders = [list(dict.fromkeys(end.tolist())) for pair in ends for end in pair]
        self._movable = np.flatnonzero([len(ladder) > 1 for ladder in self._ladders])
        self._notch, self._played, self._won = np.zeros((3, len(self._ladders)), dtype=np.int64)
        self._testing = np.full(count, -1)

    def terms(self) -> dict[str, Term]:
        """Return the adjustable terms, with the ranges that they have reached."""
        ends = [ladder[notch] for ladder, notch in zip(self._ladders, self._notch, strict=True)]
        pairs = zip(self._terms.items(), ends[::2], ends[1::2], strict=True)
        return {name: term.between(low, high) for (name, term), low, high in pairs}

    def parameters(self, seeds: Array) -> Array:
        """Return the parameters of new episodes, with NaN where the environment is to draw."""
        draws = Draws(seeds)
        values = np.full((len(seeds), self._layout.size), np.nan)
        testing = self._ends_tested_by(seeds)
        for number, (name, term) in enumerate(self.terms().items()):
            own = values[:, self._layout[name]]
            own[...] = term.draw(draws, f"randomization/{name}", own.shape[1])
            for side, end in enumerate(term.support):
                own[testing == 2 * number + side] = end
        return values

    def begin(self, mask: Array, seeds: Array) -> None:
        """Note that the simulations in `mask` have begun episodes with these seeds' parameters."""
        self._testing[mask] = self._ends_tested_by(seeds)

    def _ends_tested_by(self, seeds: Array) -> Array:
        if not len(self._movable):
            return np.full(len(seeds), -1)
        chance, which = Draws(seeds).uniform("widening", 2).T  # the name seeds the draws: it stays
        chosen = self._movable[(which * len(self._movable)).astype(int)]
        return np.where(chance < _AT_AN_END, chosen, -1)

    def record(self, ended: Array, success: Array) -> None:
        """Count the episodes that `ended`. Both are (batch,)."""
        counted = ended & (self._testing >= 0)
        np.add.at(self._played, self._testing[counted], 1)
        np.add.at(self._won, self._testing[counted], success[counted])

    def move_ends(self) -> None:
        """Move each end that has had enough episodes."""
        for end in np.flatnonzero(self._played >= self._settings.episodes):
            share = self._won[end] / self._played[end]
            move = int(share >= self._settings.success) - int(share < self._settings.success / 2)
            self._notch[end] = np.clip(self._notch[end] + move, 0, len(self._ladders[end]) - 1)
            self._played[end] = self._won[end] = 0
            self._testing[self._testing == end] = -1  # those under way have the old value

    def state(self) -> State:
        """Return where each range's ends are, and their counts, for a checkpoint."""
        return {
            name: getattr(self, f"_{name}").copy() for name in ("notch", "played", "won", "testing")
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        for name, values in state.items():
            getattr(self, f"_{name}")[...] = values
