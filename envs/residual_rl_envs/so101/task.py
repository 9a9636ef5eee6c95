"""The tip follows a drawn path. It needs no sensor but the servos, so any SO-101 can do it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from residual_rl.core.arrays import Array, length
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL
from residual_rl.robot.rig import Rig
from residual_rl.toolkit import ModelTask, measure
from residual_rl.toolkit.parts import Part
from residual_rl_envs.so101.path import REST, PathGoal, waypoints


@dataclass(frozen=True)
class FollowPath(ModelTask):
    """An episode succeeds if the tip ends within `tolerance_m` of the path's end."""

    control_period_s: float = within(1e-3, 1.0, default=1 / 30)
    episode_seconds: float = within(0.1, 1000.0, default=3.0)
    objective: str = "success"
    tolerance_m: float = within(1e-4, 1.0, default=0.005)

    def parts(self) -> Sequence[Part]:
        """Return the moving goal. The joints take position commands, as by default."""
        return [PathGoal(self.episode_seconds)]

    def rig(self) -> Rig:
        """A stand-in takes commands between physics steps, so long ones would add to its delay."""
        return replace(super().rig(), stand_in_options={"physics_step_s": 0.005})

    def draw_goal(self, draws: Draws) -> Array:
        """Return where each path ends, (batch, 3) in metres."""
        return waypoints(draws, "goal", 1)[:, 0]

    @measure("mean", "mm")
    def tracking_error(self, truth: Array) -> Array:
        """Return how far the tip is from the path's present point, (batch,) in millimetres."""
        layout = self.spec.observation
        return 1e3 * length(truth[:, layout[DESIRED_GOAL]] - truth[:, layout[ACHIEVED_GOAL]])

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """Leave the rest at the start out of the mean, since no controller chose that pose."""
        steps = self.spec.episode_steps
        resting = round(REST * steps)
        counts = memory["seen"] > resting + 1  # the start has been seen, and so has this step
        return {"tracking_error": self.tracking_error(truth) * counts * steps / (steps - resting)}

    def reward_of(self, truth: Array) -> Array:
        """Return minus the distance from the path, in centimetres."""
        return -self.tracking_error(truth) / 10

    def succeeded(self, truth: Array) -> Array:
        """Return whether the tip is within the tolerance, shape (batch,)."""
        return self.tracking_error(truth) < 1e3 * self.tolerance_m
