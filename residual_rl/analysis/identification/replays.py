"""Recordings played through the simulator under a given randomization."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

from residual_rl.analysis.identification.estimates import TOP_SPEEDS
from residual_rl.analysis.identification.joint_targets import JointTargets
from residual_rl.analysis.identification.playback import Cuts, Playback
from residual_rl.analysis.identification.windows import Windows
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.task.randomization import DELAYS_IN_STEPS, SENSOR_PARAMETERS, Randomization
from residual_rl.task.task import Task

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv

_SLOWEST_STROKE_S = 1.5  # how long ago a slow drive may have been given the target that it follows


def steady(terms: Randomization) -> Randomization:
    """Return the terms that hold through an episode, and change how the robot moves."""
    return {n: t for n, t in terms.items() if t.parameter not in (*SENSOR_PARAMETERS, "push")}


def longest_delay(terms: Randomization) -> int:
    """Return how many earlier commands may still be on their way."""
    delays = (t.support[1] for t in steady(terms).values() if t.parameter in DELAYS_IN_STEPS)
    return math.ceil(sum(delays))


@dataclasses.dataclass(frozen=True)
class Replays:
    """Cuts recordings of an experiment's task into `Windows`.

    by_targets: whether the recordings' commands are the joints' targets, in place of the task's.
    shared: plays a playback's rows of parameters, under its terms, with other processes' help.
    """

    experiment: Experiment
    engine: str = "mujoco"
    threads: int = 0
    by_targets: bool = False
    shared: Callable[[Randomization, Playback, Array], Array] | None = None

    @functools.cached_property
    def task(self) -> Task:
        """The task as it takes the recordings' commands."""
        task = self.experiment.task
        return cast(Task, JointTargets(task)) if self.by_targets else task

    def simulate(self, terms: Randomization, count: int) -> "BatchEnv":
        """Return a batch of the robot alone, under these terms."""
        from residual_rl.sim.batch_env import BatchEnv

        limits = self.experiment.settings.guards
        return BatchEnv(
            self.task, terms, count, self.engine, self.threads, limits=limits, recorded=True
        )

    def windows(
        self,
        terms: Randomization,
        recordings: Sequence[Recording],
        starts: Sequence[tuple[int, int]],
        steps: int,
        copies: int = 1,
    ) -> Windows:
        """Return the windows of `steps` steps that begin at these (recording, step) pairs.

        `copies` is how many sets of values are simulated side by side.
        """
        env = self.simulate(steady(terms), copies * len(starts))
        lead = None
        if self.task.can_place:
            lead = longest_delay(terms) + env.lead_in
            if not env.lead_in and any(term.parameter in TOP_SPEEDS for term in terms.values()):
                lead += round(_SLOWEST_STROKE_S / env.spec.control_period_s)
        playback = Playback(env, Cuts.of(env, recordings, starts, steps, lead))
        if self.shared is None:
            return Windows(playback, starts, playback.play)
        return Windows(playback, starts, functools.partial(self.shared, steady(terms), playback))

    def whole(
        self, terms: Randomization, recordings: Sequence[Recording], longest: float = math.inf
    ) -> Windows:
        """Return a window for each recording, from its first state to its end or to `longest`."""
        longest = longest if self.task.can_place else min(longest, self.task.spec.episode_steps)
        steps = int(min(max(len(one.command) for one in recordings), longest))
        return self.windows(terms, recordings, [(n, 0) for n in range(len(recordings))], steps)
