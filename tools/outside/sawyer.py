"""Four Meta-World 3.1.1 tasks as Gymnasium ids, and Meta-World's scripted policies for them.

Meta-World's own ids ignore the seed of `reset` and cycle through 50 goals. Here each seed draws a
new goal, by Meta-World's own rule. The goal is observed, as in its MT1 benchmark.
"""

import math
import warnings
from typing import Any

import gymnasium
import mujoco
import numpy as np
from metaworld import envs, policies

PegPolicy = policies.SawyerPegInsertionSideV3Policy
SoccerPolicy = policies.SawyerSoccerV3Policy
ShelfPlacePolicy = policies.SawyerShelfPlaceV3Policy
SweepIntoPolicy = policies.SawyerSweepIntoV3Policy

# The policies warn at every step in which they saturate, which they do by design.
warnings.filterwarnings("ignore", module="metaworld.policies.policy")


class _Seeded:
    """Makes a Meta-World environment run on MuJoCo 4 and follow the seed of `reset`.

    It also drops work that no observation, reward or success depends on.
    """

    touching_main_object = False  # a slow search of the contacts, for info["grasp_success"] alone

    def __init__(self: Any, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)  # type: ignore[call-arg]
        self._set_task_called = True
        self._freeze_rand_vec = False
        self.seeded_rand_vec = True
        self._partially_observable = False
        del self.sawyer_observation_space  # it is cached, with the goal hidden
        self.observation_space = self.sawyer_observation_space

    def reset_mocap_welds(self: Any) -> None:
        """Set the values that Meta-World does. Its row of 11 no longer fits MuJoCo's row of 12."""
        welds = self.model.eq_type == mujoco.mjtEq.mjEQ_WELD
        self.model.eq_data[welds] = 0.0
        self.model.eq_data[welds, 6] = -1.0
        self.model.eq_data[welds, 10] = 5.0

    def reset(self: Any, *, seed: int | None = None, options: Any = None) -> Any:
        """Draw a goal from `seed`, then reset to it as Meta-World does to one of its 50."""
        if seed is not None:
            self.seed(seed)
        self._freeze_rand_vec = False
        self.reset_model()
        self._freeze_rand_vec = True
        return super().reset()  # type: ignore[misc]

    def _reset_hand(self: Any, steps: int = 50) -> None:
        """Settle the hand only on cleared data. A reset clears whatever was settled before."""
        if self.data.time == 0:
            super()._reset_hand(steps)  # type: ignore[misc]

    def _get_curr_obs_combined_no_goal(self: Any) -> Any:
        """Return the hand, its opening and the one object's pose, in a fraction of the time."""
        gap = math.dist(self.data.body("rightclaw").xpos, self.data.body("leftclaw").xpos)
        frame = np.zeros(18)  # the last 7 are for a second object
        frame[:3] = self.get_endeff_pos()
        frame[3] = min(gap / 0.1, 1.0)
        frame[4:7] = self._get_pos_objects()
        frame[7:11] = self._get_quat_objects()
        return frame


class Peg(_Seeded, envs.SawyerPegInsertionSideEnvV3):
    """peg-insert-side-v3."""

    def _get_quat_objects(self) -> Any:
        return _quaternion(self.data.site("pegGrasp").xmat)


class Soccer(_Seeded, envs.SawyerSoccerEnvV3):
    """soccer-v3."""

    def _get_quat_objects(self) -> Any:
        return _quaternion(self.data.body("soccer_ball").xmat)


class ShelfPlace(_Seeded, envs.SawyerShelfPlaceEnvV3):
    """shelf-place-v3."""

    def _get_quat_objects(self) -> Any:
        return _quaternion(self.data.geom("objGeom").xmat)


class SweepInto(_Seeded, envs.SawyerSweepIntoGoalEnvV3):
    """sweep-into-v3."""


def _quaternion(matrix: Any) -> Any:
    """Return (x, y, z, w) with its largest entry positive, as SciPy does in far more time."""
    scalar_first = np.empty(4)
    mujoco.mju_mat2Quat(scalar_first, matrix)
    return scalar_first[[1, 2, 3, 0]] * np.sign(max(scalar_first, key=abs))


def _register(name: str, task: Any) -> None:
    if name not in gymnasium.registry:  # this file runs twice: for its ids, and for its policies
        gymnasium.register(name, task, max_episode_steps=task.max_path_length)


_register("Peg-v3", Peg)
_register("Soccer-v3", Soccer)
_register("ShelfPlace-v3", ShelfPlace)
_register("SweepInto-v3", SweepInto)
