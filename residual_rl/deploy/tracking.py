"""Compares what the joints do with what they were told, after ros2_control's path tolerances.

A slow joint holds its target back, and is no fault. One that does not move towards it is.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.deploy.wiring import Wiring
from residual_rl.robot.limits import LEAST_LEAD_RAD, LeadLimit
from residual_rl.storage.manifest import Experience

# A hand that presses on something stalls with a whole command's lead on its joints.
_CONTACT_TRACKING_RAD = 0.35
# For a bundle that does not say how far its servos give way under load.
_UNKNOWN_DEFLECTION_RAD = 0.08
_DEFLECTION_FACTOR = 1.25
# A joint that rests this share of its tolerance from its target has stalled.
_STALL_SHARE = 0.8
# An arm's targets are a step from its measured angles, so they never run far from a blocked joint.
# It has stalled at a smaller lead if there is nothing to touch, or its reading has not a tremor.
_FREE_ARM_STALL_RAD = 0.02
_FROZEN_ARM_STALL_RAD = 0.01
# A finger that squeezed an object in simulation with nearly all of its lead looks, as it does so,
# like a blocked one. It pushes no harder than in that work, so it is given this long to let go.
_SQUEEZE_S = 1.0
# A joint that covers less than this share of the way to its target counts as still.
STILL_SHARE = 0.2

NOT_FOLLOWING = (
    "It is blocked, its motor is off (an emergency stop, or an inactive controller), or its "
    "reading is frozen"
)


class _Sample(NamedTuple):
    sent_at: float
    positions: Array
    leads: Array
    on_table: bool


class TrackingGuard:
    """Arrays follow the wiring's position outputs, in radians or metres. A grip is left alone.

    deflection: how far each joint rested from its target in simulation, under gravity or a load.
    on_table: whether the hand is as low as it ever was in simulation, where a table may stop it.
    """

    def __init__(self, wiring: Wiring, experience: Experience, guards: GuardSettings) -> None:
        self._wiring = wiring
        self._guards = guards
        self._outputs = wiring.position_outputs
        joints = wiring.position_joints
        self._scale = wiring.scale[joints]
        self._watched = np.array([not wiring.joints[j].grips for j in joints], dtype=bool)
        self._is_arm = wiring.rig.arm is not None
        self._is_free_arm = self._is_arm and not wiring.rig.objects
        names = [wiring.limiter.names[index] for index in self._outputs]
        if self._is_arm:
            self.deflection = np.zeros(len(names))
        elif experience.deflection is None:
            self.deflection = _UNKNOWN_DEFLECTION_RAD * self._scale
        else:
            seen = np.array([experience.deflection.get(name, 0.0) for name in names])
            # A base that flailed in simulation must not excuse a blocked joint. Legs do lag far.
            most = math.inf if wiring.rig.floating else _CONTACT_TRACKING_RAD
            self.deflection = np.minimum(_DEFLECTION_FACTOR * seen, most * self._scale)
        self._response_steps = max(2, math.ceil(guards.response_s / wiring.spec.control_period_s))
        self._history: deque[_Sample] = deque()
        together = wiring.limiter.together[self._outputs]
        period_s = wiring.spec.control_period_s
        self._lead = LeadLimit(together, guards.latency_s, period_s, wiring.start[self._outputs])
        self.on_table = False
        self.restart(homing=True)

    def restart(self, homing: bool) -> None:
        """Set the tolerances for the way to the start, or for the episode that follows it."""
        if homing:
            self._history.clear()
            self.on_table = False
        touching = self._is_arm and bool(self._wiring.rig.objects) and not homing
        usual = _CONTACT_TRACKING_RAD if touching else LEAST_LEAD_RAD
        self.tolerance = usual * self._scale + self.deflection
        self._usual_lead = self.tolerance
        self._stall = _STALL_SHARE * usual * self._scale + self.deflection
        healthy_lead = self._stall
        run_limits = self._wiring.run_limits
        if run_limits is not None and not homing:
            self.tolerance = run_limits.lead_rad(self._wiring.rig) * self._scale
            self._stall = np.minimum(self._stall, _STALL_SHARE * self.tolerance)
        may_squeeze = bool(self._wiring.rig.objects) and not self._is_arm
        self._squeezes = may_squeeze & (healthy_lead > self._stall)
        self._stalled_since = np.full(len(self._outputs), np.inf)
        if self._guards.tracking_rad is not None:
            self.tolerance = self._guards.tracking_rad * self._scale
            self._stall = _STALL_SHARE * self.tolerance
        if self._is_free_arm:
            self._stall = np.minimum(self._stall, _FREE_ARM_STALL_RAD)
        self._active = self._watched & (homing | self._wiring.driving[self._outputs])
        self._lead.tolerance = np.where(self._active, self.tolerance, np.inf)

    def rest_at(self, positions: Array) -> None:
        """Take the joints to have stood still here, as they have when an episode begins."""
        self._lead.recent[...] = positions

    def limit(self, wanted: Array, positions: Array, fired: list[str]) -> Array:
        """Return the outputs, with no target too far ahead of its joint."""
        limited = wanted.copy()
        limited[self._outputs], too_far = self._lead.next(wanted[self._outputs], positions)
        fired += [f"tracking: {self._name(index)}" for index in np.flatnonzero(too_far)]
        return limited

    def note(self, outputs: Array, positions: Array, sent_at: float) -> None:
        """Remember the outputs that were sent, and where the joints were."""
        self._lead.note(positions)
        if self._active.any():
            leads = outputs[self._outputs] - positions
            self._history.append(_Sample(sent_at, positions, leads, self.on_table))

    def check(self, positions: Array, measured_at: float) -> None:
        """Raise a `MotionFault` if a joint has had time to answer its target, and has not."""
        self._forget_old_samples(measured_at)
        due = self._count_due(measured_at)
        if due < 1:
            return
        # From the latest target that the joints have had time to answer.
        recent = list(self._history)[due - 1 :]
        if self._table_explains(recent):
            return
        stalled = self._stalled(recent, positions, measured_at)
        for index in np.flatnonzero(self._active & stalled):
            raise MotionFault(
                f"{self._name(index)} does not follow: it has stayed at {positions[index]:.4g}, "
                f"{abs(recent[-1].leads[index]):.2g} from its target, for "
                f"{self._guards.response_s:.2g} s. {NOT_FOLLOWING}. If it is sound, raise "
                "guards.tracking_rad or guards.latency_s"
            )
        retreating = self._retreating(recent, positions, measured_at)
        for index in np.flatnonzero(self._active & retreating):
            raise MotionFault(
                f"{self._name(index)} moves away from its target. Something is pushing it, "
                "its motor is off, or its sign is reversed"
            )

    def _forget_old_samples(self, now: float) -> None:
        """Keep two response times of samples, and never fewer than the steps of one."""
        history = self._history
        span_s = 2 * self._guards.response_s
        while len(history) > self._response_steps and now - history[1].sent_at >= span_s:
            history.popleft()

    def _count_due(self, now: float) -> int:
        """Return how many of the oldest targets a healthy joint would have answered by now."""
        by_time = sum(now - sample.sent_at >= self._guards.response_s for sample in self._history)
        # If this loop was held up, the robot's side may have been too. So steps count as well.
        by_steps = len(self._history) + 1 - self._response_steps
        return min(by_time, by_steps)

    def _table_explains(self, recent: list[_Sample]) -> bool:
        """A table explains no stall that began well before the hand came down to it."""
        return self._is_free_arm and bool(np.mean([sample.on_table for sample in recent]) >= 0.5)

    def _stalled(self, recent: list[_Sample], positions: Array, now: float) -> Array:
        """Return which joints have stood still while their targets were well ahead."""
        gap = steady_lead(np.array([sample.leads for sample in recent]))
        travel = np.ptp([*(sample.positions for sample in recent), positions], axis=0)
        # However far its target may lead, a joint that creeps towards it is only slow.
        least_travel = STILL_SHARE * np.minimum(gap, self._usual_lead)
        stalled = (gap > self._stall) & (travel < least_travel)
        self._stalled_since = np.where(stalled, np.minimum(self._stalled_since, now), np.inf)
        is_brief = now - self._stalled_since < _SQUEEZE_S
        is_squeezing = self._squeezes & is_brief & (travel > 0)
        is_frozen = self._is_arm & (gap > _FROZEN_ARM_STALL_RAD) & (travel == 0)
        return (stalled & ~is_squeezing) | is_frozen

    def _retreating(self, recent: list[_Sample], positions: Array, now: float) -> Array:
        """Return which joints have moved away from a target that stayed well ahead."""
        has_waited = now - self._history[0].sent_at >= 2 * self._guards.response_s
        # The ground pushes a leg away from its target in every stride.
        if not has_waited or self._wiring.rig.floating:
            return np.zeros(len(positions), dtype=bool)
        leads = np.array([sample.leads for sample in self._history])
        retreat = (recent[0].positions - positions) * np.sign(leads[-1])
        return (steady_lead(leads) > self._stall) & (retreat > self._stall)

    def holding(self, last: Array, positions: Array, most_lead: Array) -> Array:
        """Return position targets at the joints, give or take `most_lead`. A grip keeps its own."""
        targets = last[self._outputs]
        lead = clip(targets - positions, -most_lead, most_lead) * self._active
        return np.where(self._watched, positions + lead, targets)

    def _name(self, index: np.integer) -> str:
        return self._wiring.limiter.names[self._outputs[index]]


def steady_lead(leads: Array) -> Array:
    """Return the least lead along the first axis, or zero where the lead changes sign."""
    return np.maximum(np.maximum(leads.min(axis=0), -leads.max(axis=0)), 0.0)


class HandTrackingGuard:
    """For a robot that takes hand commands and reports no joints: a told hand must move."""

    def __init__(self, wiring: Wiring, guards: GuardSettings) -> None:
        self._spec = wiring.spec
        self._response_s = guards.response_s
        self._moving = np.ones(self._spec.action.size, dtype=bool)
        self._moving[self._spec.action.indices(self._spec.kept_on_stop)] = False
        self._hand = np.zeros(0)
        self._still_since = np.inf

    def check(self, hand: Array, command: Array, measured_at: float) -> None:
        """Raise a `MotionFault` if `hand` has not changed at all, against the last `command`."""
        asked = np.abs(command - self._spec.idle_action) > 0.1 * self._spec.action_half_range
        if not (asked & self._moving).any() or not np.array_equal(hand, self._hand):
            self._hand = hand
            self._still_since = measured_at
        if measured_at - self._still_since >= self._response_s:
            raise MotionFault(f"the hand does not follow its commands. {NOT_FOLLOWING}")
