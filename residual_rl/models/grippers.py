"""Finds a model's fingers, and sizes their servos so that they grip."""

import re

import mujoco
import numpy as np

from residual_rl.core.arrays import length
from residual_rl.models import joints
from residual_rl.models.furniture import furniture_joints
from residual_rl.models.joints import EFFORT_PREFIX, HINGE, SLIDE, TIP
from residual_rl.models.lookup import at_start
from residual_rl.models.repairs import Repairs

GUESSED_GRIP = "guessed a grip"
_NAMED = re.compile(r"finger|thumb|jaw|grip|knuckle|claw", re.IGNORECASE)
_MOST_JOINTS = 2  # in a finger that is not named as one
_FULL_FORCE_AT = 0.05  # of its travel short of its target
_LONGEST_TRAVEL = {HINGE: np.pi / 2, SLIDE: 0.1}  # rad and m
_USUAL_GRIP_N = 20.0
_STRONGEST_GRIP_N = 500.0  # exporters write an effort of 1000 for one that they do not know
_SHORTEST_FINGER_M = 0.02


def fingers(model: mujoco.MjModel) -> list[int]:
    """Return those of `own_joints` that are named as fingers, or end the robot beyond its tip."""
    furniture = furniture_joints(model)
    own = [joint for joint in joints.own_joints(model) if joint not in furniture]
    hand = int(model.site(TIP).bodyid[0])
    chains = {joint: joints.carrying(model, model.jnt_bodyid[joint]) for joint in own}
    arm = joints.carrying(model, hand)
    # An arm that ends in short branches has a gripper, whatever its joints are called.
    has_gripper = bool(arm) and all(
        joint in arm or (arm[-1] in chain and len(chain) - len(arm) <= _MOST_JOINTS)
        for joint, chain in chains.items()
    )
    found = []
    for joint in own:
        names = f"{model.joint(joint).name} {model.body(model.jnt_bodyid[joint]).name}"
        is_named = _NAMED.search(names) is not None
        if joint in arm:  # a gripper with no arm has its tip on a finger
            is_finger = is_named and joint == arm[0] and _is_tied(model, joint)
        else:
            is_finger = is_named or has_gripper
        if is_finger:
            found.append(joint)
    return found


def _is_tied(model: mujoco.MjModel, joint: int) -> bool:
    return any(leader == joint for leader, _, _ in joints.followers(model).values())


def size_for_grip(
    spec: mujoco.MjSpec, model: mujoco.MjModel, joint: int, repairs: Repairs
) -> float:
    """Set a finger's force limit, and return the stiffness at which it presses with all of it."""
    part = spec.joints[joint]
    lever = _length_of_finger(model, joint) if model.jnt_type[joint] == HINGE else 1.0
    low, high = joints.travel(model, joint)
    travel = min(high - low, _LONGEST_TRAVEL[int(model.jnt_type[joint])])
    stated = float(part.actfrcrange[1])
    if stated > 0:
        spec.add_numeric(name=EFFORT_PREFIX + part.name, data=[stated], size=1)
    is_believed = 0 < stated <= _STRONGEST_GRIP_N * lever
    effort = stated if is_believed else _USUAL_GRIP_N * lever
    if is_believed:
        repairs["made servos stiff enough to grip with their stated force, for"].append(part.name)
    else:
        why = f"the stated one passes {_STRONGEST_GRIP_N:g} N" if stated > 0 else "none is stated"
        repairs[f"{GUESSED_GRIP} of {_USUAL_GRIP_N:g} N, as {why}, for"].append(part.name)

    # A URDF states each finger's own effort, and here one servo presses for all that mimic it.
    is_per_finger = not is_believed or not model.nactuator
    most = effort * (_jaws(model, joint) if is_per_finger else 1.0)
    part.actfrcrange = [-most, most]
    part.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
    return most / (_FULL_FORCE_AT * travel)


def name_weak_grips(model: mujoco.MjModel) -> list[str]:
    """Return a sentence if a finger's own servo is too soft to use the force that it may."""
    servos = joints.servos(model)
    weak = []
    for joint in filter(servos.__contains__, fingers(model)):
        low, high = joints.travel(model, joint)
        reached = model.actuator_gainprm[servos[joint], 0] * (high - low) / 2
        limits = model.jnt_actfrcrange[joint, 1], model.actuator_forcerange[servos[joint], 1]
        stated = min(filter(None, limits), default=0.0)
        if reached < stated / 2:
            unit = "N m" if model.jnt_type[joint] == HINGE else "N"
            weak.append(f"{model.joint(joint).name} {reached:.2g} of {stated:.3g} {unit}")
    what = "half closed, your own servos grip with little of their force limit; raise kp if the "
    return [f"{what}real ones use more: {', '.join(weak)}"] if weak else []


def _jaws(model: mujoco.MjModel, joint: int) -> float:
    """Return 2 if a finger across the palm is tied to this one, and otherwise 1."""
    ratios = joints.coupling(model)[joints.own_joints(model).index(joint)]
    parents = model.body_weldid[model.body_parentid[model.jnt_bodyid]]
    return min(float(np.abs(ratios[parents == parents[joint]]).sum()), 2.0)


def _length_of_finger(model: mujoco.MjModel, joint: int) -> float:
    """Return the distance from a hinge to the farthest link or shape that it carries, in metres."""
    data = at_start(model)
    carried = [body for body in range(model.nbody) if joint in joints.carrying(model, body)]
    points = np.vstack([data.xipos[carried], data.geom_xpos[np.isin(model.geom_bodyid, carried)]])
    return max(float(length(points - data.xanchor[joint]).max()), _SHORTEST_FINGER_M)
