"""One episode as a file holds it, before it is matched to any task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.channels import MAX_VALUES

FLAT = "observation"  # the key of an observation that has no parts
MAX_EXPANDED_BYTES = 20_000_000_000
MAX_RATIO = 200
ANY_RATIO_BYTES = 100_000_000


@dataclass(frozen=True, kw_only=True)
class Demonstration:
    """Each part of `observation` has a row for every action, and often a final one.

    What the file does not say is None or empty.
    total_reward: for a file that has the return and not each step's reward.
    action_parts: the shape of each part of an action that has several. `action` has them flat.
    skipped: fields that were left unread, such as pickles.
    images: the task's cameras at each observation, as (rows, 64, 64, channels) bytes.
    """

    name: str
    observation: dict[str, Array]
    action: Array
    reward: Array | None = None
    total_reward: float | None = None
    terminated: bool = False
    success: bool | None = None
    seed: int | None = None
    frame_skip: int | None = None
    control_period_s: float | None = None
    observation_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()
    action_parts: dict[str, list[int]] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()
    images: Array | None = None

    def __post_init__(self) -> None:
        rewards = {} if self.reward is None else {"reward": self.reward}
        for part, values in [*self.observation.items(), ("action", self.action), *rewards.items()]:
            if values.dtype.kind not in "fiub" or not values.ndim:
                raise self._fault(f"its {part} is not a series of numbers")
            sound = np.isfinite(values)
            if not sound.all():
                raise self._fault(
                    f"its {part} is NaN or infinite at step {np.argwhere(~sound)[0, 0]}"
                )
        if not self.action.size:
            raise self._fault("it has no actions")
        rows = {len(values) for values in self.observation.values()}
        if len(rows) > 1 or not rows <= {self.steps, self.steps + 1}:
            counts = " and ".join(map(str, sorted(rows)))
            raise self._fault(f"it has {self.steps} actions for {counts} observations")
        if self.reward is not None and self.reward.shape != (self.steps,):
            raise self._fault(f"it has {self.steps} actions for {self.reward.size} rewards")
        for part in ("total_reward", "control_period_s", "frame_skip"):
            if not math.isfinite(getattr(self, part) or 0):
                raise self._fault(f"its {part} is not a finite number")

    @property
    def steps(self) -> int:
        """The number of actions."""
        return len(self.action)

    @property
    def has_final(self) -> bool:
        """Whether there is an observation after the last action."""
        return any(len(values) > self.steps for values in self.observation.values())

    @property
    def returned(self) -> float | None:
        """The episode's return, or None if the file does not give it."""
        return self.total_reward if self.reward is None else float(self.reward.sum(dtype=float))

    @property
    def shapes(self) -> dict[str, list[int]]:
        """The shape of one step of each part of the observation."""
        return {key: list(values.shape[1:]) for key, values in self.observation.items()}

    def _fault(self, cause: str) -> UserError:
        return UserError(f"{self.name}: {cause}. Repair that episode, or leave it out")


def joined_actions(name: str, parts: Mapping[str, Array]) -> dict[str, Any]:
    """Return the `action` and `action_parts` of the episode `name`, from (steps, ...) arrays."""
    if len({values.shape[:1] for values in parts.values()}) != 1:
        raise UserError(
            f"{name}: its actions hold no numbers, or parts of different lengths. Repair that "
            "episode, or leave it out"
        )
    if list(parts) == [FLAT]:
        return {"action": parts[FLAT]}
    flat = [values.reshape(len(values), math.prod(values.shape[1:])) for values in parts.values()]
    shapes = {key: list(values.shape[1:]) for key, values in parts.items()}
    return {"action": np.hstack(flat), "action_parts": shapes}


def show_shapes(shapes: dict[str, list[int]]) -> str:
    """Return named shapes as words, for a message."""
    return ", ".join(f"{key} {shape}" for key, shape in shapes.items()) or "nothing"


def check_size(where: object, shape: Sequence[int]) -> None:
    """Call this before reading one field of one episode."""
    if math.prod(shape) > MAX_VALUES:
        raise UserError(
            f"{where} has an episode of shape {list(shape)}, and the limit is {MAX_VALUES:,} "
            "values; split it, or leave out its images"
        )


def check_expansion(where: object, stored: int, expanded: int) -> None:
    """Raise `UserError` if a file of `stored` bytes unpacks to more bytes than the limits allow."""
    allowed = min(max(MAX_RATIO * stored, ANY_RATIO_BYTES), MAX_EXPANDED_BYTES)
    if expanded > allowed:
        raise UserError(
            f"{where} expands from {stored:,} to {expanded:,} bytes, past the limit of "
            f"{MAX_RATIO} times or {MAX_EXPANDED_BYTES:,} bytes; split it, or save it uncompressed"
        )
