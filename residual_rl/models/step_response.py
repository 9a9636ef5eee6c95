"""Holds a repaired model to the file that it came from, one joint at a time.

Both models start from one pose, with contacts off and any free base held still. A joint is then
sent a step. Joints that the file gives no position control have no step response, so they are held
still too.
"""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.models import joints
from residual_rl.models.drives import read_drives
from residual_rl.models.joints import HINGE, SLIDE

TOLERANCE = 0.05
_STEP_SHARE = 0.25  # of a joint's travel
_LARGEST_STEP = {HINGE: 0.3, SLIDE: 0.05}  # rad and m
_TIMES_S = np.linspace(0.0, 1.0, 51)
_IMMOVABLE = 1e9  # as a rotor inertia


@dataclass(frozen=True)
class Difference:
    """motion: the largest gap between a joint's two step responses, as a share of the step.

    force: the gap between the forces with which it pushes when it is blocked and sent to the end
    of its travel, as a share of the larger.
    """

    motion: float
    force: float


def differences(original: mujoco.MjModel, repaired: mujoco.MjModel) -> dict[str, Difference]:
    """Return how far the two differ, for each joint that `original` holds in a position."""
    own = joints.own_joints(original)
    held = {own[place] for one in read_drives(original) if one.holds for place in one.moved}
    held |= {joint for joint, tie in joints.followers(original).items() if tie[0] in held}
    names = {original.joint(joint).name for joint in held}
    driven = {repaired.joint(joint).name: joint for joint in joints.servos(repaired)}
    guessed = [name for name in driven if name not in names]
    benches = [_Bench(model, repaired, guessed) for model in (original, repaired)]

    found = {}
    for name, joint in driven.items():
        if name in guessed:
            continue
        start = repaired.key_qpos[0, repaired.jnt_qposadr[joint]]
        low, high = joints.travel(repaired, joint)
        end = high if high - start > start - low else low
        size = min(_STEP_SHARE * (high - low), _LARGEST_STEP[int(repaired.jnt_type[joint])])
        target = start + np.sign(end - start) * size
        before, after = (bench.step_response(name, target) for bench in benches)
        forces = [bench.blocked_force(name, end) for bench in benches]
        found[name] = Difference(
            motion=float(np.abs(after - before).max() / size),
            force=abs(forces[1] - forces[0]) / max(*np.abs(forces), 1e-9),
        )
    return found


def name_differences(original: mujoco.MjModel, repaired: mujoco.MjModel) -> list[str]:
    """Return sentences that name every joint which differs by more than `TOLERANCE`."""
    found = differences(original, repaired)
    said = []
    for measure, words in (
        ("motion", "step responses differ from your file's, by this share of the step"),
        ("force", "blocked joints push with another force than in your file, by"),
    ):
        gaps = {name: getattr(difference, measure) for name, difference in found.items()}
        named = [f"{name} {gap:.0%}" for name, gap in gaps.items() if not gap <= TOLERANCE]
        if named:
            said.append(f"{words}: {', '.join(named)}")
    if found and not said:
        count = f"{len(found)} servo{'s' * (len(found) > 1)}"
        said.append(
            f"checked the step responses against your file's: {count} within {TOLERANCE:.0%}"
        )
    return said


class _Bench:
    """A copy of `model` in the start pose of `posed`, with the joints named in `still` held."""

    def __init__(self, model: mujoco.MjModel, posed: mujoco.MjModel, still: list[str]) -> None:
        self._posed = posed
        self._model = copy.copy(model)
        self._model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        is_held = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        is_held[[model.joint(name).id for name in still]] = True
        self._model.dof_armature[is_held[model.dof_jntid]] = _IMMOVABLE
        self._data = mujoco.MjData(self._model)
        self._drives = [drive for drive in read_drives(model) if drive.holds]

    def step_response(self, joint: str, target: float) -> Array:
        """Return the joint's position at `_TIMES_S`, after it is sent to `target`."""
        model = self._model
        data = self._data
        self._send(joint, target, filters_settled=False)
        position = data.joint(joint).qpos
        positions = [position[0]]
        for _ in range(int(np.ceil(_TIMES_S[-1] / model.opt.timestep))):
            mujoco.mj_step(model, data)
            positions.append(position[0])
        return np.interp(_TIMES_S, model.opt.timestep * np.arange(len(positions)), positions)

    def blocked_force(self, joint: str, target: float) -> float:
        """Return the actuators' force on a joint, and on those tied to it, before it has moved."""
        model = self._model
        data = self._data
        self._send(joint, target, filters_settled=True)
        mujoco.mj_forward(model, data)
        direction = self._pose(joint, target + 1.0) - self._pose(joint, target)
        return float(direction[model.jnt_qposadr] @ data.qfrc_actuator[model.jnt_dofadr])

    def _send(self, joint: str, target: float, filters_settled: bool) -> None:
        """Start at rest, with each actuator given the input that asks for the joint's target."""
        model = self._model
        data = self._data
        start = self._pose()
        before = self._inputs(start)
        after = self._inputs(self._pose(joint, target))
        mujoco.mj_resetData(model, data)
        data.qpos = start
        for drive, earlier, wanted in zip(self._drives, before, after, strict=True):
            wanted = np.clip(wanted, *drive.inputs)
            if not drive.integrates:
                data.ctrl[model.actuator_ctrladr[drive.index]] = wanted
            state = model.actuator_actadr[drive.index]
            if state >= 0 and model.actuator_dyntype[drive.index] != int(mujoco.mjtDyn.mjDYN_PID):
                data.act[state] = wanted if filters_settled or drive.integrates else earlier

    def _inputs(self, qpos: Array) -> list[float]:
        self._data.qpos = qpos
        mujoco.mj_fwdPosition(self._model, self._data)
        lengths = self._data.actuator_length[self._model.actuator_outadr]
        return [drive.input_for(lengths[drive.index]) for drive in self._drives]

    def _pose(self, joint: str | None = None, position: float = 0.0) -> Array:
        """Return the start pose as this model's `qpos`, with one joint and its followers moved."""
        posed = self._posed
        model = self._model
        theirs = posed.key_qpos[0].copy()
        if joint is not None:
            theirs[posed.joint(joint).qposadr] = position
        theirs = joints.with_followers(posed, theirs)
        qpos = model.qpos0.copy()
        for index in np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))):
            name = model.joint(index).name
            qpos[model.jnt_qposadr[index]] = theirs[posed.joint(name).qposadr[0]]
        return qpos
