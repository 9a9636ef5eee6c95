"""Shows clips side by side in a browser, through a server that only this machine can reach."""

import contextlib
import io
import math
import os
import queue
import sys
import time
import webbrowser
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.playback.clips import Clip
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.core.progress import say
from residual_rl.core.settings import within
from residual_rl.sim.batch_env import BatchEnv

_HOST = "127.0.0.1"
_TICK_S = 0.02
_SPEEDS = {"real time": 1.0, "half": 0.5, "a quarter": 0.25, "a tenth": 0.1}
_GOAL_RGB = (230, 38, 38)
_APART = 1.15  # two clips, in widths of one


@dataclass(frozen=True, kw_only=True)
class ViewerSettings:
    """The settings under `viewer`. conf/replay.yaml has the meanings."""

    port: int = within(1024, 65000)
    seconds: float | None = within(0.0, 1e9)


@dataclass(frozen=True)
class Show:
    """What a viewer shows.

    Attributes:
        env: the batch in which the clips are made.
        clips_of: makes the clips of an episode, given its number.
        first, episodes: the number to begin with, and how many there are.
        goals: (count, 3) points to mark in every episode.
    """

    env: BatchEnv
    clips_of: Callable[[int], Sequence[Clip]]
    first: int = 1
    episodes: int = 1
    goals: Array | None = None


def require_viewer(experiment: Experiment) -> Any:
    """Return the viewer's library. Raise `UserError` if this task cannot be shown."""
    if experiment.spec.codec is not None:
        raise UserError(
            "view=true needs a task on a MuJoCo model, which a Gymnasium environment does not "
            "share; leave it out"
        )
    return needed("viser", "view=true", "Run: pip install 'residual-rl[viewer]'")


