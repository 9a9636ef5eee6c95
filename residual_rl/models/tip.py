"""Chooses the point of a robot that does the work."""

import re

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.errors import unknown_name
from residual_rl.models.joints import HINGE, SLIDE, TIP
from residual_rl.models.repairs import Repairs

# What makers call the frame, from the point between the fingers back to the bare wrist.
_TOOL_NAMES = (
    r"tcp|grasp|pinch|tool ?(tip|center|centre|point)|grip(per)? (frame|site|center)",
    r"tool ?0?\b(?! ?(changer|mount|base))",
    r"end ?effector|ee\b|eef\b|tip\b",
    r"flange|attachment",
)
_NO_TOOL = r"cam|optical|sensor|imu\b|laser|lidar|depth|force|ft\b|accel|range|led\b|light|inertia"
_CHOSE = "put the tip, which tip=LINK can move, on"
_STILL_M = 0.005  # for a radian
_FINGER = r"\b(jaw|finger|grip)"
_LEAST_ARM_JOINTS = 3
_MOST_FINGER_JOINTS = 2


def add_tip(spec: mujoco.MjSpec, model: mujoco.MjModel, tip: str | None, repairs: Repairs) -> None:
    """Add the site `TIP` at the link or site called `tip`, or at the likeliest if that is None."""
    names = [body.name for body in spec.bodies]
    if tip is None:
        kind, index = _likeliest(model)
        name = getattr(model, kind)(index).name or f"{kind} {index}"
        if kind == "body" and (rim := _rim_if_still(model, index)) is not None:
            spec.bodies[index].add_site(name=TIP, pos=rim)
            repairs[_CHOSE].append(f"the rim of {name}")
            return
        middle = "the middle of " * bool(kind == "body" and model.body_jntnum[index])
        repairs[_CHOSE].append(middle + name)
    elif spec.site(tip) is not None:
        kind = "site"
        index = model.site(tip).id
    elif tip in names[1:]:
        kind = "body"
        index = names.index(tip)
    else:
        sites = (site.name for site in spec.sites)
        raise unknown_name("link for tip=", tip, filter(None, [*names[1:], *sites]))
    if kind == "site":
        site = model.site(index)
        spec.bodies[site.bodyid[0]].add_site(name=TIP, pos=site.pos, quat=site.quat)
    else:
        spec.bodies[index].add_site(name=TIP, pos=_point_on(model, index))


def _point_on(model: mujoco.MjModel, body: int) -> Array:
    """A link's own joint does not move its origin, so it is taken at its centre of mass."""
    return model.body_ipos[body] * bool(model.body_jntnum[body])


def _rim_if_still(model: mujoco.MjModel, body: int) -> Array | None:
    """Return a point that moves, in the body's frame, if its own is on the axis, as a rotor's."""
    data = mujoco.MjData(model)
    jacobian = np.zeros((3, model.nv))
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    origin = data.xpos[body]
    axes = data.xmat[body].reshape(3, 3)

    def lever(point: Array) -> float:
        mujoco.mj_jac(model, data, jacobian, None, point, body)
        return float(
            np.linalg.norm(jacobian[:, np.isin(model.jnt_type[model.dof_jntid], (HINGE, SLIDE))])
        )

    if lever(origin + axes @ _point_on(model, body)) > _STILL_M:
        return None
    sides = [
        data.geom_xpos[geom] + data.geom_xmat[geom].reshape(3, 3) @ side
        for geom in np.flatnonzero(model.body_weldid[model.geom_bodyid] == model.body_weldid[body])
        for sign in (1, -1)
        for side in model.geom_aabb[geom, :3] + sign * np.diag(model.geom_aabb[geom, 3:])
    ]
    return (max(sides, key=lever) - origin) @ axes if sides else None


def _likeliest(model: mujoco.MjModel) -> tuple[str, int]:
    """Return "body" or "site", and its number: a frame named as a tool, else the farthest."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    last = int(model.body_weldid[_last_before_the_fingers(model)])
    frames = [
        *(("body", i, i, data.xpos[i]) for i in range(1, model.nbody) if not model.body_jntnum[i]),
        *(("site", i, model.site_bodyid[i], data.site_xpos[i]) for i in range(model.nsite)),
    ]
    frames.sort(key=lambda frame: (-length(frame[3] - data.xpos[last]).round(6), -frame[1]))
    words = {(kind, i): _words(getattr(model, kind)(i).name) for kind, i, _, _ in frames}
    frames = [frame for frame in frames if not re.search(rf"\b({_NO_TOOL})", words[frame[:2]])]
    # With a single moving jaw, the tool's frame is on the link before the last.
    before = model.body_weldid[model.body_parentid[last]]
    for link, patterns in ((last, _TOOL_NAMES), (before, _TOOL_NAMES[:3])):
        for pattern in patterns if link else ():
            for kind, index, body, _ in frames:
                if model.body_weldid[body] == link and re.search(
                    rf"\b({pattern})", words[kind, index]
                ):
                    return kind, index
    for kind, index, body, _ in frames:
        if kind == "body" and model.body_weldid[body] == last:
            return kind, index
    return "body", last


def _words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower()


def _last_before_the_fingers(model: mujoco.MjModel) -> int:
    """Follow the longest chain until it forks into short, alike branches, or meets a lone jaw."""
    single = np.isin(model.jnt_type, (HINGE, SLIDE))
    own = np.bincount(model.jnt_bodyid[single], minlength=model.nbody)
    depth = own.copy()
    for body in range(model.nbody - 1, 0, -1):
        parent = model.body_parentid[body]
        depth[parent] = max(depth[parent], own[parent] + depth[body])
    body = passed = 0
    while depth[children := np.flatnonzero(model.body_parentid[1:] == body) + 1].any():
        longest = depth[children].max()
        if passed >= longest and (2 * depth[children] >= longest).sum() > 1:
            break
        child = int(children[depth[children].argmax()])
        if own[child] and passed >= _LEAST_ARM_JOINTS and depth[child] <= _MOST_FINGER_JOINTS:
            names = model.body(child).name, model.joint(model.body_jntadr[child]).name
            if "jaw" in _words(names[0]) or re.search(_FINGER, _words(names[1])):
                break
        body = child
        passed += own[body]
    return body
