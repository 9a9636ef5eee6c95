"""Derives a run's limits on the joints from what its base asks of them in simulation.

A limit that is tighter than the user's own controller spoils that controller. One that is far
wider lets a learned correction move the robot as its user has never seen it move.
"""

import math
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.config.experiment import Experiment
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import Controller
from residual_rl.core.seeds import episode_seeds
from residual_rl.robot import limits

_EPISODES = 64
_HEADROOM = 1.25  # over the fastest that the base was seen to move
_ROUNDING = 1e-9


@dataclass(frozen=True)
class BaseDemands:
    """The limits of a run, and how its base fares under them.

    Attributes:
        speed_share, tracking_rad: as in `env.guards`, with any that was None derived.
        slowed: the share of the base's steps in which a limit held an arm's joints back.
    """

    speed_share: float
    tracking_rad: float
    slowed: float

    @classmethod
    def of(cls, experiment: Experiment, engine: str, threads: int) -> "BaseDemands | None":
        """Play the base. Return None if there is none, or if nothing limits the task's joints."""
        if experiment.base is NoBase or not experiment.settings.guards.simulated:
            return None
        rig = experiment.task.rig() if experiment.task.has_servos else None
        if rig is None:
            return None
        env = experiment.simulate_up_to(_EPISODES, engine, threads)
        joints = env.joints
        if joints is None:
            return None
        arm = np.array([not joint.grips for joint in joints.joints])
        stated = limits.longest_steps(joints.joints, 1.0, experiment.task.spec.control_period_s)
        scales = limits.tolerance_scales(joints.joints)
        ranges = limits.target_ranges(joints.joints)
        speed = lead = 0.0
        slowed = steps = 0
        controller = Controller(experiment.base_controller_spec(), env.count)
        seeds = episode_seeds("normalize", 0, np.arange(env.count))
        for running, _, outcome in play(env, controller, seeds):
            sound = running & ~outcome.diverged
            speed = max(speed, np.abs(joints.moved / stated)[sound][:, arm].max(initial=0.0))
            lead = max(lead, (joints.excess_lead / scales)[sound][:, arm].max(initial=0.0))
            held_back = np.abs(joints.sent - np.clip(joints.wanted, *ranges)) > _ROUNDING
            slowed += int(held_back[sound][:, arm].any(axis=1).sum())
            steps += int(sound.sum())
        given = experiment.settings.guards
        share = min(max(_HEADROOM * speed, limits.LEAST_SPEED_SHARE), 1.0)
        tracking_rad = min(limits.LEAST_LEAD_RAD + lead, given.lead_rad(rig))
        return cls(
            speed_share=given.speed_share or _rounded_up(share),
            tracking_rad=given.tracking_rad or _rounded_up(tracking_rad),
            slowed=slowed / max(steps, 1),
        )

    def applied_to(self, experiment: Experiment) -> Experiment:
        """Return the experiment with these limits written out."""
        return experiment.with_guards(speed_share=self.speed_share, tracking_rad=self.tracking_rad)

    def sentence(self) -> str:
        """Say what the limits are, and how often they bite."""
        bites = f"in {max(self.slowed, 0.01):.0%} of its steps" if self.slowed else "in no step"
        return (
            f"Joints move at up to {self.speed_share:.0%} of their stated speeds, and a target "
            f"leads its joint by up to {self.tracking_rad:g} rad. That slows the base {bites}"
        )


def _rounded_up(value: float) -> float:
    return math.ceil(100 * value - _ROUNDING) / 100
