"""An OpenGL surface that needs no display and no GPU."""

import ctypes.util
import functools
import importlib
import os
import subprocess
import sys
import weakref
from typing import Any

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError

_MAX_GEOMS = 1000
_LIBRARIES = {"egl": "EGL", "osmesa": "OSMesa"}
_PROBE = "import mujoco; mujoco.GLContext(8, 8).make_current()"
_abandoned: list[tuple[Any, Any]] = []


class NoRenderer(UserError):
    """This machine has no OpenGL that works without a display."""


@functools.cache
def _context_type() -> Any:
    """Return the class of the first OpenGL backend that works. MUJOCO_GL may name one."""
    if sys.platform != "linux" or "MUJOCO_GL" in os.environ:
        if hasattr(mujoco, "GLContext"):
            return mujoco.GLContext
    else:
        for backend, library in _LIBRARIES.items():
            if ctypes.util.find_library(library) and _works(backend):
                os.environ.setdefault("PYOPENGL_PLATFORM", backend)
                return importlib.import_module(f"mujoco.{backend}").GLContext
        if os.environ.get("DISPLAY") and _works("glfw"):
            return mujoco.GLContext
    raise NoRenderer(
        "there is no OpenGL library to render with. Install one, for example with "
        "'sudo apt-get install libosmesa6', and leave MUJOCO_GL unset"
    )


def _works(backend: str) -> bool:
    # In another process, because a process can load only one backend, and a bad one may crash.
    environment = {**os.environ, "MUJOCO_GL": backend}
    probe = subprocess.run([sys.executable, "-c", _PROBE], env=environment, capture_output=True)
    return probe.returncode == 0


class Canvas:
    """An offscreen surface of `width` by `height` pixels for one model. Close it after use."""

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._options = mujoco.MjvOption()
        context_type = _context_type()
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0  # slow without a GPU
        try:
            self._gl = context_type(width, height)
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except (mujoco.FatalError, RuntimeError, ImportError) as error:
            raise NoRenderer(f"OpenGL did not start ({error}); try MUJOCO_GL=osmesa") from None
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self.scene = mujoco.MjvScene(model, _MAX_GEOMS)
        for effect in ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"):
            self.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False
        _free_abandoned()
        # The collector may run while another canvas draws, so freeing waits for a safe moment.
        self._abandon = weakref.finalize(self, _abandoned.append, (self._gl, self._context))

    def close(self) -> None:
        """Free the OpenGL context. A second call does nothing."""
        if self._abandon.detach():
            _free(self._gl, self._context)

    def compose(self, model: mujoco.MjModel, data: mujoco.MjData, camera: mujoco.MjvCamera) -> None:
        """Fill `scene` with the model in this state, as the camera sees it."""
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, self._options, None, camera, everything, self.scene)

    def paint(self, top: int = 0, height: int = 0) -> None:
        """Draw the scene on the whole canvas, or on a band of it."""
        width = self._viewport.width
        whole = self._viewport.height
        band = mujoco.MjrRect(0, whole - top - height, width, height) if height else self._viewport
        self._gl.make_current()
        mujoco.mjr_render(band, self.scene, self._context)

    def read(self, background: tuple[int, int, int] | None = None) -> Array:
        """Return the canvas as (height, width, 3) bytes."""
        image = np.empty((self._viewport.height, self._viewport.width, 3), dtype=np.uint8)
        depth = np.empty(image.shape[:2], dtype=np.float32) if background else None
        mujoco.mjr_readPixels(image, depth, self._viewport, self._context)
        if depth is not None:
            image[depth == 1.0] = background
        return image[::-1]


def _free(gl: Any, context: mujoco.MjrContext) -> None:
    gl.make_current()
    context.free()
    gl.free()


def _free_abandoned() -> None:
    while _abandoned:
        _free(*_abandoned.pop())
