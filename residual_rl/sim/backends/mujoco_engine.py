"""Many MuJoCo simulations on a thread pool, each with its own model parameters."""

import ctypes
import functools
import logging
import operator
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from residual_rl.core.arrays import Array, State
from residual_rl.core.cores import available_cores
from residual_rl.core.errors import UserError
from residual_rl.robot.joint_view import Motion
from residual_rl.sim.scene import Scene

_UP_TO_VELOCITY = int(mujoco.mjtStage.mjSTAGE_VEL)
_NO_STAGE = int(mujoco.mjtStage.mjSTAGE_NONE)
_DIVERGENCE_WARNINGS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}"))
    for name in ("QPOS", "QVEL", "QACC", "CTRL")
]
_POSITION_SIZE = {int(mujoco.mjtJoint.mjJNT_FREE): 7, int(mujoco.mjtJoint.mjJNT_BALL): 4}


@functools.cache
def _stop_profiler() -> None:
    """Keep MuJoCo from reading the clock around each part of a step, for timers that nobody reads.

    That is a sixth of a small model's step. The Python bindings install their clock as `mjcb_time`,
    and `set_mjcb_time(None)` puts it back, so this clears the library's own variable.
    """
    folder = Path(mujoco.__file__).parent
    for library in [*folder.glob("libmujoco.*"), *folder.glob("mujoco.dll")]:
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "mjcb_time").value = None


