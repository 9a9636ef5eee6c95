"""The randomization terms that cover what `new` had to guess about a robot."""

import json
from collections.abc import Sequence

from residual_rl.models import grippers, guessed_servos
from residual_rl.models.furniture import furniture_joints
from residual_rl.models.joints import SPEED_PREFIX
from residual_rl.models.loading import RobotModel
from residual_rl.models.scene_building import ModelScene

# Factors on a value that the file states, and on one that is a guess.
_STATED = (0.5, 2.0)
_GUESSED = (0.3, 3.0)
_STATED_GRIP = (0.5, 1.5)
_GUESSED_GRIP = (0.25, 3.0)
# Shares of a top speed. A gripper is usually run far below its data sheet's.
_ARM_SPEED = (0.5, 1.0)
_GRIPPER_SPEED = (0.25, 1.0)
_EACH_JOINT = (0.7, 1.4)


def guessed_terms(robot: RobotModel, built: ModelScene) -> dict[str, str]:
    """Return each term as a line of YAML, by its name."""
    model = built.scene.model
    driven = built.rig.driven
    limbs = [joint.name for joint in driven if not joint.grips]
    furniture = [model.joint(joint).name for joint in furniture_joints(model)]
    changes = robot.changes
    terms = {}

    def among_limbs(what: str) -> list[str]:
        return [name for name in changes.get(what, ()) if name in limbs]

    if among_limbs(guessed_servos.SERVOS):
        terms["joint_stiffness"] = _term("joint_stiffness", _EACH_JOINT)
        terms["joint_lag"] = _term("joint_lag", _EACH_JOINT)
    rotors = among_limbs(guessed_servos.INERTIA)
    if rotors:
        terms["rotors"] = _term("joint_inertia", _GUESSED, rotors)
    rubbing = [name for name in limbs if model.joint(name).frictionloss.any()]
    if rubbing:
        ends = _GUESSED if among_limbs(guessed_servos.FRICTION) else _STATED
        terms["joint_friction"] = _term("joint_friction", ends, rubbing)
    is_speed_guessed = any(robot.spec.numeric(SPEED_PREFIX + name) is None for name in limbs)
    if is_speed_guessed and not built.rig.floating:
        terms["servo_speed"] = _term("servo_speed", _ARM_SPEED)
    if any(joint.grips for joint in driven) and grippers.fingers(model):
        is_guessed = any(what.startswith(grippers.GUESSED_GRIP) for what in changes)
        terms["gripper_speed"] = _term("gripper_speed", _GRIPPER_SPEED)
        terms["gripper_force"] = _term(
            "gripper_force", _GUESSED_GRIP if is_guessed else _STATED_GRIP
        )
    for name, parameter, field in (
        ("furniture_friction", "joint_friction", "frictionloss"),
        ("furniture_damping", "damping", "damping"),
    ):
        having = [joint for joint in furniture if getattr(model.joint(joint), field).any()]
        if having:
            terms[name] = _term(parameter, _STATED, having)
    return terms


def _term(parameter: str, ends: tuple[float, float], targets: Sequence[str] = ()) -> str:
    target = f"target: {json.dumps(list(targets))}, " if targets else ""
    low, high = ends
    return (
        f"{{parameter: {parameter}, {target}distribution: log_uniform, low: {low}, high: {high}}}"
    )
