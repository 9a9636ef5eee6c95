"""What each of a model's actuators does to the joints that take commands."""

from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.models import joints
from residual_rl.models.lookup import at_start

_ANY = np.array([-np.inf, np.inf])


@dataclass(frozen=True)
class Drive:
    """An actuator at the start pose, whose force is

        gain * input + offset - stiffness * length - damping * speed.

    levers: its length's change for a unit of each of `own_joints`.
    pushes: the same for every joint of the model, with the ties between them left out.
    inputs, forces: the lowest and highest of each; infinite where there is no limit.
    integrates: its control is the rate of change of its input.
    """

    index: int
    levers: Array
    pushes: Array
    length: float
    gain: float
    offset: float
    stiffness: float
    damping: float
    inputs: Array
    forces: Array
    on_tendon: bool
    integrates: bool

    @property
    def holds(self) -> bool:
        """Whether its input chooses a position."""
        return self.stiffness > 0 and self.gain != 0

    @property
    def moved(self) -> list[int]:
        """The places, among `own_joints`, of the joints that it moves."""
        return np.flatnonzero(self.levers).tolist()

    def input_for(self, length: float) -> float:
        """Return the input at which it rests at this length. It must be one that `holds`."""
        return (self.stiffness * length - self.offset) / self.gain

    def rest_lengths(self) -> Array:
        """Return the lengths at which it rests under its lowest and highest input."""
        return (self.gain * self.inputs + self.offset) / self.stiffness


def read_drives(model: mujoco.MjModel) -> list[Drive]:
    """Return each of the model's actuators, as it acts in the first keyframe."""
    data = at_start(model)
    data.qpos = joints.with_followers(model, data.qpos)
    mujoco.mj_fwdPosition(model, data)
    moments = np.zeros((model.nout, model.nv))
    mujoco.mju_sparse2dense(
        moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
    )
    return [_drive(model, data, index, moments) for index in range(model.nactuator)]


def _drive(model: mujoco.MjModel, data: mujoco.MjData, index: int, moments: Array) -> Drive:
    row = model.actuator_outadr[index]
    pushes = moments[row, model.jnt_dofadr]
    is_affine = model.actuator_biastype[index] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    offset, by_length, by_speed = model.actuator_biasprm[index, :3] * is_affine
    gains = {
        int(mujoco.mjtGain.mjGAIN_FIXED): model.actuator_gainprm[index, 0],
        int(mujoco.mjtGain.mjGAIN_PID): -by_length,
    }

    integrates = model.actuator_dyntype[index] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    control = model.actuator_ctrladr[index]
    if integrates:
        inputs = model.actuator_actrange[index] if model.actuator_actlimited[index] else _ANY
    else:
        inputs = model.actuator_ctrlrange[control] if model.actuator_ctrllimited[control] else _ANY

    forces = model.actuator_forcerange[index] if model.actuator_forcelimited[index] else _ANY
    on_tendon = model.actuator_trntype[index] == int(mujoco.mjtTrn.mjTRN_TENDON)
    target = model.actuator_trnid[index, 0]
    if on_tendon and model.tendon_actfrclimited[target]:
        forces = np.clip(forces, *model.tendon_actfrcrange[target])

    return Drive(
        index=index,
        levers=joints.coupling(model) @ pushes,
        pushes=pushes,
        length=float(data.actuator_length[row]),
        gain=float(gains.get(int(model.actuator_gaintype[index]), 0.0)),
        offset=float(offset),
        stiffness=float(-by_length),
        damping=float(-by_speed),
        inputs=inputs.copy(),
        forces=forces.copy(),
        on_tendon=bool(on_tendon),
        integrates=bool(integrates),
    )