class MujocoEngine:
    """Implements `task.task.Engine`. Results do not depend on `threads` (0: every core)."""

    # Randomized parameters that this engine cannot apply.
    lacks: ClassVar[tuple[str, ...]] = ("attribute",)
    most_simulations: ClassVar[int | None] = None

    def __init__(self, scene: Scene, count: int, control_period_s: float, threads: int = 0) -> None:
        self.scene = scene
        self.model = scene.model
        self.count = count
        self.substeps = round(control_period_s / self.model.opt.timestep)
        if not np.isclose(self.substeps * self.model.opt.timestep, control_period_s):
            raise UserError(
                f"the physics step of {self.model.opt.timestep} s must divide "
                f"the control period of {control_period_s} s"
            )
        if mujoco.get_mju_user_warning() is None:
            # By default MuJoCo writes a log file into the caller's directory.
            mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
        _stop_profiler()
        self._batch = Batch(self.model, count, min(threads or available_cores(), count))
        self._sensors = self._batch.bind("sensordata")
        self._qpos, self._qvel = self._batch.bind("qpos"), self._batch.bind("qvel")
        self._ctrl = self._batch.bind("ctrl")
        self._changed: dict[str, Array] = {}
        self._joints = {self.model.joint(i).name for i in range(self.model.njnt)}
        self.servos: Any = None  # a `sim.servos.Servos`, if a randomization describes any
        self.divisions: Array | None = None  # of each physics step, if a randomization draws any
        self._addresses = functools.cache(self._find_addresses)

    def parameter(self, field: str) -> Array:
        """Return a model field's live per-simulation values, to change for new episodes."""
        if field not in self._changed:
            self._changed[field] = self._batch.expand(field)
        return self._changed[field]

    def values(self, field: str) -> Array:
        """Return a model field's per-simulation values, to read."""
        if field in self._changed:
            return self._changed[field]
        nominal = np.asarray(operator.attrgetter(field)(self.model))
        return np.broadcast_to(nominal, (self.count, *nominal.shape))

    def restore_model(self, ids: Array) -> None:
        """Put the nominal values back, so that changes never add up over episodes."""
        for field, values in self._changed.items():
            values[ids] = operator.attrgetter(field)(self.model)
        if self.divisions is not None:
            self.divisions[ids] = 1

    def restart(self, ids: Array) -> None:
        """Recompute what follows from changed parameters, then go to the start state."""
        if self._changed:
            self._batch.set_const(ids)
        self._batch.reset(ids, keyframe=0, stage=_NO_STAGE)

    def refresh(self, ids: Array) -> None:
        """Recompute the poses and sensors of the simulations `ids`, without advancing them."""
        # Force sensors need the last stage. After a step they hold that step's forces.
        self._batch.forward(
            ids, stage=int(self.model.sensor_needstage.max(initial=_UP_TO_VELOCITY))
        )

    def step(self, ids: Array, substeps: int = 0, observed: bool = True) -> Array:
        """Advance by a control period, or by `substeps`. Return a mask of those that diverged.

        Unless the result is `observed`, poses and sensors are left out of date, which is quicker.
        """
        diverged = np.zeros(self.count, dtype=bool)
        if self.servos is not None:
            seconds = (substeps or self.substeps) * self.model.opt.timestep
            self.servos.drive(ids, self._ctrl, seconds)
        try:
            if self.divisions is not None:
                for done in range(1, self.divisions[ids].max(initial=1)):
                    finer = ids[self.divisions[ids] > done]
                    self._batch.step(finer, substeps or self.substeps, stage=_NO_STAGE)
            stage = _UP_TO_VELOCITY if observed else _NO_STAGE
            self._batch.step(ids, substeps or self.substeps, stage=stage)
        except SimulationError as error:
            diverged[error.ids] = True
        # MuJoCo restarts an unstable simulation by itself; only its counters tell.
        return diverged | self._batch.warning[:, _DIVERGENCE_WARNINGS, 1].any(axis=1)

    def motion(self, site: str) -> Motion:
        """Return a tracked site's pose and velocity in the world, a row for each simulation."""
        start = self._addresses("sensor", (f"{site}/position",))[0]
        row = self._sensors[:, start : start + 13]
        return Motion(row[:, 0:3], row[:, 3:7], row[:, 7:10], row[:, 10:13])

    @property
    def positions(self) -> Array:
        """MuJoCo's `qpos` of every simulation, shape (count, nq). It is not a copy."""
        return self._qpos

    def has_joint(self, joint: str) -> bool:
        """Return whether the model has a joint of this name."""
        return joint in self._joints

    def joint_position(self, joints: Sequence[str]) -> Array:
        """Return the joints' positions side by side, in rad or m. A free joint has seven."""
        return self._qpos[:, self._addresses("position", tuple(joints))]

    def joint_velocity(self, joints: Sequence[str]) -> Array:
        """Return the joints' velocities side by side, in rad/s or m/s. A free joint has six."""
        return self._qvel[:, self._addresses("velocity", tuple(joints))]

    def set_joint_position(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Set what `joint_position` gives, with a row of `values` for each of `ids`."""
        self._qpos[ids[:, None], self._addresses("position", tuple(joints))] = values

    def set_joint_velocity(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Set what `joint_velocity` gives, with a row of `values` for each of `ids`."""
        self._qvel[ids[:, None], self._addresses("velocity", tuple(joints))] = values

    def targets(self) -> list[Array]:
        """Return live views of all that a task's commands set."""
        fields = (self._ctrl, self._batch.bind("mocap_pos"), self._batch.bind("mocap_quat"))
        return [field for field in fields if field.size]

    def sensors(self, names: Sequence[str], quantity: str = "") -> Array:
        """Return the readings of the sensors `NAME/QUANTITY`, or `NAME`, as (count, values)."""
        whole = tuple(f"{name}/{quantity}" if quantity else name for name in names)
        return self._sensors[:, self._addresses("sensor", whole)]

    def activations(self) -> Array:
        """Return every muscle's activation, shape (count, muscles). It is not a copy."""
        return self._batch.bind("act")

    def geom_size(self, geom: str) -> Array:
        """Return a geom's size in each simulation, shape (count, 3), in metres."""
        return self.values("geom_size")[:, self.model.geom(geom).id]

    def controls(self, actuators: Sequence[str]) -> Array:
        """Return a copy of these actuators' controls, shape (count, actuators)."""
        return self._ctrl[:, self._addresses("actuator", tuple(actuators))]

    def set_controls(self, actuators: Sequence[str], values: Array) -> None:
        """Set these actuators' controls in every simulation, from (count, actuators) values."""
        self._ctrl[:, self._addresses("actuator", tuple(actuators))] = values

    def set_target(self, body: str, position: Array, quaternion: Array) -> None:
        """Place a mocap body by its position, (count, 3), and its quaternion, (count, 4)."""
        index = self.model.body(body).mocapid[0]
        self._batch.bind("mocap_pos")[:, index] = position
        self._batch.bind("mocap_quat")[:, index] = quaternion

    def external_forces(self) -> Array:
        """Return the live (count, bodies, 3) world-frame forces on the centres of mass."""
        return self._batch.bind("xfrc_applied")[:, :, :3]

    def snapshot(self, index: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """Return one simulation as a model and its data, ready to be drawn."""
        model = self._batch.get_model(index)
        data = self._batch.get_data(index)
        mujoco.mj_forward(model, data)
        return (model, data) if self.scene.dress is None else self.scene.dress(model, data)

    def forget_unstored(self) -> None:
        """Put the present forces into any force sensors, in place of those of the last step."""
        if self.model.sensor_needstage.max(initial=_UP_TO_VELOCITY) > _UP_TO_VELOCITY:
            self.refresh(np.arange(self.count))

    def state(self) -> State:
        """Return copies of the physics state, and of the model fields that were changed."""
        return {
            "model": {field: values.copy() for field, values in self._changed.items()},
            "physics": self._batch.state.copy(),
        }

    def load_state(self, state: State) -> None:
        """Put every simulation back to what `state` returned."""
        for field, values in state.get("model", {}).items():
            self.parameter(field)[...] = values
        everyone = np.arange(self.count)
        self.restart(everyone)
        self._batch.state[...] = state["physics"]
        self.refresh(everyone)

    def _find_addresses(self, kind: str, names: tuple[str, ...]) -> Array:
        if kind == "sensor":
            sensors = [self.model.sensor(name) for name in names]
            return np.concatenate([sensor.adr[0] + np.arange(sensor.dim[0]) for sensor in sensors])
        if kind == "actuator":
            return np.array([self.model.actuator(name).id for name in names])
        joints = [self.model.joint(name) for name in names]
        if kind == "velocity":
            return np.concatenate([np.flatnonzero(self.model.dof_jntid == j.id) for j in joints])
        return np.concatenate(
            [j.qposadr[0] + np.arange(_POSITION_SIZE.get(int(j.type[0]), 1)) for j in joints]
        )
