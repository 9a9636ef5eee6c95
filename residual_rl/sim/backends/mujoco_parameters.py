"""How each physical parameter changes a MuJoCo model.

Each function checks its targets once and returns a setter. Setters run on freshly restored
nominal values, so several terms may scale the same body.
"""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import TypeAlias

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.backends.mujoco_friction import geom_friction

# (simulation ids, one row of values for each)
Setter: TypeAlias = Callable[[Array, Array], None]

ALL = "all"
_COUNTS = {
    "body": "nbody",
    "geom": "ngeom",
    "pair": "npair",
    "joint": "njnt",
    "actuator": "nu",
    "equality": "neq",
}


def find(model: mujoco.MjModel, targets: Sequence[str], *kinds: str) -> list[Array]:
    """Return, for each kind of element, the indices of those that `targets` name or match."""
    names = [
        [getattr(model, kind)(i).name for i in range(getattr(model, _COUNTS[kind]))]
        for kind in kinds
    ]
    valid = list(dict.fromkeys(name for group in names for name in group if name))
    for target in targets:
        if target != ALL and not any(fnmatchcase(name, target) for name in valid):
            raise unknown_name(" or ".join(kinds), target, [*valid, ALL])
    patterns = ["*" if target == ALL else target for target in targets]
    return [
        np.flatnonzero([any(fnmatchcase(name, p) for p in patterns) for name in group])
        for group in names
    ]


def position_servos(model: mujoco.MjModel) -> dict[int, int]:
    """Return the actuator of each joint that has a position servo, by their indices."""
    gain = model.actuator_gainprm[:, 0]
    bias = model.actuator_biasprm[:, 1]
    is_servo = (model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)) & (gain > 0)
    is_servo &= (gain == -bias) & (model.actuator_gear[:, 0] == 1)
    is_servo &= model.actuator_dyntype != int(mujoco.mjtDyn.mjDYN_INTEGRATOR)  # it takes a speed
    return {int(model.actuator_trnid[i, 0]): int(i) for i in np.flatnonzero(is_servo)}


def moving_bodies(model: mujoco.MjModel, targets: Sequence[str]) -> Array:
    """Return the indices of the named bodies that can move. Naming a fixed one is an error."""
    (bodies,) = find(model, targets, "body")
    moving = bodies[model.body_dofnum[model.body_weldid[bodies]] > 0]
    if ALL not in targets and len(moving) < len(bodies):
        name = model.body(np.setdiff1d(bodies, moving)[0]).name
        raise UserError(f"the body '{name}' is fixed, so this has no effect; name one that moves")
    return moving


