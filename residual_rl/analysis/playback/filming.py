"""The video of a replay, whose frames are in step with the plots under it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from residual_rl.analysis import video
from residual_rl.analysis.judging import FrameSettings
from residual_rl.analysis.playback.track import Track
from residual_rl.core.arrays import Array
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.rendering import open_renderer


class Film:
    """Takes of one row of a batch. Close it after use. Raises `NoRenderer` without OpenGL."""

    def __init__(self, env: BatchEnv, row: int, settings: FrameSettings, camera: str | None):
        self.frame_s = video.frame_period_s(env.spec)
        self._spec = env.spec
        self._row = row
        self._most_frames = 1 + round(settings.seconds / self.frame_s)
        self._renderer = open_renderer(env, settings.width, settings.height, camera)
        self._takes: list[video.Take] = []

    def take(self, label: str) -> Callable[[], None]:
        """Begin a take. Return what to call at the episode's start and after each step."""
        images: list[Array] = []
        seconds: list[float] = []
        self._takes.append(video.Take(label, images, seconds, None))
        every = round(self.frame_s / self._spec.control_period_s)
        step = 0

        def on_state() -> None:
            nonlocal step
            if step % every == 0 and len(images) < self._most_frames:
                images.append(self._renderer.frame(self._row))
                seconds.append(step * self._spec.control_period_s)
            step += 1

        return on_state

    def write(self, path: Path, tracks: Sequence[Track | None]) -> None:
        """Write the takes side by side. Each ends with the outcome of its track, if it has one."""
        endings = [video.OUTCOMES[None if one is None else one.success] for one in tracks]
        frames = video.side_by_side(self._takes, endings, "", [""], self._spec, hold_s=0.0)
        video.write_mp4(path, frames, self.frame_s)

    def close(self) -> None:
        """Free the OpenGL context."""
        self._renderer.close()
