"""Asks a base that may break, because training has changed its parameters or what it reads."""

import contextlib

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.base_policy import BasePolicy


def forgiving_call(base: BasePolicy, observation: Array) -> tuple[Array, Array]:
    """Advance a base by one (batch, entries) observation, and let no error of its own through.

    Returns:
        Its (batch, action entries) actions, and the (batch,) mask of the entries on which it raised
        an error or gave no finite action. Those get the task's idle action.
    """
    base.marks_errors = True
    is_separable = type(base).snapshot is BasePolicy.snapshot
    before = base.snapshot() if is_separable else None
    with np.errstate(all="ignore"):
        try:
            actions = base(observation)
        except (Exception, SystemExit):
            actions = np.full((base.count, base.spec.action.size), np.nan)
            if before is not None:
                _ask_one_by_one(base, before, observation, actions)
    broken = ~np.all(np.isfinite(actions), axis=1)
    if broken.any():
        actions = np.where(broken[:, None], base.spec.idle_action, actions)
    return actions, broken


def _ask_one_by_one(base: BasePolicy, before: State, observation: Array, actions: Array) -> None:
    """Take the step again for each entry alone, so that one bad entry does not fail the others."""
    for row in range(base.count):
        own = slice(row, row + 1)
        params = {name: values[own] for name, values in base.params.items()}
        with contextlib.suppress(Exception, SystemExit):
            alone = type(base)(base.spec, 1, params)
            alone.restore({name: values[own] for name, values in before.items()})
            actions[own] = alone(observation[own])
            for name, values in alone.state.items():
                base.state[name][own] = values
