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
        history = self._history
        response_s = self._guards.response_s
        while (
            len(history) > self._response_steps
            and measured_at - history[1].sent_at >= 2 * response_s
        ):
            history.popleft()
        due = sum(measured_at - sample.sent_at >= response_s for sample in history)
        # If this loop was held up, the robot's side may have been too. So steps count as well.
        due = min(due, len(history) + 1 - self._response_steps)
        if due < 1:
            return
        if self._is_free_arm:
            # A table explains no stall that began well before the hand came down to it.
            on_table = [sample.on_table for sample in history][due - 1 :]
            if np.mean(on_table) >= 0.5:
                return
        leads = np.array([sample.leads for sample in history])
        path = np.array([*(sample.positions for sample in history), positions])[due - 1 :]
        gap = steady_lead(leads[due - 1 :])
        travel = np.ptp(path, axis=0)
        # However far its target may lead, a joint that creeps towards it is only slow.
        least_travel = STILL_SHARE * np.minimum(gap, self._usual_lead)
        stalled = (gap > self._stall) & (travel < least_travel)
        self._stalled_since = np.where(
            stalled, np.minimum(self._stalled_since, measured_at), np.inf
        )
        is_brief = measured_at - self._stalled_since < _SQUEEZE_S
        stalled &= ~(self._squeezes & is_brief & (travel > 0))
        if self._is_arm:
            stalled |= (gap > _FROZEN_ARM_STALL_RAD) & (travel == 0)
        for index in np.flatnonzero(self._active & stalled):
            raise MotionFault(
                f"{self._name(index)} does not follow: it has stayed at {positions[index]:.4g}, "
                f"{abs(leads[-1, index]):.2g} from its target, for {response_s:.2g} s. "
                f"{NOT_FOLLOWING}. If it is sound, raise guards.tracking_rad or guards.latency_s"
            )
        # The ground pushes a leg away from its target in every stride.
        if measured_at - history[0].sent_at >= 2 * response_s and not self._wiring.rig.floating:
            retreat = (path[0] - positions) * np.sign(leads[-1])
            away = (steady_lead(leads) > self._stall) & (retreat > self._stall)
            for index in np.flatnonzero(self._active & away):
                raise MotionFault(
                    f"{self._name(index)} moves away from its target. Something is pushing it, "
                    "its motor is off, or its sign is reversed"
                )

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
