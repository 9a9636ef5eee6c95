"""A URDF's joints: their limits, and the joints that they mimic."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from residual_rl.models.joints import SOFT_LIMITS_PREFIX, SPEED_PREFIX, USUAL_SPEED, USUAL_TRAVEL
from residual_rl.models.repairs import Repairs

_UNITS = {"revolute": "rad", "continuous": "rad", "prismatic": "m"}
_ENDLESS = 100.0  # rad or m; exporters write 999 or 1e16 for no limit
_PLAY = 1e-4
_BALL_RAD = 1.4  # short of the angle at which two of its three hinges line up


@dataclass(frozen=True)
class Extras:
    """What a joint has that MuJoCo's reader passes over."""

    speed: float = 0.0
    soft_limits: tuple[float, float] | None = None
    mimic: Element | None = None


def read_joints(robot: Element, repairs: Repairs) -> dict[str, Extras]:
    """Rewrite each joint's limits to what they mean, and return what must be added afterwards."""
    extras = {}
    moving = {one.get("name") for one in robot.findall("joint") if one.get("type") in _UNITS}
    for joint in robot.findall("joint"):
        name = joint.get("name", "")
        mimic = joint.find("mimic")
        if mimic is not None:
            joint.remove(mimic)
        if joint.get("type") not in _UNITS:
            for tag in ("limit", "axis") if joint.get("type") == "fixed" else ("limit",):
                for unused in joint.findall(tag):
                    joint.remove(unused)
            continue
        limit = joint.find("limit")
        if limit is None:
            limit = ElementTree.SubElement(joint, "limit")
        # A joint that follows another takes no command, so nothing about it is guessed.
        notes = repairs if mimic is None or mimic.get("joint") not in moving else Repairs(list)
        soft = _set_range(joint, limit, notes)
        if not 0 < float(limit.get("effort", 0)) < math.inf:
            limit.attrib.pop("effort", None)
            notes["set no limit of force, as the effort is missing, 0 or -1, for"].append(name)
        if not 0 < (speed := float(limit.get("velocity", 0))) < math.inf:
            unit = _UNITS[joint.get("type", "")]
            speed = 0.0
            notes[f"guessed a top speed of {USUAL_SPEED[unit]:g} {unit}/s for"].append(name)
        extras[name] = Extras(speed, soft, mimic)
    return extras


def _set_range(joint: Element, limit: Element, repairs: Repairs) -> tuple[float, float] | None:
    """Return the soft limits, if they are tighter than the range that `limit` is left with."""
    name = joint.get("name", "")
    unit = _UNITS[joint.get("type", "")]
    usual = f"-{USUAL_TRAVEL[unit]:.4g} to {USUAL_TRAVEL[unit]:.4g} {unit}"
    low, high = (float(limit.attrib.pop(side, 0)) for side in ("lower", "upper"))
    if joint.get("type") == "continuous":
        repairs[f"kept to {usual} the commands of the endless joints"].append(name)
        return None
    if low == high != 0:
        low = low - _PLAY
        high = high + _PLAY
        repairs[f"gave {_PLAY:g} {unit} of play to joints whose limits are equal"].append(name)
    is_limited = low < high and high - low < 2 * _ENDLESS
    if not is_limited:
        low = -USUAL_TRAVEL[unit]
        high = USUAL_TRAVEL[unit]
    safety = joint.find("safety_controller")
    stated = {} if safety is None else safety.attrib
    soft = (
        max(low, float(stated.get("soft_lower_limit", low))),
        min(high, float(stated.get("soft_upper_limit", high))),
    )
    is_soft = soft[0] < soft[1] and soft != (low, high)
    if is_limited or is_soft:
        limit.attrib |= {"lower": repr(low), "upper": repr(high)}
    else:
        repairs[f"guessed limits of {usual}, which you should correct, for"].append(name)
    if is_soft:
        repairs["kept commands within the safety_controller's soft limits, for"].append(name)
    return soft if is_soft else None


def add_extras(spec: mujoco.MjSpec, extras: dict[str, Extras], repairs: Repairs) -> None:
    """Give the model each joint's top speed, soft limits and coupling, and hinges for its balls."""
    for name, extra in extras.items():
        if extra.speed:
            spec.add_numeric(name=SPEED_PREFIX + name, data=[extra.speed], size=1)
        if extra.soft_limits:
            spec.add_numeric(name=SOFT_LIMITS_PREFIX + name, data=extra.soft_limits, size=2)
        if extra.mimic is not None:
            _couple(spec, name, extra.mimic, extras, repairs)
    for ball in [joint for joint in spec.joints if joint.type == mujoco.mjtJoint.mjJNT_BALL]:
        for letter, axis in zip("xyz", np.eye(3), strict=True):
            hinge = ball.parent.add_joint(name=f"{ball.name}_{letter}", axis=axis)
            hinge.range = -_BALL_RAD, _BALL_RAD
        repairs[f"made three hinges, each within {_BALL_RAD} rad, of"].append(ball.name)
        spec.delete(ball)


def _couple(
    spec: mujoco.MjSpec, name: str, mimic: Element, extras: dict[str, Extras], repairs: Repairs
) -> None:
    leader = mimic.get("joint")
    if leader not in extras:
        repairs["gave commands of their own to mimic joints whose leader is missing"].append(name)
        return
    coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=leader)
    coupling.data[:5] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0
    coupling.solref = [0.01, 1.0]
    coupling.solimp[:2] = 0.999
    repairs["coupled mimic joints to their leaders"].append(name)
