"""Gymnasium-Robotics' whole Fetch, at its own table, with position servos in place of the weld."""

import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np

from plants.servoed import Link, ServoedRobot, log_uniform

ARM_SPEEDS = {
    "shoulder_pan_joint": 1.256,
    "shoulder_lift_joint": 1.454,
    "upperarm_roll_joint": 1.571,
    "elbow_flex_joint": 1.521,
    "forearm_roll_joint": 1.571,
    "wrist_flex_joint": 2.268,
    "wrist_roll_joint": 2.268,
}
FINGER_SPEEDS = {"r_gripper_finger_joint": 0.2, "l_gripper_finger_joint": 0.2}
_ARM_STIFFNESS = 6000.0  # every joint's, with a damping ratio of 1 on top of the model's damping
_FINGER_STIFFNESS = 30_000.0  # as in the package's own tasks


class Fetch(ServoedRobot):
    """The block's friction and mass are drawn from the ranges that the tasks state."""

    def __init__(self, start: Mapping[str, float], link: Link) -> None:
        speeds = {name: v for name, v in (ARM_SPEEDS | FINGER_SPEEDS).items() if name in start}
        super().__init__(_model(speeds), speeds, start, link, 0.04, {"object": "object0"})
        self._inertia = self.model.body("object0").inertia / self.model.body("object0").mass

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Draw the block, and put it where the rollout asks."""
        self.model.pair("block_on_table").friction[:2] = log_uniform(random, 0.1, 1.0)
        block = self.model.body("object0")
        block.mass = random.uniform(1.0, 4.0)
        block.inertia = block.mass * self._inertia
        self.data.joint("object0:joint").qpos = poses.get("object", [1.25, 0.6, 0.425, 1, 0, 0, 0])


def _model(driven: Mapping[str, float]) -> mujoco.MjModel:
    package = importlib.util.find_spec("gymnasium_robotics")
    assert package is not None and package.origin is not None
    spec = mujoco.MjSpec.from_file(str(Path(package.origin).parent / "envs/assets/fetch/push.xml"))
    spec.delete(spec.equalities[0])
    spec.delete(spec.body("robot0:mocap"))
    base = spec.body("robot0:base_link")
    base.pos += [0.405, 0.48, 0.0013]
    for body in base.find_all(mujoco.mjtObj.mjOBJ_BODY):
        body.gravcomp = 1.0
    for joint in base.find_all(mujoco.mjtObj.mjOBJ_JOINT):
        joint.name = joint.name.removeprefix("robot0:")
        if joint.name not in driven:
            spec.delete(joint)
    for name in driven:
        spec.joint(name).stiffness[0] = 0.0
        servo = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        if name in ARM_SPEEDS:
            servo.set_to_position(kp=_ARM_STIFFNESS, dampratio=1.0)
        else:
            servo.set_to_position(kp=_FINGER_STIFFNESS)
    spec.body("table0").geoms[0].name = "table"
    spec.add_pair(name="block_on_table", geomname1="table", geomname2="object0")
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec.compile()
