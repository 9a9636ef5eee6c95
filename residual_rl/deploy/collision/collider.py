"""Distances between parts, from MuJoCo's collision detection. Nothing is simulated."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.deploy.collision.anatomy import Anatomy
from residual_rl.robot.solids import FIXED

# Two links that are this close in the start pose were built to fit together.
_FITTED_M = 0.005
_NOTHING_NEAR = (np.zeros(0, dtype=np.intp), np.zeros(0, dtype=np.intp), np.zeros(0))


class Collider:
    """Finds the pairs of parts that are nearer than `range_m`. Positions are those of all joints.

    `watched` is a symmetric (parts, parts) mask of the pairs to look at.
    """

    def __init__(self, anatomy: Anatomy, watched: Array, range_m: float) -> None:
        self._anatomy = anatomy
        self._model = _compiled(anatomy, watched, range_m)
        self._data = mujoco.MjData(self._model)
        links = anatomy.solids.links
        self._addresses = [self._model.joint(str(n)).qposadr[0] for n in range(len(links))]
        self._reference = np.array([link.reference for link in links])
        self._ratio = np.array([link.ratio for link in links])
        bodies = (self._model.body(body).name for body in self._model.geom_bodyid)
        self._part_of = np.array([int(name) for name in bodies], dtype=np.intp)

    def near(self, positions: Array) -> tuple[Array, Array, Array]:
        """Return the one part, the other and the distance of each near contact. Overlap is < 0."""
        data = self._data
        data.qpos[self._addresses] = self._ratio * (
            positions[self._anatomy.joint_of] - self._reference
        )
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        if not data.ncon:
            return _NOTHING_NEAR
        parts = self._part_of[data.contact.geom]
        return parts[:, 0], parts[:, 1], data.contact.dist.copy()

    def distances(self, positions: Array) -> Array:
        """Return them for all pairs, (parts, parts), with infinity for those out of range."""
        one, other, distance = self.near(positions)
        table = np.full((len(self._anatomy.names),) * 2, np.inf)
        np.minimum.at(table, (one, other), distance)
        return np.minimum(table, table.T)

    def gradients(self, contacts: Array, joints: int) -> Array:
        """Return how these contacts of the last `near` part for each joint, (contacts, joints)."""
        model = self._model
        data = self._data
        mujoco.mj_comPos(model, data)
        gradients = np.zeros((len(contacts), joints))
        jacobians = np.zeros((2, 3, model.nv))
        for row, index in zip(gradients, contacts.tolist(), strict=True):
            contact = data.contact[index]
            for jacobian, geom in zip(jacobians, contact.geom, strict=True):
                mujoco.mj_jac(model, data, jacobian, None, contact.pos, model.geom_bodyid[geom])
            rates = contact.frame[:3] @ (jacobians[1] - jacobians[0])
            np.add.at(row, self._anatomy.joint_of, self._ratio * rates[self._addresses])
        return gradients


def survey(anatomy: Anatomy, start: Array, range_m: float) -> tuple[Array, Array]:
    """Return the pairs that can be watched, and their distances in the start pose.

    Left out are neighbours, the links of one hand, what the model excludes, and shapes that overlap
    at the start, since those are larger than the real thing. But a hand may start on the table.
    """
    robot = anatomy.of_robot
    hand = anatomy.hand
    watched = _both_ways(np.outer(robot, np.ones_like(robot)))
    watched &= ~((hand[:, None] == hand) & (hand >= 0))
    np.fill_diagonal(watched, False)
    for one, other in anatomy.solids.excluded:
        watched &= ~_both_ways(np.outer(anatomy.named(one), anatomy.named(other)))
    distances = Collider(anatomy, watched, range_m).distances(start)
    mounted = _both_ways(np.outer(robot & (anatomy.parent == FIXED), anatomy.is_fixed))
    fitted = (np.outer(robot, robot) | mounted) & (distances < _FITTED_M)
    overlapping = (distances < 0) & ~touching(anatomy)
    return watched & ~fitted & ~overlapping, distances


def touching(anatomy: Anatomy) -> Array:
    """Return the pairs whose contact a task can be for: a hand, with the scene or another hand."""
    is_hand = anatomy.hand >= 0
    return _both_ways(np.outer(is_hand, is_hand | ~anatomy.of_robot))


def _both_ways(pairs: Array) -> Array:
    return pairs | pairs.T


def _compiled(anatomy: Anatomy, watched: Array, range_m: float) -> mujoco.MjModel:
    """Each part is a body, named by its number. MuJoCo leaves out a link's parent by itself."""
    spec = mujoco.MjSpec()
    links = anatomy.solids.links
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)
    bodies: list[mujoco.MjsBody] = []
    for part, parent in enumerate(anatomy.parent.tolist()):
        body = (spec.worldbody if parent == FIXED else bodies[parent]).add_body(name=str(part))
        body.mass = 1.0
        body.inertia = [1.0] * 3
        body.ipos = [0.0] * 3
        body.explicitinertial = True
        bodies.append(body)
    for part, link in enumerate(links):
        kind = mujoco.mjtJoint.mjJNT_SLIDE if link.slides else mujoco.mjtJoint.mjJNT_HINGE
        bodies[part].add_joint(name=str(part), type=kind, axis=link.axis, pos=link.anchor)
    for number, (shape, part) in enumerate(
        zip(anatomy.solids.shapes, anatomy.part_of, strict=True)
    ):
        geom = bodies[part].add_geom(pos=shape.position, quat=shape.quaternion)
        geom.margin = range_m / 2  # MuJoCo adds the two shapes' margins
        geom.type = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}")
        if shape.kind == "mesh":
            mesh = spec.add_mesh(name=str(number), uservert=shape.vertices)
            mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            geom.meshname = mesh.name
        else:
            geom.size = shape.size
    for one, other in np.argwhere(np.triu(~watched, 1)[: len(links)]).tolist():
        spec.add_exclude(bodyname1=str(one), bodyname2=str(other))
    return spec.compile()
