"""An insertion that needs no search, and so suits an arm that cannot follow a fine path.

A tilted peg dips into a hole that it only partly covers. When it then slides towards its low edge,
the hole's rim centres it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array, columns, length, limit_length
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.rotations import matrix_from_quaternion

_UP = np.array([0.0, 0.0, 1.0])
_LEVEL = 1.0 - _UP
_TILT_AXIS = np.array([0.0, 1.0, 0.0])
# The spring only carries the push and the speed of turning that each phase asks for.
_STIFFNESS = 2500.0
_SMOOTHING_S = 0.11
# From 1 on, feedback of the speed would shake an arm whose servos are quicker than its delay.
_MOST_FEEDBACK = 0.9

_USUAL_DIAMETER_M = 0.008
_MOST_TILT = 0.45
_UPRIGHT_SHARE = 0.14  # of the full tilt
_TURN_START_S = 0.27
_TURN_END_S = 0.15
# Until the peg has leaned for a while, this keeps noise from passing for the tool's weight.
_LEAST_LEANING = 0.01

_HEIGHT_ERROR_M = 0.0012  # the most by which the mouth's taught height is wrong
_CLEAR_M = 0.0015  # an edge this high above that touches nothing
_FASTEST_AIM_M_S = 0.05
_FASTEST_DESCENT_M_S = 0.02
_AIMED_WITHIN_M = 0.0032
_TOUCHING_N = 2.0

_MOST_FRICTION = 0.65
_BRAKING_DEPTH_M = 0.0031
_BRAKING_SPEED_M_S = 0.0074
_STALLED_M_S = 0.0016
_STALLED_DEPTH_M = 0.0016
_PATIENCE_S = 0.5
_MISSED_BY_M = 0.005
_LANE_M = 0.002  # how far to the side another try starts

_SURELY_IN_M = 0.004
_SEATED_WITHIN_M = 0.0021


class Phase(IntEnum):
    """The steps of an insertion."""

    APPROACH = 0
    SLIDE = 1
    STRAIGHTEN = 2
    INSERT = 3


class _Peg(NamedTuple):
    """offset: of its end from the taught mouth. edge: the height of its low edge above that."""

    offset: Array
    edge: Array
    tilt: Array
    velocity: Array
    force: Array


class TiltAndSlide(BasePolicy):
    """For a task with `PegAndHole`, `Wrench` and `Admittance`. Units are m, N, rad and s.

    It leans the peg along the world's x axis, and sets its low edge down in the hole's mouth. It
    slides the peg that way until the rim holds it, straightens it, and pushes it home. If it misses
    the hole, it tries again a little to one side. A push also sets a speed, through the damping.
    """

    phases = Phase
    tunables = {  # noqa: RUF012
        "peg_diameter": Tunable(0.008, 0.001, 0.2, may_rise=False, may_fall=False),
        "depth": Tunable(0.02, 0.005, 0.12, may_rise=False, may_fall=False),
        "damping": Tunable(1000.0, 300.0, 2500.0),  # in the approach and the last push
        "slide_damping": Tunable(600.0, 300.0, 2500.0),
        "straighten_damping": Tunable(690.0, 300.0, 2500.0),
        "tilt": Tunable(0.26, 0.15, _MOST_TILT),  # of a peg of the usual diameter
        "tilt_s": Tunable(0.5, 0.2, 2.5),
        "straighten_s": Tunable(1.0, 0.3, 3.0),
        "stray_speed": Tunable(0.065, 0.02, 0.3),  # of the tip, at which tilting pauses
        "yield_force": Tunable(8.4, 3.0, 30.0),  # sideways, at which straightening pauses
        "turn_gain": Tunable(0.66, 0.2, 3.0),
        "upright_gain": Tunable(1.4, 0.3, 5.0),
        "aim_gain": Tunable(3.7, 0.5, 6.0),
        "hover_gain": Tunable(3.4, 0.5, 6.0),
        "hover": Tunable(0.0013, 0.0005, 0.008),
        "turning_room": Tunable(0.006, 0.001, 0.012),
        "behind": Tunable(0.0046, 0.002, 0.008),  # from the slide's start to the taught hole
        "touch_force": Tunable(5.1, 2.2, 12.0),
        "press_force": Tunable(4.5, 1.5, 12.0),
        "end_press": Tunable(2.1, 1.0, 8.0),
        "slide_speed": Tunable(0.0059, 0.002, 0.015),
        "end_speed": Tunable(0.0018, 0.0007, 0.008),
        "slide_force": Tunable(6.9, 3.0, 15.0),
        "steering": Tunable(1.0, 0.0, 4.0),
        "caution": Tunable(0.81, 0.0, 3.0),
        "bite": Tunable(0.64, 0.0, 3.0),
        "caught_depth": Tunable(0.0011, 0.0006, 0.004),
        "hold_force": Tunable(1.7, 0.0, 6.0),
        "most_pull": Tunable(1.0, 0.0, 4.0),
        "straighten_force": Tunable(3.5, 1.0, 12.0),
        "steadying": Tunable(0.21, 0.0, 0.8),
        "turn_give": Tunable(0.17, 0.0, 1.0),  # in rad for each N m
        "insert_force": Tunable(12.0, 3.0, 30.0),
        "seat_force": Tunable(1.8, 1.0, 12.0),
        "seat_gain": Tunable(3.5, 0.5, 8.0),
        "slide_feedback": Tunable(0.56, 0.0, _MOST_FEEDBACK),
        "sink_feedback": Tunable(0.38, 0.0, _MOST_FEEDBACK),
    }
    memory = {  # noqa: RUF012
        "started": (),
        "up_in_tool": (3,),
        "last_tip": (3,),
        "smooth_velocity": (3,),
        "smooth_force": (3,),
        "weighed": (),
        "leaned": (),
        "clear_steps": (),
        "side_readings": (),
        "planned_tilt": (),
        "turn_speed": (),
        "touched_edge": (),
        "touched_side": (),
        "lane": (),
        "stuck_s": (),
    }

    def act(self, observation: Array) -> Array:
        """Return the spring's target, rotation, stiffness and damping, (batch, action entries)."""
        layout = self.spec.observation
        params = self.params
        peg = self._sense(observation)
        self._change_phase(peg)
        damping = self.by_phase(
            lambda: params["damping"],
            lambda: params["slide_damping"],
            lambda: params["straighten_damping"],
            lambda: params["damping"],
        )
        push = self.by_phase(
            lambda: self._approach(peg),
            lambda: self._slide(peg),
            lambda: self._straighten(peg),
            lambda: self._insert(peg),
        )
        # The admittance yields to the whole reading, and so also to its bias.
        bias = observation[:, layout["tip_force"]] - peg.force
        tilt = peg.tilt + self._turn_speed(peg) * damping / _STIFFNESS
        # A peg that sits askew in the grasp jams, unless it turns with the moment on it.
        give = self.during(Phase.INSERT) * params["turn_give"]
        yielded = give[:, None] * observation[:, layout["tip_moment"]] * _LEVEL
        return self.spec.action.pack(
            self.count,
            target=observation[:, layout["tip_position"]] + (push - bias) / _STIFFNESS,
            rotation=tilt[:, None] * _TILT_AXIS + yielded,
            stiffness=_STIFFNESS,
            damping=damping,
        )

    @property
    def _scale(self) -> Array:
        """By how much this peg leans less, and dips more, than one of the usual diameter."""
        return np.sqrt(self.params["peg_diameter"] / _USUAL_DIAMETER_M)

    @property
    def _full_tilt(self) -> Array:
        return np.minimum(self.params["tilt"] / self._scale, _MOST_TILT)

    def _sense(self, observation: Array) -> _Peg:
        layout = self.spec.observation
        state = self.state
        period_s = self.spec.control_period_s
        tip = observation[:, layout["tip_position"]]
        offset = observation[:, layout["peg_from_hole"]]
        axes = matrix_from_quaternion(observation[:, layout["tip_orientation"]])
        is_new = state["started"] == 0
        state["up_in_tool"][is_new] = axes[is_new, 2]
        state["last_tip"][is_new] = tip[is_new]
        state["started"][...] = 1.0

        up = np.vecdot(axes, state["up_in_tool"][:, None])
        edge = offset[:, 2] - self.params["peg_diameter"] / 2 * up[:, 0]
        reading = observation[:, layout["tip_force"]]
        force = reading - self._bias(reading, up - _UP, edge)
        velocity = (tip - state["last_tip"]) / period_s
        state["last_tip"][...] = tip
        share = min(period_s / _SMOOTHING_S, 1.0)
        state["smooth_velocity"] += share * (velocity - state["smooth_velocity"])
        state["smooth_force"] += share * (force - state["smooth_force"])
        return _Peg(offset, edge, np.arcsin(up[:, 0]), velocity, force)

    def _bias(self, reading: Array, lean: Array, edge: Array) -> Array:
        """Return what the force sensor would read without contact.

        It was zeroed upright, so the tool's weight shows as the tool leans. That weight is fitted
        by least squares while the peg touches nothing, as is an offset across the slide.
        """
        state = self.state
        is_clear = self.during(Phase.APPROACH) & (edge > _CLEAR_M)
        is_clear &= state["smooth_force"][:, 2] < _TOUCHING_N
        state["weighed"] += is_clear * lean[:, 0] * reading[:, 0]
        state["leaned"] += is_clear * lean[:, 0] ** 2
        state["clear_steps"] += is_clear
        state["side_readings"] += is_clear * reading[:, 1]
        weight = state["weighed"] / (state["leaned"] + _LEAST_LEANING)
        bias = weight[:, None] * lean
        bias[:, 1] += state["side_readings"] / (state["clear_steps"] + 1.0)
        return bias

    def _way_to_start(self, peg: _Peg) -> Array:
        """Return the (batch, 2) way to where the slide starts."""
        return columns(-self.params["behind"], self.state["lane"]) - peg.offset[:, :2]

    def _readiness(self, peg: _Peg) -> Array:
        """Return 1 where the peg is aimed and tilted, and 0 where it is far from either."""
        distance = length(self._way_to_start(peg))
        aimed = np.clip(2.0 - distance / _AIMED_WITHIN_M, 0.0, 1.0)
        tilted = np.interp(peg.tilt / self._full_tilt, [0.55, 0.8], [0.0, 1.0])
        return aimed * tilted

    def _approach(self, peg: _Peg) -> Array:
        params = self.params
        damping = params["damping"]
        aiming = params["aim_gain"][:, None] * self._way_to_start(peg)
        sideways = damping[:, None] * limit_length(aiming, _FASTEST_AIM_M_S)
        # Joints that lag unequally throw the tip about while it turns, so it keeps higher then.
        height = params["hover"] + params["turning_room"] * (1.0 - peg.tilt / self._full_tilt)
        rising = np.maximum(params["hover_gain"] * (height - peg.edge), -_FASTEST_DESCENT_M_S)
        hovering = damping * rising
        touching = np.minimum(hovering, -params["touch_force"])
        upwards = hovering + self._readiness(peg) * (touching - hovering)
        # Something in the way gets no more than the touching force.
        is_hindered = peg.force[:, 2] > _TOUCHING_N
        upwards = np.where(is_hindered, np.maximum(upwards, -params["touch_force"]), upwards)
        return np.column_stack([sideways, self._against_sticking(upwards, peg)])

    def _slide(self, peg: _Peg) -> Array:
        params = self.params
        state = self.state
        # The rim draws the peg in ever faster, and the far wall then stops it dead.
        sunk = (state["touched_edge"] - peg.edge) / (self._scale * _BRAKING_DEPTH_M)
        sinking = -state["smooth_velocity"][:, 2] / _BRAKING_SPEED_M_S
        braking = np.clip(sunk + sinking, 0.0, 1.0)
        speed = params["slide_speed"] + braking * (params["end_speed"] - params["slide_speed"])
        speed += params["slide_feedback"] * (speed - peg.velocity[:, 0])
        press = params["press_force"] + braking * (params["end_press"] - params["press_force"])

        # The speed holds against as much as friction can explain, and yields to more.
        friction = _MOST_FRICTION * params["press_force"]
        drag = np.minimum(-peg.force[:, 0], friction)
        forwards = np.minimum(params["slide_damping"] * speed + drag, params["slide_force"])

        # A peg that meets that wall off centre needs time to move aside, or it climbs the chamfer.
        along, across, _ = state["smooth_force"].T
        forwards -= params["caution"] * np.abs(across)
        press += params["bite"] * np.maximum(-along - friction, 0.0)
        return columns(forwards, params["steering"] * across, -press)

    def _straighten(self, peg: _Peg) -> Array:
        params = self.params
        forwards = params["hold_force"] * self.state["planned_tilt"] / self._full_tilt
        # Until the peg meets the far wall, the rim's slope would speed it up.
        forwards -= np.clip(peg.force[:, 0], 0.0, params["most_pull"])
        push = columns(forwards, np.zeros(self.count), -params["straighten_force"])
        return push + self._against_rattling(peg)

    def _insert(self, peg: _Peg) -> Array:
        params = self.params
        to_go = np.maximum(peg.offset[:, 2] + params["depth"] - _SEATED_WITHIN_M, 0.0)
        slowing = params["seat_force"] + params["seat_gain"] * params["damping"] * to_go
        upwards = self._against_sticking(-np.minimum(slowing, params["insert_force"]), peg)
        return upwards[:, None] * _UP + self._against_rattling(peg)

    def _against_sticking(self, upwards: Array, peg: _Peg) -> Array:
        """Return a vertical push, with more where the tip falls short of the speed it implies."""
        shortfall = upwards + peg.force[:, 2] - self.params["damping"] * peg.velocity[:, 2]
        return upwards + self.params["sink_feedback"] * shortfall

    def _against_rattling(self, peg: _Peg) -> Array:
        """Return a push that cancels part of the sideways force, which acts as more damping."""
        return -self.params["steadying"][:, None] * peg.force * _LEVEL

    def _turn_speed(self, peg: _Peg) -> Array:
        """Move the planned tilt on, and return the speed of turning that follows it."""
        params = self.params
        state = self.state
        period_s = self.spec.control_period_s
        approaching = self.during(Phase.APPROACH)
        leans = approaching | self.during(Phase.SLIDE)

        # Joints that lag unequally drag the tip aside as it turns, so any sign of that slows it.
        strays = length(state["smooth_velocity"]) / params["stray_speed"]
        strains = length(state["smooth_force"][:, :2]) / params["yield_force"]
        ease = np.clip(1.0 - np.where(leans, strays, strains), 0.0, 1.0)
        seconds = np.where(leans, params["tilt_s"], params["straighten_s"])
        fastest = ease * self._full_tilt / seconds
        fastest[approaching & (peg.offset[:, 2] < 0.0)] = 0.0  # another try first lifts the peg

        to_go = np.where(leans, self._full_tilt, 0.0) - state["planned_tilt"]
        gathered = np.abs(state["turn_speed"]) + fastest * period_s / _TURN_START_S
        most = np.minimum(gathered, fastest)
        state["turn_speed"][...] = np.clip(to_go / max(_TURN_END_S, period_s), -most, most)
        state["planned_tilt"] += state["turn_speed"] * period_s

        is_ending = ~leans & (state["planned_tilt"] < _UPRIGHT_SHARE * self._full_tilt)
        gain = np.where(is_ending, params["upright_gain"], params["turn_gain"])
        return state["turn_speed"] + gain * (state["planned_tilt"] - peg.tilt)

    def _change_phase(self, peg: _Peg) -> None:
        params = self.params
        state = self.state
        approaching = self.during(Phase.APPROACH)
        sliding = self.during(Phase.SLIDE)
        is_still = length(state["smooth_velocity"]) < _STALLED_M_S
        # Higher up, a moving tool's own inertia could pass for a touch.
        touches = (peg.force[:, 2] > _TOUCHING_N) & ((peg.edge < _CLEAR_M) | is_still)
        state["touched_edge"][approaching] = peg.edge[approaching]
        state["touched_side"][approaching] = peg.offset[approaching, 1]

        resistance = -state["smooth_force"][:, 0]
        # The first touch was at the mouth or below it, and the taught height is nearly right.
        least_depth = np.maximum(state["touched_edge"], -_HEIGHT_ERROR_M) - peg.edge
        is_deep = least_depth > self._scale * params["caught_depth"]
        is_wedged = is_still & (resistance > 0.0) & (-peg.edge > self._scale * _STALLED_DEPTH_M)
        is_upright = np.abs(peg.tilt) < _UPRIGHT_SHARE * self._full_tilt
        is_in = peg.offset[:, 2] < -np.minimum(_SURELY_IN_M, params["depth"] / 2)

        is_blocked = sliding & is_still & (resistance > _MOST_FRICTION * params["press_force"])
        is_on_top = peg.offset[:, 2] > -_HEIGHT_ERROR_M
        is_outside = self.during(Phase.STRAIGHTEN) & is_upright & is_on_top
        is_stuck = is_blocked | is_outside
        state["stuck_s"] = np.where(is_stuck, state["stuck_s"] + self.spec.control_period_s, 0.0)
        has_waited = state["stuck_s"] > _PATIENCE_S
        has_missed = (sliding & (peg.offset[:, 0] > _MISSED_BY_M)) | (is_outside & has_waited)

        self.switch(Phase.STRAIGHTEN, Phase.INSERT, is_upright & is_in)
        self.switch(Phase.SLIDE, Phase.STRAIGHTEN, is_deep | is_wedged | has_waited)
        self.switch(Phase.APPROACH, Phase.SLIDE, touches & (self._readiness(peg) > 0.0))
        self._try_again(has_missed, peg)

    def _try_again(self, mask: Array, peg: _Peg) -> None:
        """Begin anew on the side that the rim steered the peg to, and after that on the other."""
        state = self.state
        steered = np.copysign(_LANE_M, peg.offset[:, 1] - state["touched_side"])
        lane = np.where(state["lane"] == 0.0, steered, -state["lane"])
        state["lane"][mask] = lane[mask]
        self.phase[mask] = int(Phase.APPROACH)
