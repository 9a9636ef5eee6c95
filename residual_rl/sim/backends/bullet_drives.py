"""The joint forces that PyBullet is given: motors, springs, dampers and the hand's servo."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.sim.backends.bullet_model import FREE, SLIDE, joints_of, motorized
from residual_rl.sim.backends.mujoco_engine import MujocoEngine


class Drives:
    """Forces on the hinges and slides of some simulations, for one control period.

    A servo is a body on three slides that a `connect` constraint draws to a target. In MuJoCo it
    accelerates by d * (k * error - b * velocity) + (1 - d) * force / mass, where d is the
    constraint's impedance. That is a spring and a damper on a body of mass / (1 - d).
    """

    def __init__(self, engine: MujocoEngine, ids: Array, controls: Array, targets: Array) -> None:
        model = self._model = engine.model
        joints = self._joints = single_joints(model)
        dofs = model.jnt_dofadr[joints]
        column = np.cumsum(model.jnt_type != FREE) - 1
        self._damping = engine.values("dof_damping")[ids][:, dofs]
        self._stiffness = engine.values("jnt_stiffness")[ids][:, joints]
        self._rest = model.qpos_spring[model.jnt_qposadr[joints]]

        self._gear = np.zeros((model.nu, len(joints)))
        self._gear[np.arange(model.nu), column[model.actuator_trnid[:, 0]]] = 1.0
        self._gear *= model.actuator_gear[:, :1]
        self._bias = engine.values("actuator_biasprm")[ids, :, :3].transpose(2, 0, 1)
        controls = np.clip(controls, *_limits(model.actuator_ctrlrange, model.actuator_ctrllimited))
        self._pull = engine.values("actuator_gainprm")[ids, :, 0] * controls + self._bias[0]
        self._force_limits = _limits(model.actuator_forcerange, model.actuator_forcelimited)
        self._joint_limits = _limits(model.jnt_actfrcrange[joints], model.jnt_actfrclimited[joints])

        self._by_force = ~np.isin(joints, list(motorized(model)))

        self._servos = []
        for index in range(model.neq):
            body = model.eq_obj1id[index]
            target = model.eq_obj2id[index]
            time_constant, ratio = engine.values("eq_solref")[ids, index].T[..., None]
            carried = engine.values("body_mass")[ids][:, model.body_rootid == body].sum(axis=1)
            self._servos.append(
                (
                    index,
                    column[joints_of(model, body)],
                    targets[:, model.body_mocapid[target]] - model.body_pos[body],
                    1.0 / (time_constant * ratio) ** 2,
                    2.0 / time_constant,
                    carried[:, None] / (1.0 - model.eq_solimp[index, 1]),
                )
            )

    def __call__(self, position: Array, velocity: Array) -> Array:
        """Return the joints' forces or torques in this state, (simulations, joints)."""
        model = self._model
        joints = self._joints
        motors = self._pull + self._bias[1] * (position @ self._gear.T)
        motors += self._bias[2] * (velocity @ self._gear.T)
        force = np.clip(np.clip(motors, *self._force_limits) @ self._gear, *self._joint_limits)
        force -= self._damping * velocity + self._stiffness * (position - self._rest)
        for index, slides, target, stiffness, damping, mass in self._servos:
            pull = stiffness * (target - position[:, slides]) - damping * velocity[:, slides]
            force[:, slides] += mass * (pull - model.eq_solimp[index, 1] * model.opt.gravity)
            # An armature is not carried along by the hand, but the mass that stands in for it is.
            force += model.dof_armature[model.jnt_dofadr[joints]] * (
                pull @ model.jnt_axis[joints].T
            )
        return force * self._by_force


def single_joints(model: mujoco.MjModel) -> Array:
    """Return the indices of the joints that are not free."""
    return np.flatnonzero(model.jnt_type != FREE)


def moved_masses(model: mujoco.MjModel) -> Array:
    """Return each body's mass in PyBullet, which has no armatures and no soft constraints."""
    masses = model.body_mass.copy()
    for joint in np.setdiff1d(np.flatnonzero(model.jnt_type == SLIDE), list(motorized(model))):
        masses[model.jnt_bodyid[joint]] += model.joint(joint).armature[0]
    for index, body in enumerate(model.eq_obj1id):
        carried = model.body_rootid == body
        whole = model.body_mass[carried].sum() / (1.0 - model.eq_solimp[index, 1])
        masses[body] = max(masses[body] + whole - masses[carried].sum(), masses[body])
    return masses


def _limits(ranges: Array, limited: Array) -> Array:
    return np.where(limited[:, None], ranges, [-np.inf, np.inf]).T