def friction(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Set the sliding friction of a named contact pair, or of every contact of a geom."""
    model = engine.model
    pairs, geoms = find(model, targets, "pair", "geom")
    touching = np.isin(model.pair_geom1, geoms) | np.isin(model.pair_geom2, geoms)
    pairs = np.union1d(pairs, np.flatnonzero(touching))
    of_geoms = geom_friction(engine, geoms) if len(geoms) and ALL not in targets else None

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("pair_friction")[ids[:, None], pairs, :2] = values[:, :, None]
        if of_geoms:
            of_geoms(ids, values)
        elif len(geoms):
            engine.parameter("geom_friction")[ids[:, None], geoms, 0] = values

    return apply


def mass(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Return a setter that scales the named bodies' masses and inertias by a factor."""
    bodies = moving_bodies(engine.model, targets)

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("body_mass")[ids[:, None], bodies] *= values
        engine.parameter("body_inertia")[ids[:, None], bodies] *= values[:, :, None]

    return apply


def center_of_mass(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Return a setter that shifts the named bodies' centres of mass, in metres."""
    bodies = moving_bodies(engine.model, targets)
    for body in bodies[engine.model.body_simple[bodies] > 0]:
        raise UserError(
            f"the centre of mass of '{engine.model.body(body).name}' cannot move "
            'unless the model marks that body simple="false"'
        )

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("body_ipos")[ids[:, None], bodies] += values[:, None, :]

    return apply


def size(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale primitive geoms at constant mass. A body that is one such geom gains inertia too."""
    model = engine.model
    (geoms,) = find(model, targets, "geom")
    for geom in geoms[model.geom_type[geoms] == int(mujoco.mjtGeom.mjGEOM_MESH)]:
        raise UserError(f"the geom '{model.geom(geom).name}' is a mesh; name a primitive shape")
    bodies = model.geom_bodyid[geoms]
    bodies = bodies[model.body_geomnum[bodies] == 1]

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("geom_size")[ids[:, None], geoms] *= values[:, :, None]
        engine.parameter("body_inertia")[ids[:, None], bodies] *= values[:, :, None] ** 2

    return apply


def gain(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale an actuator's force, or the stiffness of a constraint that drives the robot."""
    actuators, equalities = find(engine.model, targets, "actuator", "equality")
    is_muscle = engine.model.actuator_gaintype[actuators] == int(mujoco.mjtGain.mjGAIN_MUSCLE)
    muscles = actuators[is_muscle]
    actuators = actuators[~is_muscle]

    def apply(ids: Array, values: Array) -> None:
        if len(muscles):  # its greatest active force; the other parameters are not gains
            engine.parameter("actuator_gainprm")[ids[:, None], muscles, 2] *= values
        if len(actuators):
            for field in ("actuator_gainprm", "actuator_biasprm"):
                engine.parameter(field)[ids[:, None], actuators, :3] *= values[:, :, None]
        if len(equalities):
            # Stiffness goes with 1 / (damping ratio)^2, and damping does not depend on it.
            engine.parameter("eq_solref")[ids[:, None], equalities, 1] /= np.sqrt(values)

    return apply


def _servos_of(model: mujoco.MjModel, joints: Sequence[str]) -> Array:
    servos = position_servos(model)
    return np.array([servos[model.joint(name).id] for name in joints], dtype=np.intp)


def servo_stiffness(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale the stiffness of position servos, and their damping so that its ratio stays."""
    actuators = _servos_of(engine.model, targets)

    def apply(ids: Array, values: Array) -> None:
        rows = ids[:, None]
        engine.parameter("actuator_gainprm")[rows, actuators, 0] *= values
        engine.parameter("actuator_biasprm")[rows, actuators, 1] *= values
        engine.parameter("actuator_biasprm")[rows, actuators, 2] *= np.sqrt(values)

    return apply


def servo_lag(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale the damping of position servos, and so how far they lag behind a moving target."""
    actuators = _servos_of(engine.model, targets)

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("actuator_biasprm")[ids[:, None], actuators, 2] *= values

    return apply


def lag_ratio(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Make the first servo lag by a factor more than the last, and those between by even steps."""
    scale = servo_lag(engine, targets)
    powers = np.linspace(0.5, -0.5, len(targets)) if len(targets) > 1 else np.zeros(len(targets))
    return lambda ids, values: scale(ids, values**powers)


def gripper_force(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale the force of these joints' servos, and its limits too."""
    actuators = _servos_of(engine.model, targets)
    joints = engine.model.actuator_trnid[actuators, 0]

    def apply(ids: Array, values: Array) -> None:
        rows = ids[:, None]
        factors = values[:, :, None]
        for field in ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"):
            engine.parameter(field)[rows, actuators, :3] *= factors
        engine.parameter("jnt_actfrcrange")[rows, joints] *= factors

    return apply


def contact_softness(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale how far every contact gives under a steady load.

    That depth goes with (1 - d) / d^2, where d is the contact's impedance. Unlike its time
    constant, the impedance can make a contact harder at any physics step.
    """
    fields = ["geom_solimp", *(["pair_solimp"] if engine.model.npair else [])]

    def apply(ids: Array, values: Array) -> None:
        factors = values[:, :, None]
        for field in fields:
            impedance = np.clip(engine.parameter(field)[ids, :, :2], mujoco.mjMINIMP, None)
            depth = factors * (1 - impedance) / impedance**2
            changed = 2 / (1 + np.sqrt(1 + 4 * depth))
            engine.parameter(field)[ids, :, :2] = np.where(factors == 1, impedance, changed)
            engine.parameter(field)[ids, :, 2] *= values  # the depth over which it rises

    return apply


def physics_steps(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Divide each of the model's physics steps into a whole number of shorter ones."""
    if engine.divisions is None:
        engine.divisions = np.ones(engine.count, dtype=np.int64)
    divisions = engine.divisions

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("opt.timestep")[ids] /= values[:, 0]
        divisions[ids] *= values[:, 0].astype(np.int64)

    return apply


def control_period(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Scale the time that passes between commands. The controller is not told."""

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("opt.timestep")[ids] *= values[:, 0]

    return apply


def gravity_compensation(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
    """Set the share of its weight that is taken off each body whose model compensates any."""
    bodies = moving_bodies(engine.model, targets)
    bodies = bodies[engine.model.body_gravcomp[bodies] > 0]
    if not len(bodies):
        raise UserError("the model has no gravcomp there, so this has no effect")

    def apply(ids: Array, values: Array) -> None:
        engine.parameter("body_gravcomp")[ids[:, None], bodies] = values

    return apply


def _joint_scale(field: str) -> Callable[[MujocoEngine, Sequence[str]], Setter]:
    def prepare(engine: MujocoEngine, targets: Sequence[str]) -> Setter:
        (rows,) = find(engine.model, targets, "joint")
        if field.startswith("dof_"):
            rows = np.flatnonzero(np.isin(engine.model.dof_jntid, rows))
        if not getattr(engine.model, field)[rows].any():
            raise UserError(f"the model's {field} is zero there, so scaling it has no effect")

        def apply(ids: Array, values: Array) -> None:
            engine.parameter(field)[ids[:, None], rows] *= values

        return apply

    return prepare


# Each takes one value for all the joints, or one for each.
DRIVE_SETTERS = {
    "servo_stiffness": servo_stiffness,
    "servo_lag": servo_lag,
    "joint_stiffness": servo_stiffness,
    "joint_lag": servo_lag,
    "lag_ratio": lag_ratio,
    "gripper_force": gripper_force,
}
SETTERS: dict[str, Callable[[MujocoEngine, Sequence[str]], Setter]] = {
    "friction": friction,
    "mass": mass,
    "center_of_mass": center_of_mass,
    "size": size,
    "gain": gain,
    "control_period": control_period,
    "contact_softness": contact_softness,
    "physics_steps": physics_steps,
    "gravity_compensation": gravity_compensation,
    "damping": _joint_scale("dof_damping"),
    "stiffness": _joint_scale("jnt_stiffness"),
    "joint_friction": _joint_scale("dof_frictionloss"),
    "joint_inertia": _joint_scale("dof_armature"),
}
