"""Films the scored episodes of a comparison side by side, within a time limit."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from residual_rl.analysis import video
from residual_rl.analysis.judging import VideoSettings
from residual_rl.analysis.scoring import Contender, Scores, once_each
from residual_rl.core.arrays import Array
from residual_rl.core.progress import progress_bar, warn
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.canvas import NoRenderer
from residual_rl.sim.rendering import open_renderer
from residual_rl.storage.files import replacing

VIDEO_FILE = "comparison.mp4"


@dataclass(frozen=True)
class ComparisonVideo:
    """All that decides the video, but for the simulations and the contenders. It can be pickled.

    Attributes:
        scores: of each contender that is shown, on the episodes of `seeds`.
        out: the folder to write into.
        deadline: by `time.monotonic`.
    """

    settings: VideoSettings
    camera: str | None
    seeds: Array
    scores: Mapping[str, Scores]
    out: Path
    deadline: float

    def write(self, env: BatchEnv, contenders: Mapping[str, Contender]) -> str:
        """Return why there is no video, or nothing if there is one. `env` scored the episodes."""
        settings = self.settings
        if not settings.episodes:
            return "No video was asked for."
        if time.monotonic() >= self.deadline:
            reason = "No time was left for a video; give more minutes=."
            warn(reason)
            return reason
        try:
            renderer = open_renderer(env, settings.width, settings.height, self.camera)
        except NoRenderer as error:
            warn(f"No video: {error}")
            return f"No video: {error}"
        with contextlib.closing(renderer), replacing(self.out / VIDEO_FILE) as partial:
            frames = self._frames(env, contenders, renderer.frame)
            video.write_mp4(partial, frames, video.frame_period_s(env.spec))
        if settings.gif:
            with replacing(self.out / "comparison.gif") as partial:
                video.write_gif(partial, self.out / VIDEO_FILE)
        return ""

    def _frames(
        self, env: BatchEnv, contenders: Mapping[str, Contender], draw: Callable[[int], Array]
    ) -> Iterator[Image.Image]:
        settings = self.settings
        scores = self.scores
        episodes = video.choose_episodes(
            scores, settings.episodes, settings.lost, env.spec.objective
        )
        drawn = scores["base"].parameters
        captions = [
            f"{title} (number {index + 1}): {video.describe(env.parameter_layout, drawn[index])}"
            for index, title in episodes
        ]
        with progress_bar("filming", len(episodes), "episode") as bar:
            began = time.monotonic()
            for filmed, ((index, _), caption) in enumerate(zip(episodes, captions, strict=True)):
                now = time.monotonic()
                if filmed and now + (now - began) / filmed > self.deadline:
                    warn(f"No time was left after filming episode {filmed}; give more minutes=.")
                    return
                takes = self._takes(env, contenders, index, draw)
                endings = [video.ending(one, index, env.spec) for one in scores.values()]
                yield from video.side_by_side(takes, endings, caption, captions, env.spec)
                bar.update()

    def _takes(
        self,
        env: BatchEnv,
        contenders: Mapping[str, Contender],
        index: int,
        draw: Callable[[int], Array],
    ) -> list[video.Take]:
        seconds = self.settings.seconds
        takes = once_each(
            contenders, lambda one: video.film(env, one, self.seeds, index, draw, seconds)
        )
        return [dataclasses.replace(takes[key], label=one.label) for key, one in contenders.items()]
