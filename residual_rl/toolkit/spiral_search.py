"""The classical controller for an insertion: touch, search along a spiral, and push home."""

from enum import IntEnum

import numpy as np

from residual_rl.core.arrays import Array, State, columns
from residual_rl.core.base_policy import BasePolicy, Tunable

_SURELY_IN_M = 0.002
_SURFACE_SHARE = 0.3  # how quickly the surface's height follows the peg's while it slides
_VERTICAL_STIFFNESS = 1500.0
_SLOWEST_SHARE = 0.25  # of the search's speed, at the spiral's middle
# From 1 on, feedback of the speed would shake an arm whose servos are quicker than its delay.
_MOST_FEEDBACK = 0.9


class Phase(IntEnum):
    """The steps of an insertion."""

    APPROACH = 0
    SEARCH = 1
    INSERT = 2


class SpiralSearch(BasePolicy):
    """For a task with `PegAndHole`, `Wrench` and `Admittance`. Lengths are in m, forces in N.

    It pushes down with a set force, which also sets its speed. On the surface it follows an
    Archimedean spiral at a steady speed, out and in again. When the peg drops it goes limp sideways
    and lets the chamfer guide it. If the peg then gets no deeper, the search goes on.

    Three parameters help an arm whose joints lag or stick. `search_feedback` and `sink_feedback`
    add that share of the speed by which the tip falls short, sideways and downwards. Within
    `slow_within` of the spiral's middle, the search slows down for the tight turns.
    """

    phases = Phase
    tunables = {  # noqa: RUF012
        "damping": Tunable(760.0, 150.0, 2000.0),
        "travel_force": Tunable(7.13, 3.0, 40.0),
        "touch_from": Tunable(0.00199, 0.001, 0.008),
        "touch_force": Tunable(3.68, 1.5, 15.0),
        "contact_share": Tunable(0.525, 0.2, 0.95),
        "press_force": Tunable(3.92, 1.5, 16.0),
        "speed": Tunable(0.0106, 0.004, 0.04),
        "pitch": Tunable(0.00092, 0.0003, 0.003),
        "radius": Tunable(0.00496, 0.003, 0.008),
        "search_stiffness": Tunable(2120.0, 200.0, 4000.0),
        "drop": Tunable(0.000113, 0.00005, 0.0012),
        "look_back_s": Tunable(0.0754, 0.0, 0.3),
        "guide_stiffness": Tunable(1850.0, 50.0, 4000.0),
        "patience_s": Tunable(1.26, 0.2, 2.5),
        "insert_force": Tunable(14.8, 3.0, 40.0),
        "slow_from": Tunable(0.0147, 0.008, 0.03),
        "seat_force": Tunable(4.17, 1.5, 16.0),
        "search_feedback": Tunable(0.0, 0.0, _MOST_FEEDBACK),
        "sink_feedback": Tunable(0.0, 0.0, _MOST_FEEDBACK),
        "slow_within": Tunable(0.0, 0.0, 0.004),
    }
    memory = {  # noqa: RUF012
        "started": (),
        "taught": (),
        "path": (),
        "surface": (),
        "anchor": (2,),
        "stuck_s": (),
        "last_tip": (3,),
    }

    def act(self, observation: Array) -> Array:
        """Return the spring's target, rotation, stiffness and damping, (batch, action entries)."""
        layout = self.spec.observation
        params = self.params
        state = self.state
        tip = observation[:, layout["tip_position"]]
        offset = observation[:, layout["peg_from_hole"]]
        force = observation[:, layout["tip_force"]][:, 2]
        is_new = state["started"] == 0
        state["taught"][is_new] = (tip - offset)[is_new, 2]
        state["last_tip"][is_new] = tip[is_new]
        state["started"][...] = 1.0
        velocity = (tip - state["last_tip"]) / self.spec.control_period_s
        state["last_tip"][...] = tip
        height = tip[:, 2] - state["taught"]
        self._change_phase(height, force, tip[:, :2])

        inserting = self.during(Phase.INSERT)
        is_in = height < state["surface"] - _SURELY_IN_M
        state["anchor"][inserting & is_in] = tip[inserting & is_in, :2]
        stiffness = np.where(inserting, params["guide_stiffness"], params["search_stiffness"])
        on_spiral = self._search_target(velocity[:, :2]) - offset[:, :2]
        sideways = np.where(inserting[:, None], state["anchor"] - tip[:, :2], on_spiral)
        push = self._push(height, is_in)
        is_sinking = self.during(Phase.APPROACH) | (inserting & is_in)
        shortfall = push - force + params["damping"] * velocity[:, 2]
        push = push + is_sinking * params["sink_feedback"] * shortfall
        return self.spec.action.pack(
            self.count,
            target=tip + np.column_stack([sideways, -push / _VERTICAL_STIFFNESS]),
            stiffness=columns(stiffness, stiffness, np.full(self.count, _VERTICAL_STIFFNESS)),
            damping=params["damping"],
        )

    def restore(self, snapshot: State) -> None:
        """Go back to a snapshot. One of version 0.2 lacks `last_tip`, and has no use for it."""
        super().restore({"last_tip": 0.0, **snapshot})

    def _search_target(self, velocity: Array) -> Array:
        """Move on along the spiral, and return the (batch, 2) target from the hole's middle."""
        params = self.params
        path = self.state["path"]
        period_s = self.spec.control_period_s
        radius = np.sqrt(path * params["pitch"] / np.pi)
        is_tight = radius < params["slow_within"]
        share = np.divide(radius, params["slow_within"], out=np.ones(self.count), where=is_tight)
        share = np.maximum(share, _SLOWEST_SHARE)
        stride = self.during(Phase.SEARCH) * share * params["speed"] * period_s
        path += stride
        place = self._spiral(path)
        wanted = (self._spiral(path + stride) - place) / period_s
        wanted += params["search_feedback"][:, None] * (wanted - velocity)
        # The spring must also pull the damper along, or the peg would lag and cut the corners.
        return place + (params["damping"] / params["search_stiffness"])[:, None] * wanted

    def _push(self, height: Array, is_in: Array) -> Array:
        params = self.params
        return self.by_phase(
            lambda: np.where(
                height > params["touch_from"], params["travel_force"], params["touch_force"]
            ),
            lambda: params["press_force"],
            lambda: np.select(
                [-height > params["slow_from"], is_in],
                [params["seat_force"], params["insert_force"]],
                params["press_force"],
            ),
        )

    def _change_phase(self, height: Array, force: Array, place: Array) -> None:
        params = self.params
        state = self.state
        approaching = self.during(Phase.APPROACH)
        searching = self.during(Phase.SEARCH)
        touches = (height < params["touch_from"]) & (
            force > params["contact_share"] * params["touch_force"]
        )
        state["surface"][approaching] = np.where(touches, height, 0.0)[approaching]
        dropped = (searching & (height < state["surface"] - params["drop"])) | (
            approaching & ~touches & (height < -_SURELY_IN_M)
        )
        # The peg may have first touched the chamfer, and a tilted one rides at varying heights.
        rise = np.maximum(height - state["surface"], 0.0)
        state["surface"] += _SURFACE_SHARE * searching * rise

        is_shallow = self.during(Phase.INSERT) & (height > state["surface"] - _SURELY_IN_M)
        state["stuck_s"] = np.where(is_shallow, state["stuck_s"] + self.spec.control_period_s, 0.0)
        gives_up = state["stuck_s"] > params["patience_s"]
        state["surface"][gives_up] = height[gives_up]
        back = np.maximum(state["path"] - params["look_back_s"] * params["speed"], 0.0)
        state["anchor"][dropped] = (place + self._spiral(back) - self._spiral(state["path"]))[
            dropped
        ]
        self.switch(Phase.APPROACH, Phase.SEARCH, touches)
        self.switch(Phase.INSERT, Phase.SEARCH, gives_up)
        self.phase[dropped] = int(Phase.INSERT)

    def _spiral(self, path: Array) -> Array:
        """Return the point, (batch, 2), at this distance along a spiral that goes out and in."""
        pitch = self.params["pitch"]
        whole = np.pi * self.params["radius"] ** 2 / pitch
        legs, along = np.divmod(path, whole)
        inwards = legs % 2 == 1
        angle = np.sqrt(4 * np.pi * np.where(inwards, whole - along, along) / pitch)
        last = np.sqrt(4 * np.pi * whole / pitch)
        # It keeps turning the same way, so the way in crosses the gaps of the way out.
        heading = np.where(inwards, (legs + 1) * last - angle, legs * last + angle)
        return (pitch * angle / (2 * np.pi))[:, None] * columns(np.cos(heading), np.sin(heading))
