"""Behaviour cloning: regress the actor on the residuals that demonstrations imply."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.settings import within
from residual_rl.learn.adam import Adam
from residual_rl.learn.buffers.trajectories import Trajectory
from residual_rl.learn.learner import Learner

USUAL_UPDATES = 4000
_CHECKS = 20
_MOST_CHECKED = 20_000
# A tanh that is driven all the way to its limit has no slope left for later learning.
_LARGEST_TARGET = 0.98


@dataclass(frozen=True, kw_only=True)
class CloningSettings:
    """conf/train.yaml has the meanings."""

    updates: int | None = within(0, default=None)
    batch_size: int = within(1, 65_536, default=256)
    learning_rate: float = within(0.0, default=2e-3)
    validation: float = within(0.0, 0.9, default=0.1)


def split(count: int, share: float, random: np.random.Generator) -> tuple[list[int], list[int]]:
    """Return the episodes to learn from, and those held out. Steps of one are too alike to part."""
    order = random.permutation(count).tolist()
    held_out = min(round(share * count), count - 1)
    return order[held_out:], order[:held_out]


def clone(
    learner: Learner, shown: Sequence[Trajectory], settings: CloningSettings
) -> dict[str, float]:
    """Keep the weights that did best on the held-out episodes, or else the last."""
    actor = learner.actor
    inputs = learner.inputs
    updates = settings.updates or 0
    random = np.random.default_rng(learner.seed)
    taught, held_out = split(len(shown), settings.validation, random)

    def examples(chosen: list[int]) -> tuple[Tensor, Tensor]:
        states = learner.tensor(np.concatenate([shown[i].states[:-1] for i in chosen]))
        targets = learner.tensor(np.concatenate([shown[i].residuals for i in chosen]))
        return states, targets.clamp(-_LARGEST_TARGET, _LARGEST_TARGET)

    def error(states: Tensor, targets: Tensor) -> Tensor:
        gaps = (actor(inputs.features(states)) - targets).square().mean(dim=1)
        return (inputs.gate(states) * gaps).mean()

    states, targets = examples(taught)
    judged = [part[:_MOST_CHECKED] for part in examples(held_out or taught)]
    optimizer = Adam(actor.parameters())
    best = np.inf
    weights = {}
    for update in range(1, updates + 1):
        optimizer.rate = settings.learning_rate * (1 - (update - 1) / updates)
        rows = torch.as_tensor(random.integers(len(states), size=settings.batch_size))
        batch = states[rows], targets[rows]
        inputs.spread_over_transforms(*batch)
        optimizer.descend(error(*batch), 1.0)
        checked = held_out and update % max(updates // _CHECKS, 1) == 0
        if (checked or update == updates) and (loss := error(*judged).item()) < best:
            best = loss
            weights = {k: v.clone() for k, v in actor.state_dict().items()}
    learner.take_weights(weights)
    figures = {"cloning_error": error(states[:_MOST_CHECKED], targets[:_MOST_CHECKED]).item()}
    return figures | ({"cloning_validation_error": best} if held_out else {})
