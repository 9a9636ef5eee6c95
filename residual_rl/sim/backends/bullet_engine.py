"""The same scenes, with all motion and contact computed by PyBullet.

MuJoCo still holds the model and the state, works out where sites are, and draws the pictures. It
never steps. So tasks and randomizations need to know nothing of this engine.
"""

from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError
from residual_rl.sim.backends.bullet_drives import Drives, single_joints
from residual_rl.sim.backends.bullet_world import World
from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.scene import Scene
from residual_rl.task.randomization import SERVO_PARAMETERS


class BulletEngine(MujocoEngine):
    """Runs on one core, whatever `threads` says."""

    lacks = (
        *("joint_friction", "joint_inertia", "attribute", "gravity_compensation"),
        *("contact_softness", "physics_steps", *SERVO_PARAMETERS),
    )
    most_simulations: ClassVar[int] = 32  # each client takes 30 MB

    def __init__(self, scene: Scene, count: int, control_period_s: float, threads: int = 0) -> None:
        if count > self.most_simulations:
            raise UserError(
                f"engine=bullet runs at most {self.most_simulations} simulations at once, "
                f"not {count}; lower algo.envs or num_envs"
            )
        super().__init__(scene, count, control_period_s, threads=1)
        self._worlds: dict[int, World] = {}
        # The positions that each world holds. One that differs from MuJoCo's is built again.
        self._held = np.full_like(self._qpos, np.nan)

    def restart(self, ids: Array) -> None:
        """Restart the simulations `ids`, and have PyBullet take their state anew."""
        super().restart(ids)
        self._held[ids] = np.nan

    def step(self, ids: Array, substeps: int = 0, observed: bool = True) -> Array:
        """Advance the simulations `ids` in PyBullet. Return which diverged, shape (count,)."""
        diverged = np.zeros(self.count, dtype=bool)
        if not len(ids):
            return diverged
        worlds = [self._world(index) for index in ids.tolist()]
        drives = Drives(self, ids, self._ctrl[ids], self._batch.bind("mocap_pos")[ids])
        pushes = [
            [(body, forces[body]) for body in np.flatnonzero(forces.any(axis=1)).tolist()]
            for forces in self.external_forces()[ids]
        ]
        for world, controls in zip(worlds, self._ctrl[ids], strict=True):
            world.aim_motors(controls)
        for _ in range(substeps or self.substeps):
            forces = drives(*_joint_states(worlds))
            for world, force, push in zip(worlds, forces.tolist(), pushes, strict=True):
                world.step(force, push)

        joints = single_joints(self.model)
        rows = ids[:, None]
        position, velocity = _joint_states(worlds)
        self._qpos[rows, self.model.jnt_qposadr[joints]] = position
        self._qvel[rows, self.model.jnt_dofadr[joints]] = velocity
        for index, world in zip(ids, worlds, strict=True):
            world.read_free_bodies(self._qpos[index], self._qvel[index])
        diverged[ids] = ~np.isfinite(np.hstack([self._qpos[ids], self._qvel[ids]])).all(axis=1)
        self.refresh(ids[~diverged[ids]])
        self._held[ids] = self._qpos[ids]
        return diverged

    def forget_unstored(self) -> None:
        """Drop PyBullet's cached contacts. It starts anew from MuJoCo's copy of the state."""
        self._held[...] = np.nan

    def state(self) -> State:
        """Return MuJoCo's copy of the state, and go on from it as a resumed run will."""
        self.forget_unstored()
        return super().state()

    def _world(self, index: int) -> World:
        if index not in self._worlds:
            self._worlds[index] = World()
        if not np.array_equal(self._held[index], self._qpos[index]):
            model = self._batch.get_model(index)
            self._worlds[index].build(model, self._qpos[index], self._qvel[index])
        return self._worlds[index]


def _joint_states(worlds: list[World]) -> Array:
    return np.array([world.joint_states() for world in worlds]).transpose(2, 0, 1)
