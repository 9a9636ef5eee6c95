"""Sensors: the model's own, a force-torque sensor at the wrist, and contact between two geoms."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field
from residual_rl.core.rotations import cross, matrix_from_quaternion
from residual_rl.models import sensors
from residual_rl.models.joints import TIP
from residual_rl.models.lookup import at_start, named
from residual_rl.models.scene_building import ModelScene
from residual_rl.task.task import Engine
from residual_rl.toolkit.parts.part import Fields, Part, Values

_WRIST = "wrist_sensor"
_NET_FORCE = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]  # what, how reduced, how many


class ModelSensors(Part):
    """A field for each of the model's sensors that `env.model_sensors` names.

    Args:
        names: the sensors, or "all". That leaves out one that another part reads already, which
            would be a copy with none of that field's noise.
        others: the task's other parts. A sensor that has the name of one of their fields gets the
            ending `_sensor`.
    """

    def __init__(self, names: Sequence[str], others: Sequence[Part]) -> None:
        self._names = names
        self._taken = {field.name for part in others for field in part.fields}
        self._claimed = {sensor.inputs for part in others for sensor in part.sensors}

    def attach(self, robot: ModelScene, period_s: float) -> None:
        for name in set(self._names) - {*robot.own_sensors, "all"}:
            raise unknown_name("sensor in env.model_sensors", name, [*robot.own_sensors, "all"])
        model = robot.scene.model
        described = []
        claimed = set(self._claimed)
        for name in robot.own_sensors if "all" in self._names else self._names:
            field = sensors.field_name(name)
            own = model.sensor(name)
            field = f"{field}_sensor" if field in self._taken else field
            inputs = sensors.describe(model, name, field, True)[1].inputs
            on_site = own.objtype[0] == int(mujoco.mjtObj.mjOBJ_SITE)
            is_copy = (
                inputs in self._claimed and on_site and sensors.is_on_tool(model, own.objid[0])
            )
            if name in self._names or not is_copy:
                described.append(
                    sensors.describe(model, name, field, is_copy or inputs not in claimed)
                )
            claimed.add(inputs)
        self.fields = [field for field, _ in described]
        self.sensors = [sensor for _, sensor in described]


@dataclass(unsafe_hash=True)
class Wrench(Part):
    """A force-torque sensor. It reads what acts on the tool, and is zeroed at the start pose.

    `wrist_force` and `wrist_moment` are measured, in the sensor's frame. `tip_force` and
    `tip_moment` follow from them, in the world's frame and about the tip.

    Args:
        site: the sensor's frame. By default that of the model's own force sensor, or else the
            model's tip, which on most arms is the flange.
    """

    site: str | None = None
    needs_tip_orientation = True

    def build(self, spec: mujoco.MjSpec) -> None:
        frame = named(spec, "site", self.site or sensors.wrench_site(spec), "Wrench")
        if not sensors.is_on_tool(spec.compile(), frame.id):
            raise UserError(
                f"a joint lies between '{frame.name}' and the tip; give Wrench a site on the tool"
            )
        frame.parent.add_site(name=_WRIST, pos=frame.pos, quat=frame.quat).alt = frame.alt
        spec.site(_WRIST).group = 5
        sensors.add_site_sensor(spec, _WRIST, "force", "FORCE")
        sensors.add_site_sensor(spec, _WRIST, "moment", "TORQUE")

    def attach(self, robot: ModelScene, period_s: float) -> None:
        model = robot.scene.model
        measured, self.sensors = zip(
            *(
                sensors.describe(model, f"{_WRIST}/{quantity}", f"wrist_{quantity}", True)
                for quantity in ("force", "moment")
            ),
            strict=True,
        )
        derived = Field("tip_force", XYZ, "N"), Field("tip_moment", ROLL_PITCH_YAW, "N m")
        self.fields = [*measured, *derived]
        self.computed = [field.name for field in derived]
        data = at_start(model)
        wrist = data.site(_WRIST)
        tip = data.site(TIP)
        axes = wrist.xmat.reshape(3, 3)
        self._to_tool = axes.T @ tip.xmat.reshape(3, 3)
        self._lever = (tip.xpos - wrist.xpos) @ axes

    def complete(self, seen: Fields) -> None:
        force = seen["wrist_force"]
        both = np.stack([force, seen["wrist_moment"] - cross(self._lever, force)], axis=1)
        both = both @ self._to_tool @ matrix_from_quaternion(seen["tip_orientation"]).mT
        seen["tip_force"] = both[:, 0]
        seen["tip_moment"] = both[:, 1]


@dataclass(unsafe_hash=True)
class ContactForce(Part):
    """The net force, in the world's frame, that `second` puts on `first`. Only a simulator has it.

    Args:
        name: the field's.
        first: a geom or a body.
        second: another. Without it, anything counts.
    """

    name: str
    first: str
    second: str | None = None

    def build(self, spec: mujoco.MjSpec) -> None:
        kind = mujoco.mjtSensor.mjSENS_CONTACT
        sensor = spec.add_sensor(name=f"{self.name}/contact", type=kind, intprm=_NET_FORCE)
        sensor.objtype = self._kind(spec, self.first)
        sensor.objname = self.first
        if self.second is not None:
            sensor.reftype = self._kind(spec, self.second)
            sensor.refname = self.second

    def attach(self, robot: ModelScene, period_s: float) -> None:
        self.fields = [Field(self.name, XYZ, "N")]
        self.simulator_only = [self.name]

    def observe(self, engine: Engine, memory: Values) -> Values:
        return {self.name: -engine.sensors([self.name], "contact")}

    def _kind(self, spec: mujoco.MjSpec, name: str) -> mujoco.mjtObj:
        if spec.geom(name) is not None:
            return mujoco.mjtObj.mjOBJ_GEOM
        if spec.body(name) is None:
            valid = (one.name for one in (*spec.geoms, *spec.bodies) if one.name)
            raise unknown_name("geom or body for ContactForce", name, valid)
        return mujoco.mjtObj.mjOBJ_BODY