def view(viser: Any, show: Show, settings: ViewerSettings) -> None:
    """Serve the show until Ctrl-C, or for `settings.seconds`."""

    class LocalServer(viser.ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            """A page may ask for a tunnel to the internet, and gets none."""

    with contextlib.redirect_stdout(io.StringIO()):  # its banner
        server = LocalServer(_HOST, settings.port, "residual-rl", verbose=False)
    try:
        viewer = _Viewer(server, show)
        address = f"http://{_HOST}:{server.get_port()}"
        say(f"The viewer is at {address}. Ctrl-C ends it.")
        # With no display, the default browser would be one that takes over the terminal.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
            webbrowser.open(address)
        with contextlib.suppress(KeyboardInterrupt):
            viewer.run(math.inf if settings.seconds is None else settings.seconds)
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


class _Viewer:
    """The server's threads only queue the clicks, so that one thread simulates and draws."""

    def __init__(self, server: Any, show: Show) -> None:
        self._server = server
        self._show = show
        self._clicks: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._is_playing = False
        self._number = show.first
        self._clips = show.clips_of(show.first)
        self._roots: list[Any] = []
        server.scene.configure_default_lights(cast_shadow=False)  # slow without a GPU
        self._add_controls()
        self._aim()
        self._build()

    def run(self, seconds: float) -> None:
        period_s = self._show.env.spec.control_period_s
        began = last = time.monotonic()
        due = 0.0  # steps that the clock has passed and the picture has not
        while last - began < seconds:
            time.sleep(_TICK_S)
            elapsed = time.monotonic() - last
            last += elapsed
            self._follow_controls()
            if self._is_playing:
                steps, due = divmod(due + elapsed * _SPEEDS[self._speed.value] / period_s, 1.0)
                self._step.value = int(self._step.value + steps) % (self._last + 1)
            if self._step.value != self._drawn:
                self._draw(int(self._step.value))

    def _add_controls(self) -> None:
        gui = self._server.gui
        show = self._show
        gui.configure_theme(show_share_button=False, show_logo=False)
        gui.main_panel.dock_right()
        self._episode = gui.add_number(
            "Episode", show.first, min=1, max=show.episodes, step=1, visible=show.episodes > 1
        )
        self._play = gui.add_button("Play")
        self._play.on_click(lambda _: self._clicks.put(0))
        gui.add_button("Step forward").on_click(lambda _: self._clicks.put(1))
        gui.add_button("Step back").on_click(lambda _: self._clicks.put(-1))
        self._step = gui.add_slider("Step", 0, 1, 1, 0)
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS))
        self._time = gui.add_text("Time", "", disabled=True)
        self._captions = [gui.add_text(clip.label, "", disabled=True) for clip in self._clips]

    def _follow_controls(self) -> None:
        while not self._clicks.empty():
            move = self._clicks.get()
            self._is_playing = not (move or self._is_playing)
            self._play.label = "Pause" if self._is_playing else "Play"
            self._step.value = min(max(self._step.value + move, 0), self._last)
        wanted = int(self._episode.value)
        if wanted != self._number and 1 <= wanted <= self._show.episodes:
            self._number = wanted
            self._clips = self._show.clips_of(wanted)
            self._build()

    def _aim(self) -> None:
        """Begin from the video's view, with the clips in a row across it."""
        look_at, eye = self._clips[0].view
        forward = look_at - eye
        across = np.cross(forward, [0.0, 0.0, 1.0])
        across /= max(float(np.linalg.norm(across)), 1e-9)
        count = len(self._clips)
        spacing = _APART * self._clips[0].width_along(across)
        self._places = [(number - (count - 1) / 2) * spacing * across for number in range(count)]
        zoom_out = 1.3 + 1.3 * (count - 1) * spacing / np.linalg.norm(forward)
        camera = self._server.initial_camera
        camera.position = look_at - zoom_out * forward
        camera.look_at = look_at
        camera.fov = math.radians(45.0)

    def _build(self) -> None:
        for root in self._roots:
            root.remove()
        self._roots = []
        self._bodies: list[dict[int, Any]] = []
        self._goals: list[Any] = []
        for number, clip in enumerate(self._clips):
            self._add_clip(f"/clip{number}", clip, self._places[number])
        self._last = max(len(clip.poses) for clip in self._clips) - 1
        self._step.value = 0
        self._step.max = max(self._last, 1)
        self._draw(0)

    def _add_clip(self, root: str, clip: Clip, place: Array) -> None:
        scene = self._server.scene
        radius = self._show.env.engine.scene.goal_radius
        self._roots.append(scene.add_frame(root, show_axes=False, position=place))
        bodies = {
            body: scene.add_frame(f"{root}/body{body}", show_axes=False)
            for body in sorted({shape.body for shape in clip.shapes})
        }
        for number, shape in enumerate(clip.shapes):
            scene.add_mesh_simple(
                f"{root}/body{shape.body}/shape{number}",
                shape.vertices,
                shape.faces,
                color=tuple(round(255 * share) for share in shape.rgba[:3].clip(0, 1).tolist()),
                opacity=float(shape.rgba[3]) if shape.rgba[3] < 1 else None,
                flat_shading=True,
            )
        look_at, eye = clip.view
        distance = float(np.linalg.norm(look_at - eye))
        above = look_at + np.array([0.0, 0.0, 0.45 * distance])
        scene.add_label(f"{root}/label", clip.label, position=above, anchor="bottom-center")
        if self._show.goals is not None:
            scene.add_point_cloud(
                f"{root}/goals",
                self._show.goals,
                _GOAL_RGB,
                point_size=0.008 * distance,
                point_shape="circle",
                precision="float32",
            )
        self._bodies.append(bodies)
        goal = scene.add_icosphere(f"{root}/goal", radius, _GOAL_RGB, opacity=0.45)
        goal.visible = bool(clip.goals)
        self._goals.append(goal)

    def _draw(self, step: int) -> None:
        self._drawn = step
        with self._server.atomic():
            self._time.value = f"{step * self._show.env.spec.control_period_s:.2f} s"
            for number, clip in enumerate(self._clips):
                own = min(step, len(clip.poses) - 1)  # one that has ended stays as it was
                for body, frame in self._bodies[number].items():
                    frame.position = clip.poses[own][body, :3]
                    frame.wxyz = clip.poses[own][body, 3:]
                if clip.goals:
                    self._goals[number].position = clip.goals[own]
                self._captions[number].value = clip.captions[own] if clip.captions else ""
