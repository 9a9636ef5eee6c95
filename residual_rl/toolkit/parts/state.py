"""Where the robot and the things around it are: joints, tip, free objects and other bodies."""

from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.models.lookup import named
from residual_rl.models.scene_building import ModelScene
from residual_rl.robot.rig import POSE, Sensor
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.part import Fields, Part, Values

QUATERNION = POSE[3:]


class Joints(Part):
    """`joint_position` and `joint_velocity`. Every task has them."""

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self._robot = robot
        self._names = tuple(joint.name for joint in robot.rig.joints)
        self.fields = [
            Field("joint_position", self._names, robot.unit),
            Field("joint_velocity", self._names, robot.speed_unit),
        ]

    def observe(self, engine: Engine, memory: Values) -> Values:
        return {
            "joint_position": engine.joint_position(self._names),
            "joint_velocity": engine.joint_velocity(self._names),
        }

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        ids = np.arange(engine.count)
        robot = self._robot
        position = seen["joint_position"]
        velocity = seen["joint_velocity"]
        if robot.followers:
            moved = (position - engine.joint_position(self._names)) @ robot.coupling
            moved += engine.joint_position(robot.followers)
            engine.set_joint_position(robot.followers, ids, moved)
            engine.set_joint_velocity(robot.followers, ids, velocity @ robot.coupling)
        engine.set_joint_position(self._names, ids, position)
        engine.set_joint_velocity(self._names, ids, velocity)


@dataclass(unsafe_hash=True)
class Tip(Part):
    """`tip_position` and `tip_jacobian`, from the joints. Every task with a fixed base has them.

    Args:
        orientation: whether to add `tip_orientation`, a quaternion.
    """

    orientation: bool = False

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self._kinematics = robot.kinematics
        self._start = quaternion_from_matrix(robot.kinematics.start_axes[None])[0]
        rows = tuple(f"{joint.name}.{axis}" for joint in robot.rig.joints for axis in XYZ)
        fields = [Field("tip_position", XYZ, "m"), Field("tip_jacobian", rows)]
        if self.orientation:
            fields.append(Field("tip_orientation", QUATERNION))
        self.fields = fields
        self.computed = [field.name for field in fields]

    def complete(self, seen: Fields) -> None:
        tool = self._kinematics.tool(seen["joint_position"])
        seen["tip_position"] = tool.position
        seen["tip_jacobian"] = tool.linear.reshape(seen["tip_jacobian"].shape)
        if self.orientation:
            # Of q and -q, the one nearer the start, so that a network never sees the sign jump.
            turn = quaternion_from_matrix(tool.axes)
            seen["tip_orientation"] = np.where(turn @ self._start < 0, -1.0, 1.0)[:, None] * turn


class Objects(Part):
    """The pose and velocity of each body with a free joint. Every task has them."""

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self._objects = {name: _object_fields(name) for name in robot.rig.objects}
        self.fields = [field for fields in self._objects.values() for field in fields]

    def observe(self, engine: Engine, memory: Values) -> Values:
        return {
            field.name: value
            for name, fields in self._objects.items()
            for field, value in zip(fields, engine.motion(name), strict=True)
        }

    def place(self, engine: Engine, seen: Fields, memory: Values) -> None:
        ids = np.arange(engine.count)
        for name, fields in self._objects.items():
            at, turn, speed, spin = (seen[field.name] for field in fields)
            engine.set_joint_position([name], ids, np.hstack([at, turn]))
            engine.set_joint_velocity([name], ids, np.hstack([speed, in_frame(turn, spin)]))


@dataclass(unsafe_hash=True)
class BodyPose(Part):
    """`BODY_position` and `BODY_orientation` in the world, for any body.

    On a robot they are the driver's inputs `BODY.x` to `BODY.qz`, unless `env.simulator_only`
    names them.
    """

    body: str

    def build(self, spec: mujoco.MjSpec) -> None:
        named(spec, "body", self.body, "BodyPose")
        kinds = {"position": "mjSENS_FRAMEPOS", "orientation": "mjSENS_FRAMEQUAT"}
        for quantity, kind in kinds.items():
            spec.add_sensor(
                name=f"{self.body}/body_{quantity}",
                type=getattr(mujoco.mjtSensor, kind),
                objtype=mujoco.mjtObj.mjOBJ_XBODY,
                objname=self.body,
            )

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self.fields = _object_fields(self.body)[:2]
        self.sensors = [
            Sensor.of(field, f"{self.body}/body_{field.name.rpartition('_')[2]}", self.body)
            for field in self.fields
        ]


def in_frame(orientation: Array, vectors: Array) -> Array:
    """Return (batch, 3) vectors of the world in the frames of (batch, 4) quaternions."""
    return (vectors[:, None] @ matrix_from_quaternion(orientation))[:, 0]


def in_world(orientation: Array, vectors: Array) -> Array:
    """The inverse of `in_frame`."""
    return (matrix_from_quaternion(orientation) @ vectors[..., None])[..., 0]


def _object_fields(name: str) -> list[Field]:
    return [
        Field(f"{name}_position", XYZ, "m"),
        Field(f"{name}_orientation", QUATERNION),
        Field(f"{name}_velocity", XYZ, "m/s"),
        Field(f"{name}_spin", ROLL_PITCH_YAW, "rad/s"),
    ]
