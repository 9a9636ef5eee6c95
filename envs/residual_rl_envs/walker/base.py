"""A muscle-reflex walking controller.

The stance reflexes follow Geyer and Herr (2010). The swing leg is steered to a target angle that
grows with speed, after Song and Geyer (2015). A lean from standing starts the first step.
"""

from enum import IntEnum
from typing import ClassVar, NamedTuple

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl_envs.walker.anatomy import MUSCLES

_TONE = 0.01
_CRUISE_M_S = 1.25
_LONGEST_FIRST_LIFT_S = 0.3


class Phase(IntEnum):
    """Which feet bear load, or START while the first step is under way."""

    FLIGHT = 0
    LEFT_STANCE = 1
    RIGHT_STANCE = 2
    DOUBLE_SUPPORT = 3
    START = 4


class Senses(NamedTuple):
    """Arrays of (batch, leg), or (batch, 1) for the trunk. Leans and angles are forward positive.

    leg_angle: of the line from hip to ankle, from the vertical. hurry: speed above the usual.
    """

    lean: Array
    lean_rate: Array
    hurry: Array
    leg_angle: Array
    leg_rate: Array
    knee: Array
    knee_rate: Array
    load: Array
    force: dict[str, Array]
    length: dict[str, Array]


def _above_zero(values: Array) -> Array:
    return np.maximum(values, 0.0)


class ReflexBase(BasePolicy):
    """Gains are excitation for each unit of what they sense. Angles are in radians."""

    phases = Phase
    memory: ClassVar = {"stepping_seconds": (), "loaded": (2,), "first_leg": (2,)}
    tunables: ClassVar = {
        "start_speed": Tunable(0.02274, 0.0, 0.5),
        "start_tibialis": Tunable(0.04813, 0.0, 0.8),
        "start_lift": Tunable(0.2812, 0.0, 0.8),
        "load_threshold": Tunable(0.05017, 0.02, 0.4),
        "soleus_force": Tunable(0.142, 0.0, 2.0),
        "gastrocnemius_force": Tunable(0.6248, 0.0, 2.0),
        "calf_speed": Tunable(0.01427, -0.1, 0.3),
        "push_off": Tunable(0.1331, 0.0, 0.8),
        "push_off_angle": Tunable(0.195, -0.05, 0.4),
        "push_off_speed": Tunable(0.03864, -0.1, 0.5),
        "tibialis_length": Tunable(0.8786, 0.0, 3.0),
        "tibialis_rest": Tunable(0.7441, 0.5, 1.0),
        "tibialis_inhibition": Tunable(0.5507, 0.0, 3.0),
        "vasti_tone": Tunable(0.01174, 0.0, 0.25),
        "vasti_force": Tunable(0.8802, 0.0, 2.0),
        "knee_guard": Tunable(3.3, 0.0, 5.0),
        "knee_guard_angle": Tunable(0.2201, 0.0, 0.5),
        "knee_guard_flexor": Tunable(0.3929, 0.0, 2.0),
        "lean": Tunable(0.3063, -0.1, 0.35),
        "lean_speed": Tunable(0.1026, -0.1, 0.3),
        "lean_gain": Tunable(2.323, 0.0, 5.0),
        "lean_damping": Tunable(0.8024, 0.0, 1.0),
        "hip_tone": Tunable(0.01087, 0.0, 0.15),
        "hamstrings_share": Tunable(1.056, 0.0, 2.5),
        "release_vasti": Tunable(1.196, 0.0, 3.0),
        "release_hip": Tunable(0.7138, 0.0, 0.9),
        "swing_angle": Tunable(0.5123, 0.05, 0.6),
        "swing_speed": Tunable(0.08358, -0.05, 0.4),
        "swing_gain": Tunable(0.7882, 0.0, 2.5),
        "swing_damping": Tunable(0.08041, 0.0, 0.25),
        "swing_lean": Tunable(1.204, -0.5, 2.5),
        "swing_extensor": Tunable(0.6255, 0.0, 2.0),
        "knee_lift": Tunable(0.1294, 0.0, 0.8),
        "knee_lift_hamstrings": Tunable(0.08319, 0.0, 0.6),
        "reach_margin": Tunable(0.5432, 0.0, 0.8),
        "reach_gain": Tunable(0.1206, 0.0, 0.6),
        "knee_brake": Tunable(0.03123, 0.0, 0.1),
        "hamstrings_force": Tunable(0.3036, 0.0, 1.5),
    }

    def act(self, observation: Array) -> Array:
        """Return each muscle's excitation, one leg and then the other, shape (batch, muscles)."""
        senses = self._sense(observation)
        state = self.state
        gains = {name: values[:, None] for name, values in self.params.items()}
        ahead = senses.leg_angle > senses.leg_angle[:, ::-1]
        fresh = ~state["first_leg"].any(axis=1)
        state["first_leg"][fresh] = ahead[fresh]
        stepping_s = state["stepping_seconds"][:, None]
        starting = (stepping_s == 0) & (senses.hurry + _CRUISE_M_S < gains["start_speed"])
        stepping_s += ~starting * self.spec.control_period_s
        lifting = (state["first_leg"] > 0) & ~starting & (stepping_s < _LONGEST_FIRST_LIFT_S)

        # A loaded foot stays so down to half the threshold, which keeps a bounce from counting.
        threshold = gains["load_threshold"] * (1.0 - 0.5 * state["loaded"])
        state["loaded"][...] = loaded = ((senses.load > threshold) | starting) & ~lifting
        self.phase[...] = np.where(starting[:, 0], Phase.START, loaded @ [1, 2])
        # In double support, the trailing leg lets go as the leading one takes the load.
        release = np.minimum(senses.load[:, ::-1], 1.0) * (loaded[:, ::-1] & ~ahead & ~starting)

        stance = _stance(senses, gains, release)
        swing = _swing(senses, gains)
        excitation = {m: np.where(loaded, stance.get(m, 0.0), swing.get(m, 0.0)) for m in MUSCLES}
        excitation["tibialis"] += starting * gains["start_tibialis"]
        for muscle in ("iliopsoas", "biceps_femoris"):
            excitation[muscle] += lifting * gains["start_lift"]
        for muscle in ("soleus", "gastrocnemius"):
            excitation[muscle] *= ~starting
        return _TONE + _above_zero(np.stack(list(excitation.values()), 2)).reshape(self.count, -1)

    def _sense(self, observation: Array) -> Senses:
        def read(name: str) -> Array:
            return observation[:, self.spec.observation[name]]

        def by_leg(name: str) -> Array:
            return np.moveaxis(read(name).reshape(self.count, 2, -1), 2, 0)

        (hip, knee, _), (hip_rate, knee_rate, _) = map(by_leg, ("joint_position", "joint_velocity"))
        tilt = read("pelvis_tilt")
        spin = read("pelvis_spin")
        return Senses(
            lean=-tilt,
            lean_rate=-spin,
            hurry=read("pelvis_velocity")[:, :1] - _CRUISE_M_S,
            leg_angle=tilt + hip + knee / 2,
            leg_rate=spin + hip_rate + knee_rate / 2,
            knee=knee,
            knee_rate=knee_rate,
            load=read("foot_load"),
            force=dict(zip(MUSCLES, by_leg("muscle_force"), strict=True)),
            length=dict(zip(MUSCLES, by_leg("muscle_length"), strict=True)),
        )


