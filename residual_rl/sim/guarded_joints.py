"""A batch of simulated robots behind the limits that a rollout puts on a real one."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.robot import limits
from residual_rl.robot.limits import LeadLimit, Limiter, RunLimits
from residual_rl.robot.rig import Rig
from residual_rl.task.conversion import Conversion
from residual_rl.task.task import Task


class GuardedJoints:
    """Takes commands to limited joint targets. Arrays are (simulations, driven joints).

    `recorded` commands have met a robot's limits already, which need not be this run's. Those that
    are joint targets pass as they are. The others get only the joints' stated speeds.

    Attributes:
        limits_speed: whether the targets are held to any speed.
        wanted: the targets that the last commands asked for.
        moved: how far the last targets that were sent lie from the ones before.
        excess_lead: how far they led their joints, beyond those joints' recent travel.
    """

    def __init__(
        self, task: Task, rig: Rig, run_limits: RunLimits, engine: Any, recorded: bool = False
    ) -> None:
        self._task = task
        self._engine = engine
        self._converts = rig.converts
        self._conversion = Conversion(task, rig)
        self.joints = self._conversion.joints
        self._names = [joint.simulated for joint in self.joints]
        period_s = task.spec.control_period_s
        together = limits.slow_together(self.joints, rig)
        self.limits_speed = rig.converts or not recorded
        share = 1.0 if recorded else run_limits.speed_share or 1.0
        steps = limits.longest_steps(self.joints, share, period_s)
        steps = np.where(self.limits_speed, steps, np.inf)
        low, high = limits.target_ranges(self.joints)
        self._limiter = Limiter(self._names, low, high, steps, together)
        self._limiter.start_from(self._positions())
        self._lead = LeadLimit(together, limits.LATENCY_S, period_s, self._positions())
        watched = self._conversion.driving & [not joint.grips for joint in self.joints]
        tolerance = run_limits.lead_rad(rig) * limits.tolerance_scales(self.joints)
        self._lead.tolerance = np.where(watched & (not recorded), tolerance, np.inf)
        self.wanted = self.sent.copy()
        self.moved = np.zeros_like(self.sent)
        self.excess_lead = np.zeros_like(self.sent)

    @classmethod
    def of(
        cls, task: Task, run_limits: RunLimits, engine: Any, recorded: bool = False
    ) -> "GuardedJoints | None":
        """Return the limits for a task whose simulated joints take position targets."""
        if not (run_limits.simulated and task.has_servos):
            return None
        rig = task.rig()
        if rig is None or not Conversion(task, rig).driving.any():
            return None
        return cls(task, rig, run_limits, engine, recorded)

    @property
    def sent(self) -> Array:
        """The targets that were sent last."""
        return self._limiter.last

    def restart(self, ids: Array, targets: Array | None = None) -> None:
        """Begin episodes at rest, with these last targets or else with each at its joint."""
        positions = self._positions()[ids]
        self._lead.recent[:, ids] = positions
        last = self.sent.copy()
        last[ids] = positions if targets is None else targets
        self._limiter.start_from(last)

    def send(self, command: Array, memory: Mapping[str, Array]) -> Array:
        """Give the engine the limited targets. Return the commands as the limits left them."""
        engine = self._engine
        positions = self._positions()
        self.wanted = self._conversion.targets(engine, command, self.sent, memory)
        self._near, self._too_far = self._lead.next(self.wanted, positions)
        targets = self._limiter.next(self._near, None)
        self.moved = targets - self.sent
        self.excess_lead = self._lead.excess_lead(targets, positions)
        self._limiter.last = targets
        self._lead.note(positions)
        sent = self._conversion.as_sent(engine, command, targets - self.wanted, memory)
        if self._converts:
            engine.set_controls(self._names, targets)
        else:
            self._task.apply(engine, sent, memory)
        return sent

    def fired(self, row: int) -> list[str]:
        """Return the limits that changed one simulation's last targets."""
        limiter = copy.copy(self._limiter)
        limiter.last = self.sent[row] - self.moved[row]
        fired = [f"tracking: {self._names[index]}" for index in np.flatnonzero(self._too_far[row])]
        limiter.next(self._near[row], fired)
        return fired

    def hold(self, memory: Mapping[str, Array]) -> None:
        """Give the engine the last targets again, as a robot has them before its first command."""
        if self._converts:
            self._engine.set_controls(self._names, self.sent)
            return
        idle = np.tile(self._task.spec.idle_action, (self._engine.count, 1))
        cut = self.sent - self._conversion.targets(self._engine, idle, self.sent, memory)
        self._task.apply(
            self._engine, self._conversion.as_sent(self._engine, idle, cut, memory), memory
        )

    def state(self) -> State:
        """Return copies of what the episodes under way need, with a row for each simulation."""
        return {"sent": self.sent.copy(), "recent": self._lead.recent.swapaxes(0, 1).copy()}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._limiter.last = state["sent"].copy()
        self._lead.recent[...] = state["recent"].swapaxes(0, 1)

    def _positions(self) -> Array:
        return self._engine.joint_position(self._names)
