"""Probes each of a base's numbers, so that a search skips the idle and steps gently on the touchy.

The effect of a number is measured without a simulator, by showing recorded episodes to the changed
base. Steps of equal effect are then tried in simulation, and shrink until the base survives them.
"""

import functools

import numpy as np

from residual_rl.analysis.playing import Played, Player, Wave
from residual_rl.analysis.scoring import Scores, gathered
from residual_rl.analysis.tuning.costs import paired_costs, play_candidates
from residual_rl.analysis.tuning.spaces import ParameterSpace
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.forgiving import forgiving_call
from residual_rl.core.progress import warn
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.spec import TaskSpec

_EPISODES = 48
_MEASURING_STEPS = 1000
_STEPS_TO_CALL_IT_IDLE = 4000
_NUMBERS_AT_ONCE = 20_000_000
_SIZES = np.array([1 / 25, 1 / 5, 1.0])  # of the widest step
# What one step of each number may do to the action, in its standard deviations.
_EFFECTS = (1.0, 0.55, 0.3, 0.15, 0.075, 0.04, 0.02)
_LEAST_DEVIATION = 0.05  # of half an action's range, for an entry that the base hardly moves
# Candidates must keep this share of the base's successes, or else beat it this often.
_KEPT_SUCCESS = 0.6
_BEATS = 0.2
_ENOUGH_SUCCESS = 0.25
_NUDGED = 3
_ROUNDING = 1e-3