def _toe_lift(senses: Senses, gains: dict[str, Array]) -> Array:
    return gains["tibialis_length"] * _above_zero(
        senses.length["tibialis"] - gains["tibialis_rest"]
    )


def _stance(senses: Senses, gains: dict[str, Array], release: Array) -> dict[str, Array]:
    """Positive force feedback makes the leg a spring, and the hip muscles balance the trunk."""
    force = senses.force
    straight = _above_zero(senses.knee + gains["knee_guard_angle"]) * (senses.knee_rate > -0.3)
    knee = gains["vasti_tone"] + gains["vasti_force"] * force["vasti"]
    lean_error = senses.lean - gains["lean"] + gains["lean_speed"] * senses.hurry
    upright = gains["lean_gain"] * lean_error + gains["lean_damping"] * senses.lean_rate
    upright = upright * np.minimum(senses.load, 1.0) * (1.0 - release)
    extend = gains["hip_tone"] + _above_zero(upright) - gains["release_hip"] * release
    # A rigid Achilles tendon stores nothing, so the calf pushes off once the leg trails.
    trailing = np.clip((-senses.leg_angle - gains["push_off_angle"]) / 0.1, 0.0, 1.0)
    push = trailing * _above_zero(gains["push_off"] - gains["push_off_speed"] * senses.hurry)
    brake = _above_zero(gains["calf_speed"] * senses.hurry)
    held_down = gains["tibialis_inhibition"] * force["soleus"]
    return {
        "soleus": gains["soleus_force"] * force["soleus"] + push + brake,
        "gastrocnemius": gains["gastrocnemius_force"] * force["gastrocnemius"] + push / 2,
        "tibialis": _toe_lift(senses, gains) * (1.0 - trailing) - held_down,
        "vasti": knee - gains["knee_guard"] * straight - gains["release_vasti"] * release,
        "biceps_femoris": gains["knee_guard_flexor"] * (straight + release),
        "gluteus": extend,
        "hamstrings": gains["hamstrings_share"] * extend,
        "iliopsoas": gains["hip_tone"] + _above_zero(-upright) + gains["release_hip"] * release,
    }


def _swing(senses: Senses, gains: dict[str, Array]) -> dict[str, Array]:
    """The hip swings the leg to its target. The knee bends to clear the ground, then reaches."""
    remaining = gains["swing_angle"] + gains["swing_speed"] * senses.hurry - senses.leg_angle
    forward = gains["swing_gain"] * remaining - gains["swing_damping"] * senses.leg_rate
    forward = forward + gains["swing_lean"] * (senses.lean - gains["lean"])
    reaching = np.clip(0.5 + (gains["reach_margin"] - remaining) / 0.1, 0.0, 1.0)
    lift = (1.0 - reaching) * _above_zero(senses.knee + 1.2)
    brake = gains["knee_brake"] * _above_zero(senses.knee_rate) * _above_zero(senses.knee + 1.0)
    recoil = gains["hamstrings_force"] * senses.force["hamstrings"]
    return {
        "iliopsoas": forward,
        "gluteus": -gains["swing_extensor"] * forward,
        "biceps_femoris": 2.0 * gains["knee_lift"] * lift,
        "hamstrings": gains["knee_lift_hamstrings"] * lift + brake + recoil,
        "vasti": gains["reach_gain"] * reaching * _above_zero(-senses.knee),
        "tibialis": _toe_lift(senses, gains),
    }
