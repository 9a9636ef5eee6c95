"""What a compiled model's joints are, and how they carry its tip."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.robot.kinematics import SerialChain
from residual_rl.sim.backends.mujoco_parameters import position_servos

TIP = "tip"
HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
# A model keeps these as custom numerics, each named by its prefix and its joint.
SPEED_PREFIX = "max_speed/"
SOFT_LIMITS_PREFIX = "soft_limits/"
EFFORT_PREFIX = "max_effort/"  # a finger's own, where its servo also presses for a second finger
# For a joint that does not state its own, by its unit.
USUAL_SPEED = {"rad": 2.0, "m": 0.2}
USUAL_TRAVEL = {"rad": 2 * np.pi, "m": 1.0}


def followers(model: mujoco.MjModel) -> dict[int, tuple[int, float, float]]:
    """Return each coupled joint's leader, offset and ratio."""
    coupled = (model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & (model.eq_obj2id >= 0)
    return {
        int(model.eq_obj1id[i]): (int(model.eq_obj2id[i]), model.eq_data[i, 0], model.eq_data[i, 1])
        for i in np.flatnonzero(coupled)
    }


def own_joints(model: mujoco.MjModel) -> list[int]:
    """Return the hinges and slides that follow no other."""
    single = np.flatnonzero(np.isin(model.jnt_type, (HINGE, SLIDE))).tolist()
    return [joint for joint in single if joint not in followers(model)]


def servos(model: mujoco.MjModel) -> dict[int, int]:
    """Return the position servo of each joint that has one."""
    return position_servos(model)


def travel(model: mujoco.MjModel, joint: int) -> tuple[float, float]:
    """Return a joint's lowest and highest target: its soft limits, if it has any.

    With no limits, that is 2 pi rad or 1 m each way.
    """
    name = SOFT_LIMITS_PREFIX + model.joint(joint).name
    soft = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_NUMERIC, name)
    if soft >= 0:
        return float(model.numeric(soft).data[0]), float(model.numeric(soft).data[-1])
    if model.jnt_limited[joint]:
        return float(model.jnt_range[joint, 0]), float(model.jnt_range[joint, 1])
    most = USUAL_TRAVEL["rad" if model.jnt_type[joint] == HINGE else "m"]
    return -most, most


def carrying(model: mujoco.MjModel, body: int) -> list[int]:
    """Return the joints between the world and a body, from the world outwards."""
    chain: list[int] = []
    while body:
        first = int(model.body_jntadr[body])
        chain[:0] = range(first, first + model.body_jntnum[body])
        body = model.body_parentid[body]
    return chain


def with_followers(model: mujoco.MjModel, qpos: Array) -> Array:
    """Return a copy of `qpos` in which each coupled joint is where its leader puts it."""
    qpos = qpos.copy()
    coupled = followers(model)
    for _ in coupled:  # a leader may be a follower too
        for joint, (leader, offset, ratio) in coupled.items():
            here, there = model.jnt_qposadr[[joint, leader]]
            qpos[here] = model.qpos0[here] + offset + ratio * (qpos[there] - model.qpos0[there])
    return qpos


def coupling(model: mujoco.MjModel) -> Array:
    """Return how far every joint moves for a unit of each of `own_joints`, as (own, all)."""
    own = own_joints(model)
    matrix = np.eye(model.njnt)[own]
    for _ in followers(model):  # a leader may be a follower too
        for joint, (leader, _, ratio) in followers(model).items():
            matrix[:, joint] = ratio * matrix[:, leader]
    return matrix


class TipKinematics:
    """The tip's position from the joints alone, for a batch, as a real robot must work it out.

    Attributes:
        start, start_axes: the joints' positions and the tip's axes at `qpos`.
    """

    def __init__(self, model: mujoco.MjModel, qpos: Array) -> None:
        data = mujoco.MjData(model)
        data.qpos[:] = qpos
        mujoco.mj_kinematics(model, data)
        bodies = [model.site(TIP).bodyid[0]]
        while bodies[-1]:
            bodies.append(model.body_parentid[bodies[-1]])
        carries = np.isin(model.jnt_bodyid, bodies) & np.isin(model.jnt_type, (HINGE, SLIDE))
        chain = np.flatnonzero(carries)
        self.start = qpos[model.jnt_qposadr[own_joints(model)]]
        self._coupling = coupling(model)[:, chain]
        points = np.vstack([data.xanchor[chain], data.site(TIP).xpos])
        self.start_axes = data.site(TIP).xmat.reshape(3, 3).copy()
        hinges = model.jnt_type[chain] == HINGE
        self._chain = SerialChain(data.xaxis[chain], points, hinges, self.start_axes)

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        """Return the tip's position, (batch, 3), and its Jacobian, (batch, joints, 3).

        `positions` are those of `own_joints`, shape (batch, joints), in radians or metres.
        """
        pose = self._chain((positions - self.start) @ self._coupling)
        return pose.position, self._coupling @ pose.linear
