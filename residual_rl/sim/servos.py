"""What lies between a position target and a joint, beyond the spring that MuJoCo simulates.

    target -> speed limit -> backlash -> + offset + correction -> MuJoCo's servo

A gearbox's friction also grows with the torque that it carries, as in Better Actuator Models.
All of this is worked out once before each step of the engine, and holds through that step.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError
from residual_rl.sim.backends.mujoco_parameters import Setter, find, position_servos
from residual_rl.task.randomization import CORRECTION_WEIGHTS

# With MuJoCo's usual impedance, a joint that friction should hold creeps by a degree in seconds.
_STICKING_IMPEDANCE = 0.999
_KNOTS = CORRECTION_WEIGHTS - 2
_SMALL_LEAD, _SLOW = 0.02, 0.05  # shares of a joint's range, and of its range a second
_NEUTRAL = {"speed_limit": np.inf, "backlash": 0.0, "servo_offset": 0.0, "load_friction": 0.0}


class Servos:
    """The position servos of a batch. Arrays are (simulations, servos), in SI units.

    Attributes:
        names: of the joints that have one.
        ranges: (2, servos), each joint's lowest and highest position.
    """

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        model = engine.model
        found = position_servos(model)
        self._joints, self._actuators = np.array(list(found.items()), dtype=int).reshape(-1, 2).T
        self._dofs = model.jnt_dofadr[self._joints]
        self.names = tuple(model.joint(joint).name for joint in self._joints)
        limited = model.jnt_limited[self._joints].astype(bool)
        self.ranges = np.where(limited, model.jnt_range[self._joints].T, [[-np.pi], [np.pi]])
        shape = engine.count, len(self.names)
        self._values = {name: np.full(shape, value) for name, value in _NEUTRAL.items()}
        self._weights = np.zeros((*shape, CORRECTION_WEIGHTS))
        self._slewed, self._taken_up, self._dry = np.full((3, *shape), np.nan)
        self._used: set[str] = set()

    def present(self, parameter: str) -> Array:
        """Return a parameter's value for each servo of the first simulation, shape (servos,)."""
        if parameter in _NEUTRAL:
            return self._values[parameter][0].copy()
        of_dof = {"rotor_inertia": "dof_armature", "dry_friction": "dof_frictionloss"}
        if parameter in of_dof:
            return self._engine.values(of_dof[parameter])[0, self._dofs]
        if parameter == "torque_limit":
            limits = (
                self._engine.values("actuator_forcerange")[0, self._actuators, 1],
                self._engine.values("jnt_actfrcrange")[0, self._joints, 1],
            )
            return np.where(np.greater(limits, 0), limits, np.inf).min(axis=0)
        gain, damping = self._gain_and_damping()
        return (gain if parameter == "servo_gain" else damping)[0]

    def setter(self, parameter: str, targets: Sequence[str], weights: Sequence[float]) -> Setter:
        """Return what gives a parameter its drawn value on the named joints."""
        (joints,) = find(self._engine.model, targets, "joint")
        columns = np.flatnonzero(np.isin(self._joints, joints))
        if not len(columns):
            raise UserError(f"{', '.join(targets)} has no position servo; name a joint with one")
        self._used.add(parameter)

        def apply(ids: Array, values: Array) -> None:
            rows = ids[:, None]
            if parameter == "servo_correction":
                self._weights[rows, columns] += values[:, :, None] * np.array(weights)
            elif parameter in _NEUTRAL:
                self._values[parameter][rows, columns] = values
            else:
                self._change_model(parameter, rows, columns, values)

        return apply

    def restart(self, ids: Array) -> None:
        """Forget the last episodes of these simulations, before their new values are set."""
        for name, value in _NEUTRAL.items():
            self._values[name][ids] = value
        self._weights[ids] = 0.0
        self._slewed[ids] = self._taken_up[ids] = self._dry[ids] = np.nan

    def drive(self, ids: Array, controls: Array, seconds: float) -> None:
        """Turn the targets in `controls`, (simulations, actuators), into what the servos act on."""
        engine = self._engine
        values = self._values
        rows = ids[:, None]
        target = controls[rows, self._actuators]
        if "speed_limit" in self._used:
            reach = values["speed_limit"][ids] * seconds
            # An episode's first step has NaN for the last target, which fmin and fmax pass over.
            last = self._slewed[ids]
            target = self._slewed[ids] = np.fmin(np.fmax(target, last - reach), last + reach)
        if "backlash" in self._used:
            play = values["backlash"][ids] / 2
            last = self._taken_up[ids]
            last = np.where(np.isnan(last), target, last)
            target = self._taken_up[ids] = np.clip(last, target - play, target + play)
        target = target + values["servo_offset"][ids]
        position = engine.joint_position(self.names)[ids]
        velocity = engine.joint_velocity(self.names)[ids]
        if "servo_correction" in self._used:
            features = self._features(target, position, velocity)
            target += np.einsum("sjw,sjw->sj", features, self._weights[ids])
        controls[rows, self._actuators] = target
        if "load_friction" in self._used:
            friction = engine.parameter("dof_frictionloss")
            dry = self._dry[ids]
            dry = self._dry[ids] = np.where(np.isnan(dry), friction[rows, self._dofs], dry)
            gain, damping = (part[ids] for part in self._gain_and_damping())
            # Half-way through the step, the joint has made up part of its lag.
            torque = gain * (target - position - velocity * seconds / 2) - damping * velocity
            friction[rows, self._dofs] = dry + values["load_friction"][ids] * np.abs(torque)

    def state(self) -> State:
        """Return what the episodes under way need in order to go on. They are not copies."""
        moving = {"slewed": self._slewed, "taken_up": self._taken_up, "dry": self._dry}
        return {**self._values, **moving, "weights": self._weights}

    def _gain_and_damping(self) -> tuple[Array, Array]:
        bias = self._engine.values("actuator_biasprm")[:, self._actuators]
        return -bias[..., 1], self._engine.values("dof_damping")[:, self._dofs] - bias[..., 2]

    def _features(self, target: Array, position: Array, velocity: Array) -> Array:
        """Return the correction's inputs, each within -1 to 1, which bounds it by its weights.

        They are tents at even steps along the joint's range, the target's lead, and the speed.
        """
        low = self.ranges[0]
        width = self.ranges[1] - self.ranges[0]
        place = np.clip((target - low) / width, 0.0, 1.0) * (_KNOTS - 1)
        tents = np.maximum(1.0 - np.abs(place[..., None] - np.arange(_KNOTS)), 0.0)
        motion = [(target - position) / (_SMALL_LEAD * width), velocity / (_SLOW * width)]
        return np.concatenate([tents, np.tanh(np.stack(motion, axis=-1))], axis=-1)

    def _change_model(self, parameter: str, rows: Array, columns: Array, values: Array) -> None:
        field = self._engine.parameter
        model = self._engine.model
        joints, actuators, dofs = (
            part[columns] for part in (self._joints, self._actuators, self._dofs)
        )
        if parameter == "servo_gain":
            field("actuator_gainprm")[rows, actuators, 0] = values
            field("actuator_biasprm")[rows, actuators, 1] = -values
        elif parameter == "servo_damping":
            # The servo's own damping counts towards its torque limit, and the joint's does not.
            own = -model.actuator_biasprm[actuators, 2]
            share = own / np.maximum(own + model.dof_damping[dofs], 1e-12)
            field("actuator_biasprm")[rows, actuators, 2] = -share * values
            field("dof_damping")[rows, dofs] = (1.0 - share) * values
        elif parameter == "rotor_inertia":
            field("dof_armature")[rows, dofs] = values
        elif parameter == "dry_friction":
            field("dof_frictionloss")[rows, dofs] = values
            field("dof_solimp")[rows, dofs, :2] = _STICKING_IMPEDANCE
        else:
            field("actuator_forcelimited")[rows, actuators] = True
            limits = values[:, :, None] * np.array([-1.0, 1.0])
            field("actuator_forcerange")[rows, actuators] = limits
            field("jnt_actfrcrange")[rows, joints] = limits
