"""One simulation in a PyBullet client of its own."""

import functools
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import needed
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.sim.backends import bullet_model
from residual_rl.sim.backends.bullet_drives import moved_masses

_STALLED_LEAD_RAD = 0.05  # a motor with no torque limit gets that of its servo at this error
# Starting a client takes longer than an episode, so finished ones are used again.
_idle_clients: list[int] = []


@functools.cache
def _pybullet() -> Any:
    """Import it without the build notice that it writes to the terminal."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            return needed("pybullet", "engine=bullet", "Run: pip install pybullet")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class World:
    """Positions and velocities come and go in MuJoCo's order and conventions."""

    def __init__(self) -> None:
        self._bullet = bullet = _pybullet()
        self._client = _idle_clients.pop() if _idle_clients else bullet.connect(bullet.DIRECT)
        weakref.finalize(self, _idle_clients.append, self._client)

    def build(self, model: mujoco.MjModel, qpos: Array, qvel: Array) -> None:
        """Start afresh, so that nothing depends on earlier episodes."""
        bullet = self._bullet
        client = self._client
        bullet.resetSimulation(physicsClientId=client)
        bullet.setGravity(*model.opt.gravity, physicsClientId=client)
        bullet.setTimeStep(model.opt.timestep, physicsClientId=client)
        bullet.setPhysicsEngineParameter(deterministicOverlappingPairs=1, physicsClientId=client)
        self._model = model
        self._motors = bullet_model.motorized(model)
        self._links: dict[int, tuple[int, int]] = {}
        self._chains: list[tuple[int, list[int]]] = []
        self._joint_links: dict[int, tuple[int, int]] = {}
        self._free: list[tuple[int, Any]] = []
        solid, pairs = bullet_model.contacts(model)
        masses = moved_masses(model)
        flags = bullet.URDF_USE_INERTIA_FROM_FILE | bullet.URDF_USE_IMPLICIT_CYLINDER
        flags |= bullet.URDF_IGNORE_VISUAL_SHAPES
        with tempfile.TemporaryDirectory() as folder:
            for root in bullet_model.roots(model):
                file = Path(folder) / f"{root}.urdf"
                free = bullet_model.is_free(model, root)
                file.write_text(bullet_model.urdf(model, root, solid, masses), encoding="ascii")
                body = bullet.loadURDF(
                    str(file), useFixedBase=not free, flags=flags, physicsClientId=client
                )
                self._adopt(body, root, free, qpos, qvel)
        frictions = bullet_model.body_frictions(model, pairs)
        for index, part in self._links.items():
            bullet.changeDynamics(*part, lateralFriction=frictions[index], physicsClientId=client)
        for one, other in bullet_model.filters(set(model.geom_bodyid[list(solid)]), pairs):
            body, link = self._links[one]
            other_body, other_link = self._links[other]
            bullet.setCollisionFilterPair(body, other_body, link, other_link, 0, client)

    def _adopt(self, body: int, root: int, free: bool, qpos: Array, qvel: Array) -> None:
        """Note a loaded body's links, remove PyBullet's own drag and brakes, and pose it."""
        bullet = self._bullet
        client = self._client
        model = self._model
        bullet.changeDynamics(body, -1, linearDamping=0, angularDamping=0, physicsClientId=client)
        joints = {}
        for link in range(bullet.getNumJoints(body, client)):
            info = bullet.getJointInfo(body, link, client)
            if info[12].startswith(b"body_"):
                self._links[int(info[12][5:])] = body, link
            if info[1].startswith(b"joint_"):
                joint = model.joint(int(info[1][6:]))
                joints[joint.id] = link
                self._joint_links[joint.id] = body, link
                state = qpos[joint.qposadr[0]], qvel[joint.dofadr[0]]
                bullet.resetJointState(body, link, *state, physicsClientId=client)
                bullet.setJointMotorControl2(
                    body, link, bullet.VELOCITY_CONTROL, force=0, physicsClientId=client
                )
        if joints:
            self._chains.append((body, [joints[index] for index in sorted(joints)]))
        if free:
            joint = model.joint(model.body_jntadr[root])
            self._links[root] = body, -1
            self._free.append((body, joint))
            self._place(body, joint, qpos, qvel)

    def _place(self, body: int, joint: Any, qpos: Array, qvel: Array) -> None:
        """PyBullet poses a free body by its inertial frame, and MuJoCo by its own."""
        pose = qpos[joint.qposadr[0] :][:7]
        motion = qvel[joint.dofadr[0] :][:6]
        part = self._model.body(joint.bodyid[0])
        axes = matrix_from_quaternion(pose[3:])
        arm = axes @ part.ipos
        spin = axes @ motion[3:]
        turn = quaternion_from_matrix((axes @ matrix_from_quaternion(part.iquat))[None])[0]
        bullet = self._bullet
        client = self._client
        bullet.resetBasePositionAndOrientation(body, pose[:3] + arm, np.roll(turn, -1), client)
        bullet.resetBaseVelocity(body, motion[:3] + np.cross(spin, arm), spin, client)

    def joint_states(self) -> list[tuple[float, float]]:
        """Return the position and velocity of each joint of the chains, in SI units."""
        read = self._bullet.getJointStates
        client = self._client
        return [state[:2] for body, links in self._chains for state in read(body, links, client)]

    def aim_motors(self, controls: Array) -> None:
        """Give PyBullet's motors their servos' targets. Each lags as its servo's damping does."""
        bullet = self._bullet
        model = self._model
        for joint, actuator in self._motors.items():
            _, stiffness, damping = -model.actuator_biasprm[actuator, :3]
            lag_s = (damping + model.joint(joint).damping[0]) / stiffness
            limits = model.jnt_actfrcrange[joint, 1], model.actuator_forcerange[actuator, 1]
            lead = _STALLED_LEAD_RAD
            if model.jnt_type[joint] == bullet_model.SLIDE:  # a finger squeezes as its spring would
                position = bullet.getJointState(*self._joint_links[joint], self._client)[0]
                lead = abs(controls[actuator] - position)
            bullet.setJointMotorControl2(
                *self._joint_links[joint],
                bullet.POSITION_CONTROL,
                targetPosition=controls[actuator],
                positionGain=model.opt.timestep / (lag_s + model.opt.timestep),
                force=min(filter(None, limits), default=lead * stiffness),
                physicsClientId=self._client,
            )

    def step(self, forces: list[float], pushes: list[tuple[int, Array]]) -> None:
        """Advance by one physics step. `pushes` holds bodies and world-frame forces on them."""
        bullet = self._bullet
        client = self._client
        start = 0
        for body, links in self._chains:
            own = forces[start : start + len(links)]
            bullet.setJointMotorControlArray(
                body, links, bullet.TORQUE_CONTROL, forces=own, physicsClientId=client
            )
            start += len(links)
        for body, joint in self._free:
            damping = -joint.damping[0]
            if damping:
                linear, angular = bullet.getBaseVelocity(body, client)
                self._push(body, -1, [damping * v for v in linear])
                torque = [damping * v for v in angular]
                bullet.applyExternalTorque(body, -1, torque, bullet.WORLD_FRAME, client)
        for index, force in pushes:
            self._push(*self._links[index], force)
        bullet.stepSimulation(client)

    def _push(self, body: int, link: int, force: Any) -> None:
        bullet = self._bullet
        client = self._client
        if link < 0:
            centre = bullet.getBasePositionAndOrientation(body, client)[0]
        else:
            centre = bullet.getLinkState(body, link, 0, 1, client)[0]
        bullet.applyExternalForce(body, link, force, centre, bullet.WORLD_FRAME, client)

    def read_free_bodies(self, qpos: Array, qvel: Array) -> None:
        """Write their motion into `qpos` and `qvel`. This is the inverse of `_place`."""
        for body, joint in self._free:
            centre, (x, y, z, w) = self._bullet.getBasePositionAndOrientation(body, self._client)
            linear, spin = map(np.array, self._bullet.getBaseVelocity(body, self._client))
            part = self._model.body(joint.bodyid[0])
            pose = qpos[joint.qposadr[0] :][:7]
            motion = qvel[joint.dofadr[0] :][:6]
            back = part.iquat * [1, -1, -1, -1]
            arm = np.zeros(3)
            sweep = np.zeros(3)
            mujoco.mju_mulQuat(pose[3:], np.array([w, x, y, z]), back)
            mujoco.mju_rotVecQuat(arm, part.ipos, pose[3:])
            mujoco.mju_cross(sweep, spin, arm)
            mujoco.mju_rotVecQuat(motion[3:], spin, pose[3:] * [1, -1, -1, -1])
            pose[:3] = centre - arm
            motion[:3] = linear - sweep
