"""A policy's cameras. Each episode has its own textures, light and small errors of camera pose."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.rotations import matrix_from_turn
from residual_rl.core.seeds import Draws
from residual_rl.core.vision import SIDE, Vision
from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.canvas import Canvas
from residual_rl.sim.scene import Camera
from residual_rl.sim.textures import TEXTURES, textured

_NEAREST_M = 0.02
_BANDS = 64  # pictures on one canvas, because each reading waits for the renderer
_SEEN_FIELDS = (
    "geom_size",
    "geom_pos",
    "geom_quat",
    "body_pos",
    "body_quat",
    "jnt_axis",
    "jnt_pos",
)


class Cameras:
    """Renders the images that `vision` declares, for each simulation of an engine."""

    def __init__(self, engine: MujocoEngine, vision: Vision) -> None:
        scene = engine.scene
        if getattr(scene, "source", None) is None:
            raise UserError("this task has no cameras for a policy on this engine; use another")
        views = {**scene.policy_cameras, **scene.cameras}
        for name in set(vision.cameras) - set(views):
            raise unknown_name("camera in env.vision.cameras", name, views)
        self._engine = engine
        self._vision = vision
        self._views = [views[name] for name in vision.cameras]
        self._model, self._materials = textured(scene.source, vision.texture_set)
        self._model.geom_sameframe[:] = self._model.body_sameframe[:] = 0
        self._data = mujoco.MjData(self._model)
        self._backdrop = [self._model.geom(name).id for name in scene.backdrop]
        self._model.geom_rgba[self._backdrop] = 1.0
        self._together = min(engine.count, _BANDS // len(self._views))
        self._model.vis.map.znear = _NEAREST_M / self._model.stat.extent
        self._canvas = Canvas(self._model, SIDE, SIDE * self._together * len(self._views))

    def draw(self, ids: Array, seeds: Array) -> Array:
        """A simulation keeps to one band, because another may round a pixel differently."""
        sheets = ids // self._together
        parts = [sheets == sheet for sheet in np.unique(sheets)]
        return np.concatenate([self._draw_together(ids[part], seeds[part]) for part in parts])

    def _draw_together(self, ids: Array, seeds: Array) -> Array:
        model = self._model
        data = self._data
        engine = self._engine
        count = len(self._views)
        draws = Draws(seeds)
        patterns = (TEXTURES * draws.uniform("textures", len(self._backdrop))).astype(int)
        lights = draws.uniform("light", 6)
        moves = self._vision.perturbation_m * draws.uniform("camera/place", 3 * count, -1, 1)
        turns = self._vision.perturbation_rad * draws.uniform("camera/turn", 3 * count, -1, 1)
        moves = moves.reshape(-1, count, 3)
        turns = matrix_from_turn(turns.reshape(-1, count, 3))
        fields = [(getattr(model, name), engine.values(name)) for name in _SEEN_FIELDS]
        for row, index in enumerate(ids.tolist()):
            for ours, values in fields:
                ours[...] = values[index]
            model.geom_matid[self._backdrop] = self._materials[patterns[row]]
            model.light_dir[0] = *(2 * lights[row, :2] - 1), -1.0
            model.light_diffuse[0] = 0.2 + 0.4 * lights[row, 2] + 0.15 * lights[row, 3:]
            data.qpos[:] = engine.positions[index]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_camlight(model, data)
            self._canvas.compose(model, data, mujoco.MjvCamera())
            for number, view in enumerate(self._views):
                self._aim(view, moves[row, number], turns[row, number])
                self._canvas.paint((index % self._together * count + number) * SIDE, SIDE)
        bands = self._canvas.read().reshape(-1, count, SIDE, SIDE, 3)[ids % self._together]
        return np.moveaxis(bands, 1, 3).reshape(-1, *self._vision.shape)

    def _aim(self, view: Camera, move: Array, turn: Array) -> None:
        across, down = np.radians([view.azimuth, view.elevation])
        level = np.array([np.cos(across), np.sin(across), 0.0])
        up = np.array([0.0, 0.0, 1.0])
        forward = np.cos(down) * level + np.sin(down) * up
        place = view.look_at - view.distance * forward + move
        forward = turn @ forward
        up = turn @ (np.cos(down) * up - np.sin(down) * level)
        if view.mounted is not None:
            site = self._data.site(view.mounted)
            axes = site.xmat.reshape(3, 3)
            place = site.xpos + axes @ place
            forward = axes @ forward
            up = axes @ up
        scene = self._canvas.scene
        for eye in scene.camera:
            eye.pos = place
            eye.forward = forward
            eye.up = up
        scene.lights[0].dir = forward  # the headlight
