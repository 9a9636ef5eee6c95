"""Bodies whose places differ between episodes: a fixture, a part in the grasp, a loose object."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.rotations import (
    matrix_from_quaternion,
    matrix_from_turn,
    quaternion_from_matrix,
)
from residual_rl.core.seeds import Draws
from residual_rl.models.lookup import named
from residual_rl.models.scene_building import ModelScene
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.part import Fields, Part, Values
from residual_rl.toolkit.parts.state import QUATERNION


@dataclass(unsafe_hash=True)
class Misplaced(Part):
    """A body with no joint, which a randomization moves within its parent for each episode.

    The parameters are `BODY_offset` (x and y), `BODY_height`, `BODY_tilt` (about x and y) and
    `BODY_yaw`, along the body's own axes. `BODY_position` and `BODY_orientation` are its pose in
    its parent. The reward and the critic get the true one. The controller gets the model's, which
    is what a robot would have been taught, with any `sensor_bias` or `sensor_noise` on top.
    """

    body: str

    def build(self, spec: mujoco.MjSpec) -> None:
        body = named(spec, "body", self.body, "Misplaced")
        body.mocap = False  # or its place would be the keyframe's, whatever the model's is
        if body.joints:
            raise UserError(f"Misplaced needs a body with no joint, but '{self.body}' has one")

    def attach(self, robot: ModelScene, period_s: float) -> None:
        name = self.body
        body = robot.scene.model.body(self.body)
        self._id = body.id
        self._taught = np.r_[body.pos, body.quat]
        self._pose = f"{name}_pose"
        self.memory = {f"{name}_pose": (7,)}
        self.fields = [
            Field(f"{name}_position", XYZ, "m"),
            Field(f"{name}_orientation", QUATERNION),
        ]
        self.variables = [
            Field(f"{name}_offset", XYZ[:2], "m"),
            Field(f"{name}_height", (), "m"),
            Field(f"{name}_tilt", ("roll", "pitch"), "rad"),
            Field(f"{name}_yaw", (), "rad"),
        ]

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Values) -> None:
        self._put(engine, ids, self._drawn(variables))

    def reset(self, engine: Engine, ids: Array, draws: Draws, variables: Values) -> Values:
        return {self._pose: self._drawn(variables)}

    def observe(self, engine: Engine, memory: Values) -> Values:
        return self._as_fields(memory[self._pose])

    def sense(self, reading: Fields, ids: Array, memory: Values) -> None:
        for name, values in self._as_fields(self._taught[None]).items():
            reading[name] = values

    def _as_fields(self, pose: Array) -> Values:
        return {self.fields[0].name: pose[:, :3], self.fields[1].name: pose[:, 3:]}

    def _put(self, engine: Any, ids: Array, pose: Array) -> None:
        engine.parameter("body_pos")[ids, self._id] = pose[:, :3]
        engine.parameter("body_quat")[ids, self._id] = pose[:, 3:]

    def _drawn(self, variables: Values) -> Array:
        error = np.hstack([variables[field.name] for field in self.variables])
        axes = matrix_from_quaternion(self._taught[3:])
        turned = quaternion_from_matrix(axes @ matrix_from_turn(error[:, 3:]))
        turned *= np.where(turned @ self._taught[3:] < 0, -1.0, 1.0)[:, None]
        return np.hstack([self._taught[:3] + error[:, :3] @ axes.T, turned])


@dataclass(unsafe_hash=True)
class Scattered(Part):
    """An object that starts each episode anywhere near its place in the first keyframe.

    A robot's operator, or a simulator's `reset`, is told where to put it.

    Args:
        name: that of its free joint.
        reach_m: the most that it is moved along x, and along y.
    """

    name: str
    reach_m: float = 0.05

    def attach(self, robot: ModelScene, period_s: float) -> None:
        if self.name not in robot.rig.objects:
            raise unknown_name("object for Scattered", self.name, robot.rig.objects)
        model = robot.scene.model
        first = model.joint(self.name).qposadr[0]
        self._pose = model.key_qpos[0, first : first + 7].copy()

    def reset(self, engine: Engine, ids: Array, draws: Draws, variables: Values) -> Values:
        poses = np.tile(self._pose, (len(ids), 1))
        poses[:, :2] += draws.uniform(f"scattered/{self.name}", 2, -self.reach_m, self.reach_m)
        engine.set_joint_position([self.name], ids, poses)
        return {}
