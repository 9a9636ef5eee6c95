"""Episodes as raw values. Features, rewards and normalization are derived when reading."""

from dataclasses import dataclass, fields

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
        return Episodes(*(getattr(self, field.name)[indices] for field in fields(self)))


@dataclass(frozen=True)
class Recording:
    """One recorded stretch of motion, with a row for each of the task's steps.

    `observation` has one row more than `command`, and NaN for entries that were not recorded.
    `seed` is that of the episode, if the recording begins at the start of one.
    With a `stride`, a row stands for that many steps, over which its command was held.
    """

    name: str
    observation: Array
    command: Array
    seed: int | None = None
    stride: int = 1
