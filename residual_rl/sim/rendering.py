"""Draws simulations for a video."""

import dataclasses

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageOps

from residual_rl.core.arrays import Array, length
from residual_rl.core.errors import unknown_name
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.canvas import Canvas, NoRenderer
from residual_rl.sim.framing import eye_of, framed
from residual_rl.sim.scene import Camera

_GOAL_COLOUR = np.array([0.9, 0.15, 0.15, 0.45], dtype=np.float32)
_GOAL_OUTLINE = "#d62626"
_SMALLEST_M = 0.04  # a close-up shows at least a body of this size
_BACKGROUND = (214, 221, 230)


def choose_camera(env: BatchEnv, name: str | None) -> Camera:
    """Return a view by name: the scene's, a camera of the model's, or a close-up of a body.

    With no name it is the scene's first.
    """
    scene = env.engine.scene
    views = dict(scene.cameras)
    if name is not None and name not in views and env.spec.codec is None:
        views = _views_of_the_model(env.engine.snapshot(0)[0]) | views
    if name is not None and name not in views:
        raise unknown_name("camera or body", name, views)
    return views[name or next(iter(views))]


def goal_points(env: BatchEnv) -> Array | None:
    """Return each simulation's goal, shape (count, 3), if goals are points in the world."""
    if not env.spec.has_goal:
        return None
    goals = env.truth[:, env.spec.observation[DESIRED_GOAL]]
    return goals[:, :3].copy() if goals.shape[1] >= 3 else None


def viewpoint(
    env: BatchEnv, view: Camera, model: mujoco.MjModel, data: mujoco.MjData
) -> tuple[Array, Array]:
    """Return the point that a view looks at in this state, and the one that it looks from."""
    if view.fixed is not None:
        camera = data.camera(view.fixed)
        return camera.xpos - model.stat.extent * camera.xmat[2::3], camera.xpos.copy()
    view = _settled(env, view, model, data)
    x, y, z = look_at = _aimed(view, data).lookat.copy()
    return look_at, eye_of(dataclasses.replace(view, look_at=(x, y, z)))


def _settled(env: BatchEnv, view: Camera, model: mujoco.MjModel, data: mujoco.MjData) -> Camera:
    """Return the view, or the one that suits this scene if it is yet to be chosen."""
    if view.frames is None:
        return view
    goals = goal_points(env)
    drawn = np.zeros((0, 3)) if goals is None else goals[env.truth.any(axis=1)]
    return framed(model, data, view.frames, drawn)


def _views_of_the_model(model: mujoco.MjModel) -> dict[str, Camera]:
    views = {}
    for body in map(model.body, range(1, model.nbody)):
        geoms = model.geom_bodyid == body.id
        size = (model.geom_rbound[geoms] + length(model.geom_pos[geoms])).max(initial=_SMALLEST_M)
        views[body.name] = Camera((0, 0, 0), 5 * size, 135.0, -20.0, tracks=body.name)
    for camera in map(model.camera, range(model.ncam)):
        views[camera.name] = Camera((0, 0, 0), 0.0, 0.0, 0.0, fixed=camera.name)
    views.pop("", None)
    return views


def _aimed(view: Camera, data: mujoco.MjData) -> mujoco.MjvCamera:
    camera = mujoco.MjvCamera()
    camera.lookat[:] = view.look_at
    camera.distance = view.distance
    camera.azimuth = view.azimuth
    camera.elevation = view.elevation
    if view.follows is not None:
        camera.lookat[0] += data.body(view.follows).xpos[0]
    if view.tracks is not None:
        camera.lookat[:] += data.body(view.tracks).xpos
    if view.fixed is not None:
        camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        camera.fixedcamid = data.camera(view.fixed).id
    return camera


class Renderer:
    """Draws a batch's simulations in frames of `width` by `height` pixels. Close it after use."""

    def __init__(self, env: BatchEnv, width: int, height: int, camera: str | None = None) -> None:
        self._env = env
        self._camera = choose_camera(env, camera)
        self._canvas = Canvas(env.engine.snapshot(0)[0], width, height)
        self._scene = self._canvas.scene

    def frame(self, index: int) -> Array:
        """Return one simulation of the batch as (height, width, 3) bytes."""
        model, data = self._env.engine.snapshot(index)
        self._camera = _settled(self._env, self._camera, model, data)
        self._canvas.compose(model, data, _aimed(self._camera, data))
        goals = goal_points(self._env)
        goal = None if goals is None else goals[index]
        if goal is not None:
            self._mark_goal(goal)
        self._canvas.paint()
        image = self._canvas.read(_BACKGROUND)
        return image.copy() if goal is None else self._outline_goal(image, goal)

    def _mark_goal(self, position: Array) -> None:
        size = np.full(3, self._env.engine.scene.goal_radius)
        marker = self._scene.geoms[self._scene.ngeom]
        sphere = mujoco.mjtGeom.mjGEOM_SPHERE
        mujoco.mjv_initGeom(marker, sphere, size, position, np.eye(3).ravel(), _GOAL_COLOUR)
        marker.transparent = 1
        self._scene.ngeom += 1

    def _outline_goal(self, image: Array, position: Array) -> Array:
        """Ring the goal on top of the picture, because the arm often hides the marker."""
        left_eye, right_eye = self._scene.camera
        offset = position - (left_eye.pos + right_eye.pos) / 2
        depth = offset @ left_eye.forward
        height, width, _ = image.shape
        picture = Image.fromarray(image)
        if depth > left_eye.frustum_near:
            pixels_per_m = height / 2 * left_eye.frustum_near / left_eye.frustum_top / depth
            x = width / 2 + pixels_per_m * offset @ np.cross(left_eye.forward, left_eye.up)
            y = height / 2 - pixels_per_m * offset @ left_eye.up
            radius = pixels_per_m * self._env.engine.scene.goal_radius
            box = (x - radius, y - radius, x + radius, y + radius)
            ImageDraw.Draw(picture).ellipse(box, outline=_GOAL_OUTLINE, width=1 + height // 400)
        return np.array(picture)

    def close(self) -> None:
        """Free the OpenGL context."""
        self._canvas.close()


class OwnRenderer:
    """The pictures that a Gymnasium environment makes of itself."""

    def __init__(self, env: BatchEnv, width: int, height: int) -> None:
        self._engine = env.engine
        self._size = (width, height)
        try:
            self.frame(0)
        except Exception as error:  # each library has errors of its own
            raise NoRenderer(f"the environment does not render: {error}") from None

    def frame(self, index: int) -> Array:
        """Return one environment's own picture, padded to (height, width, 3) bytes."""
        picture = Image.fromarray(self._engine.picture(index))
        return np.array(ImageOps.pad(picture, self._size, color=_BACKGROUND))

    def close(self) -> None:
        """The picture's window belongs to the environment."""


def open_renderer(
    env: BatchEnv, width: int, height: int, camera: str | None
) -> Renderer | OwnRenderer:
    """Return a renderer for this size in pixels: ours, or a Gymnasium environment's own."""
    if env.spec.codec is not None:
        return OwnRenderer(env, width, height)
    return Renderer(env, width, height, camera)
