"""Whether an episode on a robot begins so that its score means something."""

from typing import TYPE_CHECKING

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.deploy.wiring import Wiring
from residual_rl.robot.limits import METRES_PER_RAD
from residual_rl.storage.manifest import Manifest

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv

AT_GOAL = "began at its goal"
UNPAIRED = "starts differ"
# How far apart a pair's two starts may be: about what a person can place by eye.
_OBJECT_M = 0.03
_JOINT_RAD = 0.1
# Where a task has no rig, nothing says what an entry is. It may differ by this share of its range.
_SHARE_OF_RANGE = 0.2
_NARROWEST_RANGE = 0.1
# A task that begins at its goal this often in simulation is about staying there, as balancing is.
_USUALLY = 0.5


class BadStart(UserError):
    """The episode was not driven. `kind` is `AT_GOAL` or `UNPAIRED`."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Starts:
    """Judges the first observation of each episode, before any command."""

    def __init__(self, wiring: Wiring, manifest: Manifest) -> None:
        self._wiring = wiring
        self._layout = wiring.spec.observation
        self._tolerance = _tolerances(wiring, manifest)
        self._manifest = manifest

    def check(self, observation: Array, twin: Array | None) -> None:
        """Raise `BadStart` if it is at the goal, or unlike `twin`, the start of its pair."""
        if twin is not None:
            gaps = np.abs(observation - twin)
            worst = int((gaps / self._tolerance).argmax())
            if gaps[worst] > self._tolerance[worst]:
                raise BadStart(
                    UNPAIRED,
                    f"{self._layout.entries[worst]} begins at {observation[worst]:.3g}, and began "
                    f"at {twin[worst]:.3g} in the first episode of this pair",
                )
        elif self._is_at_goal(observation) and not self._is_about_staying():
            raise BadStart(AT_GOAL, "it begins at its goal")

    def _is_at_goal(self, observation: Array) -> bool:
        task = self._wiring.task
        batch = observation[None]
        return bool(
            np.all(task.succeeded(batch) & task.has_done_enough(batch, self._wiring.memory))
        )

    def _is_about_staying(self) -> bool:
        episodes = [np.array(vector.observations) for vector in self._manifest.test_vectors]
        if DESIRED_GOAL in self._layout:
            goals = (episode[:, self._layout[DESIRED_GOAL]] for episode in episodes)
            if any(np.ptp(path, axis=0).max() > _OBJECT_M for path in goals):
                return True  # the goal moves, and is to be followed
        if self._manifest.share_at_goal is None:  # formats 1 and 2
            return any(self._is_at_goal(episode[0]) for episode in episodes)
        return self._manifest.share_at_goal > _USUALLY


def share_at_goal(env: "BatchEnv") -> float:
    """Return the share of a batch of simulated episodes that succeed before their first step."""
    env.reset(np.ones(env.count, dtype=bool), episode_seeds("normalize", 0, np.arange(env.count)))
    task = env.task
    return float(np.mean(task.succeeded(env.truth) & task.has_done_enough(env.truth, env.memory)))


def _tolerances(wiring: Wiring, manifest: Manifest) -> Array:
    """Return how far each entry may differ in a pair. Homing has seen to the driven joints."""
    layout = wiring.spec.observation
    rig = wiring.rig
    if not rig.joints:
        ranges = np.subtract(manifest.experience.highest, manifest.experience.lowest)
        return _SHARE_OF_RANGE * np.maximum(ranges, _NARROWEST_RANGE)
    tolerance = np.full(layout.size, np.inf)
    for name in rig.objects:
        if f"{name}_position" in layout:
            tolerance[layout[f"{name}_position"]] = _OBJECT_M
    for joint in rig.joints:
        entry = f"joint_position.{joint.name}"
        if entry in layout.entries and not joint.max_speed:
            scale = 1.0 if joint.unit == "rad" else METRES_PER_RAD
            tolerance[layout.entries.index(entry)] = _JOINT_RAD * scale
    return tolerance
