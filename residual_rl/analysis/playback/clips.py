"""An episode as shapes and their poses, which a 3D viewer can show without MuJoCo."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
import trimesh

from residual_rl.analysis.playback.simulated import record
from residual_rl.analysis.playback.track import Track
from residual_rl.analysis.scoring import Contender
from residual_rl.core.arrays import Array
from residual_rl.core.rotations import matrix_from_quaternion
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.rendering import choose_camera, goal_points, viewpoint

_VISIBLE_GROUPS = 3  # as in MuJoCo's own viewer
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)
_Kind = mujoco.mjtGeom


@dataclass(frozen=True)
class Shape:
    """A triangle mesh in its body's frame, with a colour from 0 to 1."""

    body: int
    vertices: Array
    faces: Array
    rgba: Array
    is_ground: bool


class Clip:
    """One row of a batch through an episode. Call `capture` in each of its states.

    Attributes:
        poses: for each state, every body's position and quaternion, shape (bodies, 7).
        goals: for each state, the goal's position, if the task has one.
        captions: for each state, a line about what the controller is doing.
        view: the point that the video looks at in the first state, and from where.
    """

    def __init__(self, label: str, env: BatchEnv, row: int, camera: str | None) -> None:
        self.label = label
        self.shapes: list[Shape] = []
        self.poses: list[Array] = []
        self.goals: list[Array] = []
        self.captions: list[str] = []
        self.view = np.zeros(3), np.ones(3)
        self._env = env
        self._row = row
        self._camera = choose_camera(env, camera)

    def capture(self) -> None:
        """Keep the present state. The shapes are those of the first, with this episode's sizes."""
        env = self._env
        model, data = env.engine.snapshot(self._row)
        if not self.poses:
            self.shapes = _shapes(model)
            self.view = viewpoint(env, self._camera, model, data)
        self.poses.append(np.hstack([data.xpos, data.xquat]))
        goals = goal_points(env)
        if goals is not None:
            self.goals.append(goals[self._row])

    def width_along(self, direction: Array) -> float:
        """Return how wide the first state is along a unit vector, without its ground."""
        places = self.poses[0][:, :3]
        turns = matrix_from_quaternion(self.poses[0][:, 3:])
        reaches = [
            (shape.vertices @ turns[shape.body].T + places[shape.body]) @ direction
            for shape in self.shapes
            if not shape.is_ground
        ]
        return float(np.ptp(np.concatenate(reaches))) if reaches else 1.0


def record_clips(
    env: BatchEnv, contenders: Sequence[Contender], seeds: Array, index: int, camera: str | None
) -> list[Clip]:
    """Return a clip of one episode for each contender."""
    clips = [Clip(one.label, env, index % env.count, camera) for one in contenders]
    for contender, clip in zip(contenders, clips, strict=True):
        clip.captions = captions(record(env, contender, seeds, [index], clip.capture)[0])
    return clips


def captions(track: Track) -> list[str]:
    """Return a line for each of a track's states: its phase, and at last its ending."""
    return [*(f"phase: {phase}" for phase in track.phases), track.ending]


def _shapes(model: mujoco.MjModel) -> list[Shape]:
    shapes = []
    for geom in map(model.geom, range(model.ngeom)):
        rgba = geom.rgba
        if geom.matid[0] >= 0 and np.allclose(rgba, _DEFAULT_RGBA):
            rgba = model.mat_rgba[geom.matid[0]]
        if geom.group[0] >= _VISIBLE_GROUPS or not rgba[3]:
            continue
        mesh = _mesh(model, geom.id)
        axes = np.zeros(9)
        mujoco.mju_quat2Mat(axes, geom.quat)
        vertices = mesh.vertices @ axes.reshape(3, 3).T + geom.pos
        is_ground = geom.type[0] in (_Kind.mjGEOM_PLANE, _Kind.mjGEOM_HFIELD)
        faces = np.array(mesh.faces)
        shapes.append(Shape(int(geom.bodyid[0]), vertices, faces, rgba.copy(), is_ground))
    return shapes


def _mesh(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh:
    kind = model.geom_type[geom]
    size = model.geom_size[geom]
    asset = model.geom_dataid[geom]
    make = trimesh.creation
    if kind == _Kind.mjGEOM_PLANE:  # it has no edge of its own
        side = 2 * model.stat.extent
        return make.box([side, side, 0.002]).apply_translation([0, 0, -0.001])
    if kind == _Kind.mjGEOM_BOX:
        return make.box(2 * size)
    if kind == _Kind.mjGEOM_SPHERE:
        return make.icosphere(2, size[0])
    if kind == _Kind.mjGEOM_ELLIPSOID:
        return make.icosphere(2).apply_scale(size)
    if kind == _Kind.mjGEOM_CYLINDER:
        return make.cylinder(size[0], 2 * size[1])
    if kind == _Kind.mjGEOM_CAPSULE:
        return make.capsule(2 * size[1], size[0], count=[16, 16])
    if kind == _Kind.mjGEOM_HFIELD:
        return _terrain(model, asset)
    vertices = model.mesh_vert[model.mesh_vertadr[asset] :][: model.mesh_vertnum[asset]]
    faces = model.mesh_face[model.mesh_faceadr[asset] :][: model.mesh_facenum[asset]]
    return trimesh.Trimesh(vertices, faces, process=False)


def _terrain(model: mujoco.MjModel, asset: int) -> trimesh.Trimesh:
    field = model.hfield(asset)
    rows, columns = field.data.shape
    y, x = np.mgrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    vertices = np.column_stack([x.ravel(), y.ravel(), field.data.ravel()]) * field.size[:3]
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    triangles = np.array([0, 1, columns + 1, 0, columns + 1, columns])
    return trimesh.Trimesh(vertices, (corners + triangles).reshape(-1, 3), process=False)
