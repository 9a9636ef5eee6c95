"""A model's own sensors as observation fields, and as the inputs that a driver must give."""

import re

import mujoco
import numpy as np

from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field
from residual_rl.models.joints import TIP
from residual_rl.models.lookup import at_start
from residual_rl.robot.rig import POSE, Sensor

FLANGE = "tip_before_the_peg"  # a site that keeps the tip's place, if a part moves the tip on
# For each kind of sensor: its components, its unit, and the driver's name for the first of it.
_KINDS: dict[str, tuple[tuple[str, ...], str, str | None]] = {
    "FORCE": (XYZ, "N", "force"),
    "TORQUE": (ROLL_PITCH_YAW, "N m", "moment"),
    "GYRO": (ROLL_PITCH_YAW, "rad/s", "gyro"),
    "ACCELEROMETER": (XYZ, "m/s^2", "acceleration"),
    "VELOCIMETER": (XYZ, "m/s", "odometry"),
    "FRAMEQUAT": (POSE[3:], "", "orientation"),
    "BALLQUAT": (POSE[3:], "", None),
    "MAGNETOMETER": (XYZ, "T", None),
    "TOUCH": ((), "N", None),
    "RANGEFINDER": ((), "m", None),
    "FRAMEPOS": (XYZ, "m", None),
    "FRAMELINVEL": (XYZ, "m/s", None),
    "FRAMEANGVEL": (ROLL_PITCH_YAW, "rad/s", None),
    "FRAMELINACC": (XYZ, "m/s^2", None),
    "FRAMEANGACC": (ROLL_PITCH_YAW, "rad/s^2", None),
    "SUBTREECOM": (XYZ, "m", None),
    "SUBTREELINVEL": (XYZ, "m/s", None),
}
# For the sensors of one joint: the driver's kind of input, and its unit on a hinge and on a slide.
_OF_A_JOINT = {
    "JOINTPOS": (("position", "rad"), ("position", "m")),
    "JOINTVEL": (("velocity", "rad/s"), ("velocity", "m/s")),
    "JOINTACTFRC": (("torque", "N m"), ("force", "N")),
    "ACTUATORFRC": (("torque", "N m"), ("force", "N")),
}


def describe(model: mujoco.MjModel, name: str, field: str, is_first: bool) -> tuple[Field, Sensor]:
    """Return one of a model's sensors as a field, and as a robot's input.

    A wrench is the one that acts on the tool, as ROS has it, and is zeroed at the start pose.

    Args:
        model: the compiled model.
        name: the sensor's.
        field: the name for its field.
        is_first: whether it gets the driver's usual name for its kind, such as `force` or `gyro`.
    """
    sensor = model.sensor(name)
    kind = kind_of(model, name)
    size = int(sensor.dim[0])
    if kind in _OF_A_JOINT:
        index = sensor.objid[0]
        joint = model.joint(model.actuator_trnid[index, 0] if kind == "ACTUATORFRC" else index)
        quantity, unit = _OF_A_JOINT[kind][int(joint.type[0] == int(mujoco.mjtJoint.mjJNT_SLIDE))]
        inputs = (f"{quantity}.{joint.name}",)
        return Field(field, (), unit), Sensor(field, name, inputs, unit)
    components, unit, usual = _KINDS.get(kind, ((), "", None))
    if max(len(components), 1) != size:
        components = tuple(map(str, range(size)))
    described = Field(field, components, unit)
    channel = usual if usual and is_first else field
    if kind not in ("FORCE", "TORQUE"):
        return described, Sensor.of(described, name, channel)
    data = at_start(model)
    mujoco.mj_inverse(model, data)  # with no acceleration, so that it reads the tool's weight
    return described, Sensor.of(described, name, channel, -1.0, np.array(data.sensor(name).data))


def kind_of(model: mujoco.MjModel, name: str) -> str:
    """Return a sensor's kind as MuJoCo names it, such as "GYRO"."""
    return mujoco.mjtSensor(model.sensor(name).type[0]).name.removeprefix("mjSENS_")


def field_name(name: str) -> str:
    """Return a sensor's name as a field's, in which a dot would start a component."""
    return re.sub(r"\W", "_", name)


def wrench_site(spec: mujoco.MjSpec) -> str:
    """Return the site of the model's force sensor on the tool, or else that of the flange."""
    model = spec.compile()
    own = (s.objname for s in spec.sensors if s.type == mujoco.mjtSensor.mjSENS_FORCE)
    flange = FLANGE if spec.site(FLANGE) else TIP
    return next((site for site in own if is_on_tool(model, model.site(site).id)), flange)


def is_on_tool(model: mujoco.MjModel, site: int) -> bool:
    """Return whether no joint lies between a site and the tip."""
    carriers = model.body_weldid[model.site_bodyid[[site, model.site(TIP).id]]]
    return bool(carriers[0] == carriers[1])


def add_site_sensor(spec: mujoco.MjSpec, site: str, quantity: str, kind: str) -> None:
    """Add the sensor `SITE/QUANTITY`, of a kind such as "GYRO", on a site."""
    spec.add_sensor(
        name=f"{site}/{quantity}",
        type=getattr(mujoco.mjtSensor, f"mjSENS_{kind}"),
        objtype=mujoco.mjtObj.mjOBJ_SITE,
        objname=site,
    )
