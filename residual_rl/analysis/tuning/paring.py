"""Changes little: puts back each number whose change earns nothing, and rounds the others.

A search moves every number, most of them by chance, and it will use whatever the simulator gets
wrong. A change that cannot be shown to help is therefore all risk.

All changes are measured at once, as in a factorial experiment. Each episode is played with a random
half of them, and again with the other half. The differences are regressed on which half had which.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Scores, score, with_diverged_last
from residual_rl.analysis.tuning.costs import episode_costs, paired_costs, play_candidates
from residual_rl.analysis.tuning.spaces import ParameterSpace, rounded
from residual_rl.analysis.tuning.tuner import Tuner
from residual_rl.config.search import Change
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.progress import progress_bar

_BLOCKS = 6
# After each block, a change is put back unless it earns some standard errors. That bar rises from
# the first to one that this many useless changes pass by chance, however many there are.
_FIRST_EVIDENCE = -0.6
_KEPT_BY_CHANCE = 0.25
_PLAIN_EVIDENCE = 3.0
_SMALLEST_BLOCK = 16
_LARGEST_BLOCK = 256
_LARGEST_CHECK = 1024  # episodes on which the changes that are kept must do as well as all
_BLOCKS_IN_A_SEARCH = 10
# Shares of what all changes earn together: the least that one must, and the most to give up.
_LEAST_EARNING = 0.02
_LARGEST_LOSS = 0.04
# A loss of this many standard errors is looked at again on new episodes, and must then reach this.
_SUSPECTED_LOSS = 1.0
_SHOWN_LOSS = 2.0
_ROUNDING = 0.1  # of a change; a number gets a third digit if two would lose more
_FEW = 1 / 3  # of the changes
_FURTHER_BLOCKS = 4
_WIDEST_STEP = 2.0
_Z = 1.96


def most_episodes(searched: int) -> int:
    """Return about how many episodes it takes at most to pare a search of `searched` episodes."""
    return (_BLOCKS + _FURTHER_BLOCKS) * _block(searched) + 4 * _block(searched, _LARGEST_CHECK)


def pared(
    player: Player, tuner: Tuner, space: ParameterSpace, may_search_on: Callable[[], bool]
) -> tuple[Adaptation, list[Change]]:
    """Return the search's best controller with as few changes as will do, and those changes.

    `may_search_on` says whether the few changes that are left may move further.
    """
    paring = _Paring(player, tuner, space)
    paring.put_back_the_useless()
    few = paring.searched_further() if may_search_on() else None
    if few is not None:
        few.put_back_the_useless()
        few.restore_while_worse()
        if not paring.is_worse(few.adaptation(few.kept)):
            return few.adaptation(few.kept), few.changes()
    paring.restore_while_worse()
    return paring.adaptation(paring.kept), paring.changes()


def unpared(player: Player, tuner: Tuner, space: ParameterSpace) -> tuple[Adaptation, list[Change]]:
    """Return the search's best controller with every change, and those changes.

    This is for a pared one that breaks a limit. What keeps to a limit often earns nothing else.
    """
    paring = _Paring(player, tuner, space)
    paring.measure()
    return paring.adaptation(paring.kept), paring.changes()


def _block(searched: int, largest: int = _LARGEST_BLOCK) -> int:
    return int(np.clip(searched // _BLOCKS_IN_A_SEARCH, _SMALLEST_BLOCK, largest))


class _Paring:
    """`kept` is the (parameters,) mask of those that keep their new value."""

    def __init__(self, player: Player, tuner: Tuner, space: ParameterSpace) -> None:
        self._player = player
        self._tuner = tuner
        self._space = space
        self._block = _block(tuner.episodes)
        given = Adaptation(tuner.controller_spec.original_params)
        self._old = space.values_in(given)
        self._new = space.allowed(_short(space.values_in(tuner.best), self._old))
        self._distances = np.abs(space.point(tuner.best) - space.point(given))
        self._changed = self._new != self._old
        self.kept = self._changed.copy()
        self._restored = np.zeros_like(self.kept)
        # For each pair of plays: +1 or -1 by which had a change, and 0 where neither had.
        self._signs = np.zeros((0, len(self._old)))
        # And by how much the first was better: in cost, in the objective, and in time to settle.
        self._gains = np.zeros((0, 3))
        self._checks: list[tuple[Array, Scores]] = []  # seeds, and their scores with every change

    def adaptation(self, masks: Array) -> Adaptation:
        values = np.where(masks, self._new, self._old)
        return self._space.with_values(self._tuner.controller_spec.adaptation, values)

    def put_back_the_useless(self) -> None:
        needed = NormalDist().inv_cdf(1 - _KEPT_BY_CHANCE / max(self._changed.sum(), 2))
        with progress_bar("putting back what earns nothing", _BLOCKS, "block") as bar:
            for done, least in enumerate(np.linspace(_FIRST_EVIDENCE, needed, _BLOCKS)):
                if (self._evidence()[self.kept] >= _PLAIN_EVIDENCE).all():
                    bar.total = done
                    break
                self.measure()
                self._put_back_below(least)
                bar.update()

    def searched_further(self) -> "_Paring | None":
        """If few changes are left, let them make up for the others, with longer steps."""
        left = self.kept.sum()
        changed = self._changed.sum()
        if not 0 < left <= _FEW * changed:
            return None
        space = self._space.narrowed(self.kept, min(np.sqrt(changed / left), _WIDEST_STEP))
        tuner = self._tuner.moved_to(self.adaptation(self.kept), space)
        episodes = _FURTHER_BLOCKS * self._block
        with progress_bar("retuning the few that matter", episodes, "episode") as bar:
            while tuner.episodes < self._tuner.episodes + episodes:
                before = tuner.episodes
                tuner.step(self._player)
                bar.update(tuner.episodes - before)
        return _Paring(self._player, tuner, space)

    def measure(self) -> None:
        tuner = self._tuner
        spec = self._player.spec
        pairs = self._block // 2
        signs = tuner.random.choice([-1.0, 1.0], (pairs, len(self.kept))) * self.kept
        masks = np.stack([signs > 0, signs < 0], axis=1).reshape(2 * pairs, -1)
        seeds = np.repeat(tuner.more_seeds(pairs), 2)
        played = play_candidates(self._player, tuner.controller_spec, self.adaptation, masks, seeds)
        (scores,) = with_diverged_last(played)
        objective = scores.of(spec.objective)
        figures = np.column_stack([-episode_costs(scores, spec), objective, -scores.settle_seconds])
        self._signs = np.vstack([self._signs, signs])
        self._gains = np.vstack([self._gains, figures[0::2] - figures[1::2]])

    def _put_back_below(self, evidence: float) -> None:
        earnings, errors = self._earnings()
        matters = earnings[:, 0] + errors[:, 0] >= _LEAST_EARNING * self._whole_gain()
        self.kept &= matters & (self._evidence() >= evidence)

    def restore_while_worse(self) -> None:
        """Changes that each earn little may earn much together, or may keep to a limit."""
        if (self.kept == self._changed).all():
            return
        promise = self._evidence() + self._distances / self._distances.std().clip(1e-9)
        waiting = [one for one in np.argsort(-promise) if self._changed[one] and not self.kept[one]]
        count = 1
        while waiting and self.is_worse(self.adaptation(self.kept)):
            self._restored[waiting[:count]] = True
            self.kept |= self._restored
            del waiting[:count]
            count *= 3

    def changes(self) -> list[Change]:
        earnings, errors = self._earnings()
        return [
            Change(
                name=self._space.names[one],
                before=float(self._old[one]),
                after=float(self._new[one]),
                earns=float(earnings[one, 1]),
                give_or_take=float(_Z * errors[one, 1]),
                sooner_s=float(earnings[one, 2]),
                in_a_group=bool(self._restored[one]),
            )
            for one in np.argsort(-earnings[:, 0])
            if self.kept[one]
        ]

    def _scores(self, seeds: Array, adaptation: Adaptation) -> Scores:
        controller_spec = self._tuner.controller_spec.adapted(adaptation)
        return score(self._player, controller_spec, None, seeds)

    def is_worse(self, adaptation: Adaptation) -> bool:
        """Whether a controller does measurably worse than the one with every change."""
        losses = np.zeros(0)
        for look, evidence in enumerate((_SUSPECTED_LOSS, _SHOWN_LOSS)):
            seeds, with_all = self._check(look)
            scores = self._scores(seeds, adaptation)
            if scores.limit_excess > with_all.limit_excess:
                return True
            own, others = paired_costs(scores, with_all, self._player.spec)
            losses = np.append(losses, own - others)
            error = losses.std() / np.sqrt(len(losses))
            if losses.mean() <= max(evidence * error, _LARGEST_LOSS * self._whole_gain()):
                return False
        return True

    def _check(self, look: int) -> tuple[Array, Scores]:
        """Where failures are rare, only the episodes that the search found hard can show a loss."""
        if look == len(self._checks):
            episodes = _block(self._tuner.episodes, _LARGEST_CHECK)
            seeds = self._tuner.more_seeds(episodes, with_hard_ones=True)
            self._checks.append((seeds, self._scores(seeds, self.adaptation(self._changed))))
        return self._checks[look]

    def _earnings(self) -> tuple[Array, Array]:
        """Return the (parameters, 3) gains that each change brings, and their standard errors."""
        signs = self._signs
        gains = self._gains
        inverse = np.linalg.inv(signs.T @ signs + np.eye(signs.shape[1]))
        earnings = inverse @ signs.T @ gains
        freedom = len(gains) - self._changed.sum()
        if freedom > self._changed.sum():
            variance = np.square(gains - signs @ earnings).sum(axis=0) / freedom
        else:  # so few pairs can be fitted to anything
            variance = np.square(gains).sum(axis=0) / max(len(gains), 1)
        return earnings, np.sqrt(np.outer(np.diag(inverse), variance))

    def _evidence(self) -> Array:
        earnings, errors = self._earnings()
        return earnings[:, 0] / (errors[:, 0] + 1e-12)

    def _whole_gain(self) -> float:
        return max(float(self._earnings()[0][self.kept, 0].sum()), 1e-12)


def _short(values: Array, old: Array) -> Array:
    two = rounded(values, 2)
    three = rounded(values, 3)
    short = np.where(np.abs(two - values) <= _ROUNDING * np.abs(values - old), two, three)
    return np.where(three == rounded(old, 3), old, short)