class Sensitivity:
    """How a base's action answers each of its parameters, on a wave of its own episodes.

    Args:
        player: the simulations.
        controller_spec: the base.
        seed: chooses the episodes.

    Attributes:
        live: the parameters that make a difference to some action.
    """

    def __init__(self, player: Player, controller_spec: ControllerSpec, seed: int) -> None:
        self._player = player
        self._controller_spec = controller_spec
        self._seeds = episode_seeds("probe", seed, np.arange(min(player.count, _EPISODES)))
        self._random = np.random.default_rng(self._seeds[:1])
        space = ParameterSpace(controller_spec)
        (played,) = player.play([Wave(controller_spec, None, self._seeds, traced=True)])
        self._scores = gathered([played.columns], player.spec)
        self._episodes = _failures_and_successes_in_turn(played)
        commands = played.series["command"]
        ran = np.arange(len(commands))[:, None] < played.lengths
        least = _LEAST_DEVIATION * player.spec.action_half_range
        self._deviation = np.maximum(commands[ran].std(axis=0), least)
        unfaithful = () if self._copy_is_faithful() else controller_spec.base.rewritten
        if unfaithful:
            warn(
                "The numbers in the controller's source are left alone, as a copy of that source "
                "gives other commands than the controller. Put it in a file of its own."
            )
        self.live = self._live_among([name for name in space.names if name not in unfaithful])

    def space(self, spread: float) -> ParameterSpace:
        """Return the live parameters, in units in which the base survives steps of `spread`."""
        space = ParameterSpace(self._controller_spec, dict.fromkeys(self.live, 1.0))
        if not self.live or self._survives(space, spread):
            return space
        effects = [self._effects(self.live, size * spread, _MEASURING_STEPS) for size in _SIZES]
        curves = np.log(np.maximum.accumulate(effects, axis=0).T + 1e-9 * _SIZES)
        for effect in _EFFECTS:
            units = [np.exp(np.interp(np.log(effect), curve, np.log(_SIZES))) for curve in curves]
            space = ParameterSpace(self._controller_spec, dict(zip(self.live, units, strict=True)))
            if self._survives(space, spread):
                break
        return space

    def _copy_is_faithful(self) -> bool:
        """The slightest change to a number runs the copy. One of a few such must change nothing."""
        base = self._controller_spec.base
        params = self._controller_spec.base_params
        names = [name for name in base.rewritten if not base.tunables[name].whole][:_NUDGED]
        if not names:
            return True
        space = ParameterSpace(self._controller_spec, dict.fromkeys(names, 1.0))
        given = np.array([params[name] for name in names])
        rows = np.vstack([given, given + np.diag(np.spacing(given))])
        actions = self._replayed(space, rows, self._episodes[0][:_MEASURING_STEPS])
        moves = np.abs(actions[:, 1:] - actions[:, :1]) / self._deviation
        return bool(moves.max(axis=(0, 2)).min() < _ROUNDING)

    def _live_among(self, names: list[str]) -> list[str]:
        """Most show at once. The others get the ends of their ranges, on more episodes."""
        idle = names
        for step, steps in ((0.2, _MEASURING_STEPS // 4), (1.0, _STEPS_TO_CALL_IT_IDLE)):
            effects = self._effects(idle, step, steps) if idle else ()
            idle = [name for name, effect in zip(idle, effects, strict=True) if not effect]
        return [name for name in names if name not in idle]

    def _effects(self, names: list[str], step: float, steps: int) -> Array:
        """Return how far each parameter moves the action, if it moves by a share of its range."""
        space = ParameterSpace(self._controller_spec, dict.fromkeys(names, 1.0))
        adaptation = self._controller_spec.adaptation
        moves = step * np.vstack([np.eye(len(names)), -np.eye(len(names))])
        moved = space.values_at(space.point(adaptation) + moves)
        given = np.array([self._controller_spec.base_params[name] for name in names])
        rows = np.vstack([given, np.where(moves != 0, moved, given)])
        squares = []
        for observations in self._episodes:
            actions = self._replayed(space, rows, observations[:_MEASURING_STEPS])
            change = (actions[:, 1:] - actions[:, :1]) / self._deviation
            squares += list(np.square(change).sum(axis=2))
            if len(squares) >= steps:
                break
        return np.sqrt(np.mean(squares, axis=0)).reshape(2, -1).max(axis=0)

    def _replayed(self, space: ParameterSpace, rows: Array, observations: Array) -> Array:
        """Return the (steps, rows, entries) actions of the base with each row of values."""
        controller_spec = self._controller_spec
        spec = self._player.spec
        at_once = max(_NUMBERS_AT_ONCE // (spec.episode_steps * spec.observation.size), 1)
        parts = []
        for first in range(0, len(rows), at_once):
            values = rows[first : first + at_once]
            params = space.with_values(controller_spec.adaptation, values).base_params
            base = controller_spec.base(spec, len(values), params)
            shown = (np.tile(observation, (len(values), 1)) for observation in observations)
            parts.append([forgiving_call(base, batch)[0] for batch in shown])
        return np.concatenate(parts, axis=1)

    def _survives(self, space: ParameterSpace, spread: float) -> bool:
        adaptation = self._controller_spec.adaptation
        point = space.point(adaptation)
        points = self._random.normal(point, spread, (len(self._seeds), len(point)))
        adapt = functools.partial(space.applied, adaptation)
        scores = play_candidates(self._player, self._controller_spec, adapt, points, self._seeds)
        return _holds_up(scores, self._scores, self._player.spec)


def _holds_up(candidates: Scores, base: Scores, spec: TaskSpec) -> bool:
    if spec.by_success and base.success.mean() >= _ENOUGH_SUCCESS:
        return bool(candidates.success.mean() >= _KEPT_SUCCESS * base.success.mean())
    own, others = paired_costs(candidates, base, spec)
    return bool((own <= others).mean() >= _BEATS)


def _failures_and_successes_in_turn(played: Played) -> list[Array]:
    """Return each episode's observations. Some branches of a controller run only when it fails."""
    success = played.columns["success"]
    turns = np.where(success, np.cumsum(success) - 0.5, np.cumsum(~success))
    observations = played.series["observation"]
    return [observations[: played.lengths[row], row] for row in np.argsort(turns)]
