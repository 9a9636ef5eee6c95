"""Episodes as raw values. Features, rewards and normalization are derived when reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np

from residual_rl.core.arrays import Array

MAX_SHOWN_STEPS = 1_000_000  # of demonstrations, in one run


@dataclass(frozen=True)
class Episodes:
    """A batch of episodes, padded to one length. Most arrays are (episode, step, ...).

    An episode of `length` steps has `length + 1` rows: the last holds the final observation and
    what the base would have done there. `command` is what was sent after that row's observation,
    and `jerk` is that command's. `reward` is the task's, for the step that the command began.
    """

    observation: Array
    truth: Array
    base_action: Array
    phase: Array
    residual: Array
    command: Array
    jerk: Array
    reward: Array
    parameters: Array
    length: Array
    terminated: Array
    image: Array  # flat bytes; none if the actor sees no camera

    def select(self, indices: Array) -> "Episodes":
        """Return copies of some episodes."""
        return Episodes(*(getattr(self, one.name)[indices] for one in fields(self)))


@dataclass(frozen=True)
class Recording:
    """One recorded stretch of motion, with a row for each of the task's steps.

    `observation` has one row more than `command`, and NaN for entries that were not recorded.
    `seed` is that of the episode, if the recording begins at the start of one.
    With a `stride`, a row stands for that many steps, over which its command was held.
    `images` has the cameras' (64, 64, channels) bytes for each observation, if they were recorded.
    `outputs` has what the robot was sent for each command, by name, if that was recorded.
    `parameters` has the values of randomized terms that it is known to have, by name.
    """

    name: str
    observation: Array
    command: Array
    seed: int | None = None
    stride: int = 1
    images: Array | None = None
    outputs: Mapping[str, Array] = field(default_factory=dict)
    parameters: Mapping[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Trace:
    """A wave of simulated episodes, padded to the longest.

    Attributes:
        observation: (steps, episodes, entries), what the sensors gave before each command.
        truth: (steps + 1, episodes, entries), without noise or delay, and with the final state.
        command: (steps, episodes, entries).
        length: (episodes,), the steps that each took; zero for a simulation that was not in use.
        delay: (episodes,), the control steps from a command to its effect.
    """

    observation: Array
    truth: Array
    command: Array
    length: Array
    delay: Array

    @property
    def ran(self) -> Array:
        """(steps, episodes) booleans: which rows belong to an episode."""
        return np.arange(len(self.command))[:, None] < self.length

    def extremes(self) -> Array:
        """Return (2, entries): the least and greatest value that was read or true."""
        values = np.concatenate([self.observation[self.ran], self.truth[1:][self.ran]])
        return np.array([values.min(axis=0), values.max(axis=0)])

    def errors(self) -> tuple[Array, Array]:
        """Return how far each reading is from the truth when its command takes effect.

        Returns:
            The (steps, episodes, entries) truth less the reading, and the (steps, episodes) mask
            of the rows for which that moment lies within the episode.
        """
        moment = np.arange(len(self.command))[:, None] + self.delay
        truth = self.truth[np.minimum(moment, len(self.command)), np.arange(len(self.length))]
        return truth - self.observation, self.ran & (moment <= self.length)
