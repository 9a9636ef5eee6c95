"""A robot that is not bolted down, and a quadruped's feet."""

from dataclasses import dataclass
from typing import Any, Literal

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.errors import UserError
from residual_rl.core.layout import XYZ, Field
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.core.seeds import Draws
from residual_rl.models import sensors, terrain
from residual_rl.models.floating import BASE, free_base
from residual_rl.models.legs import FEET, LegKinematics
from residual_rl.models.lookup import at_start
from residual_rl.models.scene_building import ModelScene
from residual_rl.robot.rig import TARGETS
from residual_rl.sim.scene import Camera
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.part import Action, Command, Fields, Part, Values
from residual_rl.toolkit.parts.state import in_frame, in_world

_SENSORS = {
    "orientation": "FRAMEQUAT",
    "spin": "GYRO",
    "velocity": "VELOCIMETER",
    "position": "FRAMEPOS",
}
_START_WITHIN_M = 3.0


@dataclass(unsafe_hash=True)
class FloatingBase(Part):
    """Frees the robot's base, and stands it on the geom `ground`. The payload rides on the trunk.

    `base_orientation` and `base_spin` come from an IMU, and `base_velocity` from the robot's own
    estimator. The last two are in the trunk's frame, as is `gravity`, a unit vector.
    `base_position` is known to the simulator only.

    Args:
        ground: "floor", or "rough" for the geom `ground_bumps` too: bumps 12.5 cm apart, on a field
            20 m wide. The parameter `roughness` is the highest one's height, up to 0.15 m. Each
            episode then starts at another place and heading.
    """

    ground: Literal["floor", "rough"] = "floor"
    computed = ("gravity",)
    simulator_only = ("base_position",)

    def build(self, spec: mujoco.MjSpec) -> None:
        if self.ground not in ("floor", "rough"):
            raise UserError(f"the ground must be 'floor' or 'rough', not {self.ground!r}")
        free_base(spec)
        terrain.add_ground(spec, self.ground == "rough")
        for quantity, kind in _SENSORS.items():
            sensors.add_site_sensor(spec, BASE, quantity, kind)

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self._model = model = robot.scene.model
        measured, self.sensors = zip(
            *(sensors.describe(model, f"{BASE}/{q}", f"base_{q}", True) for q in _SENSORS),
            strict=True,
        )
        self.fields = [*measured, Field("gravity", XYZ)]
        self.variables = [Field("roughness", (), "m")] if self.ground == "rough" else []
        data = at_start(model)
        trunk = model.joint(BASE).bodyid[0]
        self._start = data.joint(BASE).qpos
        self._mount = matrix_from_quaternion(model.site(BASE).quat)
        carried = data.xpos[model.body_rootid == trunk] - data.xpos[trunk]
        self._radius_m = length(carried[:, :2]).max()
        size = max(length(carried).max(), 0.1)
        name = model.body(trunk).name
        self.cameras = {"chase": Camera((0, 0, -0.25 * size), 4 * size, 120.0, -15.0, tracks=name)}

    def shape(self, engine: Any, ids: Array, draws: Draws, variables: Values) -> None:
        if self.variables:
            bumps = self._model.body(terrain.BUMPS).id
            engine.parameter("body_pos")[ids, bumps, 2] += self._roughness(variables)

    def reset(self, engine: Engine, ids: Array, draws: Draws, variables: Values) -> Values:
        if self.variables:
            places = draws.uniform("place", 2, -_START_WITHIN_M, _START_WITHIN_M)
            lift = np.maximum(
                self._roughness(variables)
                + terrain.highest_near(self._model, places, self._radius_m),
                0.0,
            )
            half = draws.uniform("heading", 1, -np.pi, np.pi) / 2
            heading = matrix_from_quaternion(
                np.hstack([np.cos(half), 0 * half, 0 * half, np.sin(half)])
            )
            turned = quaternion_from_matrix(heading @ matrix_from_quaternion(self._start[3:]))
            pose = np.column_stack([places, self._start[2] + lift, turned])
            engine.set_joint_position([BASE], ids, pose)
        return {}

    def complete(self, seen: Fields) -> None:
        # Noise, or a filter's drift, leaves the quaternion's length a little off 1.
        seen["gravity"] = -matrix_from_quaternion(direction(seen["base_orientation"]))[:, 2]

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        ids = np.arange(engine.count)
        facing = direction(seen["base_orientation"])
        turned = quaternion_from_matrix(matrix_from_quaternion(facing) @ self._mount.T)
        spin = in_frame(turned, in_world(facing, seen["base_spin"]))
        # A robot's log has no position, so the trunk then stands as it does at the start.
        position = seen["base_position"]
        position = np.where(position.any(axis=1, keepdims=True), position, self._start[:3])
        engine.set_joint_position([BASE], ids, np.hstack([position, turned]))
        velocity = in_world(facing, seen["base_velocity"])
        engine.set_joint_velocity([BASE], ids, np.hstack([velocity, spin]))

    def _roughness(self, variables: Values) -> Array:
        return np.clip(variables["roughness"][:, 0], 0.0, terrain.HIGHEST_M)


@dataclass(unsafe_hash=True)
class Feet(Action):
    """A quadruped's commands are `foot`: where each foot should be, in the trunk's frame.

    `foot_position` and `foot_velocity` are in that frame too, and follow from the joints. If the
    two sides are alike, the task gets the left-right mirror. List it after `FloatingBase`.

    Args:
        reach: how far a foot may go from its start along each axis, as a share of standing height.
    """

    reach: float = 0.7
    computed = ("foot_position", "foot_velocity")

    def attach(self, robot: ModelScene, period_s: float) -> None:
        model = robot.scene.model
        self._legs = LegKinematics(model, BASE)
        self.joints = [model.joint(joint).name for joint in self._legs.joint_ids]
        self._places = robot.places(self.joints)
        entries = tuple(f"{foot}.{axis}" for foot in FEET for axis in XYZ)
        self.fields = [Field("foot_position", entries, "m"), Field("foot_velocity", entries, "m/s")]
        start = self._legs(self._legs.start[None])[0].ravel()
        reach = self.reach * abs(start[2])
        self.commands = [Command(Field("foot", entries, "m"), start - reach, start + reach, start)]

    def complete(self, seen: Fields) -> None:
        feet, jacobian = self._legs(seen["joint_position"][:, self._places])
        speeds = seen["joint_velocity"][:, self._places].reshape(-1, 4, 1, 3)
        seen["foot_position"] = feet.reshape(-1, 12)
        seen["foot_velocity"] = (speeds @ jacobian).reshape(-1, 12)

    def drive(self, command: Fields, reading: Fields, memory: Values) -> Array:
        wanted = command["foot"].reshape(-1, 4, 3)
        return self._legs.towards(memory[TARGETS][:, self._places], wanted)

    def mirror(self) -> tuple[list[str], list[tuple[str, str]]] | None:
        signs = self._legs.mirror_signs()
        if signs is None:
            return None
        legs = np.reshape(self.joints, (2, 2, 3))
        pairs = list(zip(legs[:, 0].ravel().tolist(), legs[:, 1].ravel().tolist(), strict=True))
        negated = [name for name, sign in zip(self.joints, signs, strict=True) if sign < 0]
        return negated, [*pairs, (FEET[0], FEET[1]), (FEET[2], FEET[3])]
