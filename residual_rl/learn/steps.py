"""What happened in a stretch of steps of a batch of simulations."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array


@dataclass(frozen=True)
class Moments:
    """What was read and true at some moments, and what the controller made of the reading."""

    observation: Array
    truth: Array
    parameters: Array
    features: Array
    base_action: Array
    phase: Array

    def __getitem__(self, index: int | slice | Array) -> "Moments":
        return Moments(*(column[index] for column in vars(self).values()))

    @classmethod
    def combined(cls, parts: Sequence["Moments"], join: Callable[..., Array]) -> "Moments":
        """Return the moments whose every array is `join` of those of the parts."""
        return cls(*map(join, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Steps:
    """Arrays are (time, batch, ...), unless said otherwise. An episode that ends is restarted.

    Attributes:
        before: the moment before each step.
        residual, command, jerk: as in `Decision`.
        reward, terminated, truncated, success, diverged: as in `Outcome`.
        cut: whether the episode was truncated only to put it out of step with the others.
        final: the last moment of each episode that ended, in the order of `np.nonzero(ended)`.
        upcoming: the moment after the last step, (batch, ...). It is empty unless it was asked for.
        noise: the exploration noise that each simulation carries on, (batch, entries).
    """

    before: Moments
    residual: Array
    command: Array
    jerk: Array
    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    diverged: Array
    cut: Array
    final: Moments
    upcoming: Moments
    noise: Array

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def ended(self) -> Array:
        """Whether each step was an episode's last."""
        return self.terminated | self.truncated

    def final_at(self, time: int) -> Moments:
        """Return the last moments of the episodes that this step ended."""
        ended = self.ended
        first = int(ended[:time].sum())
        return self.final[first : first + int(ended[time].sum())]

    @classmethod
    def joined(cls, parts: Sequence["Steps"]) -> "Steps":
        """Return the same stretch of neighbouring simulations as one."""
        if len(parts) == 1:
            return parts[0]
        times = np.concatenate([np.nonzero(part.ended)[0] for part in parts])
        final = Moments.combined([part.final for part in parts], np.concatenate)
        special = {
            "before": Moments.combined([part.before for part in parts], np.hstack),
            "final": final[np.argsort(times, kind="stable")],
            "upcoming": Moments.combined([part.upcoming for part in parts], np.concatenate),
            "noise": np.concatenate([part.noise for part in parts]),
        }
        plain = [field.name for field in dataclasses.fields(cls) if field.name not in special]
        columns = {name: np.hstack([getattr(part, name) for part in parts]) for name in plain}
        return cls(**(special | columns))  # type: ignore[arg-type]
