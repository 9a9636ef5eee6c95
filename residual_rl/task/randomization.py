"""Domain randomization as it is declared: which parameter, on what, from which distribution."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import Draws

DELAYS_IN_STEPS = ("action_delay", "target_delay", "sensor_delay")
MAX_DELAY_STEPS = 100
# These have a draw for each joint, as no robot's servos are all wrong by the same factor.
OF_EACH_DRIVE = ("joint_stiffness", "joint_lag")
# These act on every joint that takes position targets, and do nothing where none does.
OF_THE_DRIVES = (
    *("target_ramp", "servo_stiffness", "servo_lag", "lag_ratio", "servo_speed"),
    *OF_EACH_DRIVE,
)
OF_THE_FINGERS = ("gripper_speed", "gripper_force")
SENSOR_PARAMETERS = ("sensor_delay", "sensor_noise", "sensor_bias", "sensor_dropout")
SHARES = ("target_ramp", "sensor_dropout")  # from 0 to 1
# These are above zero, unlike the rest.
FACTORS = (
    *("mass", "size", "gain", "control_period", "attribute", "contact_softness", "physics_steps"),
    *OF_THE_DRIVES[1:],
    *OF_THE_FINGERS,
)
# What describes one joint's position servo, with its unit. A sliding joint has N and m in place of
# N m and rad.
SERVO_PARAMETERS = {
    "servo_gain": "N m/rad",
    "servo_damping": "N m s/rad",
    "rotor_inertia": "kg m^2",
    "dry_friction": "N m",
    "load_friction": "",
    "backlash": "rad",
    "servo_offset": "rad",
    "speed_limit": "rad/s",
    "torque_limit": "N m",
    "servo_correction": "x",
}
CORRECTION_WEIGHTS = 11
_REPLACING = ("friction", "gravity_compensation", *SERVO_PARAMETERS)

_NEEDS = {
    "uniform": ("low", "high"),
    "log_uniform": ("low", "high"),
    "integer": ("low", "high"),
    "normal": ("mean", "std"),
    "constant": ("value",),
}


@dataclass(frozen=True)
class Term:
    """One randomized quantity, drawn once for each episode.

    weights: those of a `servo_correction`, which the drawn value scales.
    share: of the episodes in which it is drawn, if not all. In the others it has no effect.
    """

    parameter: str
    distribution: Literal["uniform", "log_uniform", "integer", "normal", "constant"]
    target: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: float | None = None
    value: float | None = None
    weights: tuple[float, ...] = ()
    share: float | None = None

    def check(self, where: str) -> None:
        """Raise `UserError` unless the numbers suit the distribution.

        `where` is its config path.
        """
        needs = _NEEDS[self.distribution]
        given = [n for n in ("low", "high", "mean", "std", "value") if getattr(self, n) is not None]
        if set(given) != set(needs):
            raise UserError(
                f"{where}: a {self.distribution} distribution takes {' and '.join(needs)}, "
                f"but got {', '.join(given) or 'nothing'}"
            )
        low, high = self.support
        if low > high:
            cause = "std is negative" if self.distribution == "normal" else "low is above high"
            raise UserError(f"{where}: {cause}")
        if self.distribution == "log_uniform" and low <= 0:
            raise UserError(f"{where}: a log_uniform distribution needs low above 0, not {low}")
        if self.distribution == "integer" and not self.is_whole:
            raise UserError(f"{where}: an integer distribution needs whole low and high")
        wanted = CORRECTION_WEIGHTS if self.parameter == "servo_correction" else 0
        if len(self.weights) != wanted:
            raise UserError(f"{where}: {self.parameter} takes {wanted or 'no'} weights")
        if self.share is not None and not 0 < self.share <= 1:
            raise UserError(f"{where}: share must be above 0 and at most 1, not {self.share}")
        if self.share is not None and self.parameter in _REPLACING:
            raise UserError(
                f"{where}: {self.parameter} replaces the model's value, so it takes no share"
            )

    @property
    def no_effect(self) -> float:
        """The value that leaves things as they are, unless the term replaces the model's."""
        return float(self.parameter in (*FACTORS, "damping", "stiffness", "joint_friction"))

    @property
    def support(self) -> tuple[float, float]:
        """The least and greatest possible draw. A normal is cut at three standard deviations."""
        if self.value is not None:
            return self.value, self.value
        if self.mean is not None and self.std is not None:
            return self.mean - 3 * self.std, self.mean + 3 * self.std
        assert self.low is not None and self.high is not None
        return self.low, self.high

    @property
    def middle(self) -> float:
        """The median draw. For whole numbers it is rounded down."""
        low, high = self.support
        if self.distribution == "log_uniform":
            return float(np.sqrt(low * high))
        return (low + high) // 2 if self.distribution == "integer" else (low + high) / 2

    @property
    def is_whole(self) -> bool:
        """Whether every draw is a whole number."""
        discrete = self.distribution in ("integer", "constant")
        return discrete and all(float(end).is_integer() for end in self.support)

    def draw(self, draws: Draws, name: str, size: int) -> Array:
        """Return (batch, size) independent draws."""
        values = self._sample(draws, name, size)
        if self.share is None:
            return values
        return np.where(draws.uniform(f"{name}/share") < self.share, values, self.no_effect)

    def _sample(self, draws: Draws, name: str, size: int) -> Array:
        low, high = self.support
        if self.distribution == "normal":
            spread = np.clip(draws.normal(name, size), -3.0, 3.0)
            return (low + high) / 2 + (high - low) / 6 * spread
        share = draws.uniform(name, size)
        if self.distribution == "log_uniform":
            return low * (high / low) ** share
        if self.distribution == "integer":
            return low + np.floor(share * (high - low + 1))
        return low + share * (high - low)

    def fixed_at(self, value: float) -> "Term":
        """Return a term on the same parameter and target that always draws `value`."""
        return Term(self.parameter, "constant", self.target, value=value, weights=self.weights)

    @property
    def is_count(self) -> bool:
        """Whether it counts something, such as the steps of a delay."""
        is_in_steps = self.parameter in (*DELAYS_IN_STEPS, "physics_steps")
        return self.distribution == "integer" or (is_in_steps and self.is_whole)

    @property
    def scales(self) -> bool:
        """Whether its values are best compared by their ratio, and never reach zero."""
        return self.support[0] > 0 and not self.is_count

    def between(self, low: float, high: float) -> "Term":
        """Return the term with another range, and its own distribution if that can have one."""
        if low == high and self.distribution != "integer":  # whose ends a user may set again
            return self.fixed_at(low)
        kind = self.distribution
        if kind in ("normal", "constant"):
            kind = "integer" if self.is_count else "uniform"
        kept: dict[str, Any] = {"weights": self.weights, "share": self.share}
        return Term(self.parameter, kind, self.target, low, high, **kept)

    def widened(self, times: float) -> "Term":
        """Return the term with each end `times` as far out. One that has no sign keeps none."""
        low, high = self.support
        if self.scales:
            return self.between(low / times, high * times)
        reach = (times - 1) * (max(high - low, 1) if self.is_count else high - low or abs(high))
        low = low - reach if low < 0 else max(low - reach, 0)
        high = high + reach
        if self.parameter in DELAYS_IN_STEPS:
            high = min(high, MAX_DELAY_STEPS)
        elif self.parameter in SHARES:
            high = min(high, 1)
        elif self.is_count:
            low = max(low, min(self.support[0], 1))
        return self.between(round(low), round(high)) if self.is_count else self.between(low, high)

    def to_config(self) -> dict[str, Any]:
        """Return the term as plain data, without the settings that it does not use."""
        return {k: v for k, v in dataclasses.asdict(self).items() if v not in (None, ())}


# Terms by the names that the user gave them.
Randomization: TypeAlias = Mapping[str, Term]
