"""The classical controller for a quadruped: a trot, with Raibert's foot placement."""

from enum import IntEnum

import numpy as np

from residual_rl.core.arrays import Array, clip, columns, limit_length
from residual_rl.core.base_policy import BasePolicy, Tunable

_DIAGONAL = np.array([0.0, 0.5, 0.5, 0.0])  # each foot's lag in the cycle, in the order of `foot`
_LARGEST_BIAS = 0.5


class Phase(IntEnum):
    """Which front foot's diagonal pair swings."""

    FRONT_LEFT = 0
    FRONT_RIGHT = 1


class Trot(BasePolicy):
    """For a task with `FloatingBase`, `VelocityGoal` and `Feet`.

    Feet on the ground sweep back at the commanded velocity and keep the trunk level. A foot in the
    air goes to the middle of its next stance, and further in the way that the trunk is too fast
    or leans (Raibert, Legged Robots That Balance, 1986). Lengths are shares of the standing height,
    and `frequency` is for a height of 0.3 m, so that one setting suits robots of any size.
    """

    phases = Phase
    tunables = {  # noqa: RUF012
        "frequency": Tunable(4.41, 1.5, 6.0),
        "swing_share": Tunable(0.354, 0.25, 0.5),
        "height": Tunable(0.896, 0.7, 1.2),
        "lift": Tunable(0.549, 0.1, 0.65),
        "width": Tunable(0.175, -0.2, 0.3),
        "forward": Tunable(-0.112, -0.2, 0.2),
        "stride": Tunable(0.548, 0.2, 1.0),
        "placement_s": Tunable(0.00626, 0.0, 0.3),
        "lean": Tunable(0.458, 0.0, 2.0),
        "give": Tunable(-0.181, -0.5, 1.0),
        "integral": Tunable(1.43, 0.0, 4.0),
        "yaw_gain": Tunable(-0.0179, -0.5, 1.5),
        "roll_gain": Tunable(-0.417, -0.8, 1.5),
        "pitch_gain": Tunable(-0.0834, -0.8, 1.5),
        "roll_damping_s": Tunable(0.0191, -0.05, 0.1),
        "pitch_damping_s": Tunable(0.0314, -0.05, 0.1),
        "swing_level": Tunable(0.7, -0.5, 1.5),
        "smoothing_s": Tunable(0.0467, 0.01, 0.4),
        "acceleration": Tunable(2.42, 0.7, 8.0),
    }
    memory = {  # noqa: RUF012
        "clock": (),
        "started": (),
        "command": (3,),
        "velocity": (3,),
        "bias": (3,),
        "shift": (4, 2),
    }

    def act(self, observation: Array) -> Array:
        """Return each foot's place in the trunk's frame, as (batch, 12) in metres."""
        layout = self.spec.observation
        params = self.params
        state = self.state
        gravity = observation[:, layout["gravity"]]
        spin = observation[:, layout["base_spin"]]
        period_s = self.spec.control_period_s
        rest = self.spec.idle_action.reshape(4, 3)
        size = abs(rest[0, 2])
        column = {name: value[:, None] for name, value in params.items()}
        frequency = column["frequency"] * np.sqrt(0.3 / size)
        desired = observation[:, layout["desired_velocity"]]
        measured = np.hstack([observation[:, layout["base_velocity"]][:, :2], spin[:, 2:]])
        command, velocity, error = self._velocities(desired, measured)

        # The first pair to swing follows the command's side, so that the gait mirrors.
        is_new = state["started"] == 0
        state["clock"][is_new] = 0.5 * (desired[is_new, 1] + desired[is_new, 2] < 0)
        state["started"][...] = 1.0
        state["clock"][...] = (state["clock"] + period_s * frequency[:, 0]) % 1.0
        self.phase[...] = state["clock"] >= 0.5
        swung = (state["clock"][:, None] + _DIAGONAL) % 1.0 / column["swing_share"]
        in_air = swung < 1.0

        home = rest[:, :2] + size * columns(
            column["forward"] + np.zeros(4), column["width"] * np.sign(rest[:, 1])
        )
        gains = columns(params["give"], params["give"], -params["yaw_gain"])
        sweep = _at_feet(command + state["bias"] + gains * error, home + state["shift"])
        stance_s = (1.0 - column["swing_share"]) / frequency
        landing = (column["stride"] * stance_s)[..., None] * _at_feet(velocity, home)
        landing += (column["placement_s"] * error[:, :2] + size * column["lean"] * gravity[:, :2])[
            :, None
        ]
        steps_left = (1.0 - swung) * column["swing_share"] / frequency / period_s
        onwards = (landing - state["shift"]) / np.maximum(0.8 * steps_left, 1.0)[..., None]
        shift = state["shift"] + np.where(in_air[..., None], onwards, -period_s * sweep)
        state["shift"][...] = limit_length(shift, 0.65 * size)

        x, y = np.moveaxis(place := home + state["shift"], 2, 0)
        low_by_pitch = gravity[:, :1] * x
        low_by_roll = gravity[:, 1:2] * y
        level = (
            column["pitch_damping_s"] * -spin[:, 1:2] * x
            + column["roll_damping_s"] * spin[:, :1] * y
        )
        level -= column["pitch_gain"] * low_by_pitch + column["roll_gain"] * low_by_roll
        arc = np.sin(np.pi * np.minimum(swung, 1.0))
        raised = arc * (
            size * column["lift"] + column["swing_level"] * (low_by_pitch + low_by_roll)
        )
        z = -size * column["height"] + (1.0 - arc) * level + raised
        return np.concatenate([place, z[..., None]], axis=2).reshape(-1, 12)

    def _velocities(self, desired: Array, measured: Array) -> tuple[Array, Array, Array]:
        """Return the eased command, the smoothed velocity, and how far that is ahead of it."""
        params = self.params
        state = self.state
        period_s = self.spec.control_period_s
        most = period_s * params["acceleration"][:, None]
        state["command"] += clip(desired - state["command"], -most, most)
        share = -np.expm1(-period_s / params["smoothing_s"])[:, None]
        state["velocity"] += share * (measured - state["velocity"])
        error = state["velocity"] - state["command"]
        bias = state["bias"] - period_s * params["integral"][:, None] * error
        state["bias"][...] = clip(bias, -_LARGEST_BIAS, _LARGEST_BIAS)
        return state["command"], state["velocity"], error


def _at_feet(velocity: Array, places: Array) -> Array:
    """Return the trunk's (batch, 3) planar velocity above each of (batch, 4, 2) places."""
    return velocity[:, None, :2] + velocity[:, None, 2:] * columns(-places[..., 1], places[..., 0])
