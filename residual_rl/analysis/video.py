"""The side-by-side video: which episodes it shows, how a frame is laid out, and its encoding."""

import functools
import itertools
import subprocess
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from residual_rl.analysis.playing import play
from residual_rl.analysis.scoring import Contender, Scores
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.measures import SUCCESS, Measure
from residual_rl.core.spec import TaskSpec

_HEADER = 28
_FOOTER = 26
_LINE = 18
_GAP = 4
_PAPER, _INK, _FAINT, _BAR = "#ffffff", "#1c2430", "#d5dae1", "#0072b2"
OUTCOMES = {True: ("success", "#1a7f37"), False: ("failure", "#c62828"), None: ("end", _INK)}
_HOLD_S = 0.8
_SHORTEST_FRAME_S = 0.04
_MOST_LINES = 12


@dataclass(frozen=True)
class Take:
    """One controller's episode: an image, the time and the correction's size for each frame."""

    label: str
    images: list[Array]
    seconds: list[float]
    sizes: list[float] | None


def frame_period_s(spec: TaskSpec) -> float:
    """A fast controller gets a frame for every few steps."""
    return spec.control_period_s * max(1, round(_SHORTEST_FRAME_S / spec.control_period_s))


def choose_episodes(
    scores: Mapping[str, Scores], typical: int, lost: int, objective: Measure = SUCCESS
) -> list[tuple[int, str]]:
    """Return (index, title) pairs: typical episodes, then some in which the policy did badly."""
    outcomes = np.column_stack([one.success for one in scores.values()])
    is_idle = np.all([one.settle_steps == 0 for one in scores.values()], axis=0)
    shown = _typical(outcomes, is_idle, typical)
    chosen = [(index, "Typical episode") for index in shown]
    if "residual" not in scores:
        return chosen
    merits = {key: objective.sign * one.of(objective) for key, one in scores.items()}
    behind = np.max(list(merits.values()), axis=0) - merits["residual"]
    hopeless = ~scores["residual"].success & (behind == 0) & (objective == SUCCESS)
    worst = [
        *((int(i), "The policy lost") for i in np.argsort(-behind, kind="stable") if behind[i]),
        *((int(i), "Every policy failed") for i in np.flatnonzero(hopeless)),
    ]
    return chosen + [pair for pair in worst if pair[0] not in shown][:lost]


def ending(scores: Scores, index: int, spec: TaskSpec) -> tuple[str, str]:
    """Return the words and the colour for how a whole episode went, filmed to its end or not."""
    word, colour = OUTCOMES[bool(scores.success[index])]
    cause = scores.causes[scores.cause[index]]
    if cause in spec.causes and not scores.success[index]:
        word = cause.replace("_", " ")
    objective = spec.objective
    if objective != SUCCESS:
        word = f"{objective.label} {objective.show(scores.of(objective)[index])}"
    return word, colour


def _typical(outcomes: Array, is_idle: Array, count: int) -> list[int]:
    """Return the first episodes of each pattern of outcomes, in proportion to how common it is.

    Places are shared out as seats are under Sainte-Lague's rule. An episode that begins at its goal
    shows nothing, and comes last in its pattern.
    """
    _, pattern = np.unique(outcomes, axis=0, return_inverse=True)
    claim = np.zeros(len(outcomes))
    for kind in np.unique(pattern):
        (members,) = np.nonzero(pattern.ravel() == kind)
        members = members[np.argsort(is_idle[members], kind="stable")]
        claim[members] = len(members) / (2 * np.arange(len(members)) + 1)
    return np.argsort(-claim, kind="stable")[:count].tolist()


def film(
    env: Environment,
    contender: Contender,
    seeds: Array,
    index: int,
    draw: Callable[[int], Array],
    longest_s: float,
) -> Take:
    """Replay a scored episode in the batch row that scored it, so that it goes the same way."""
    row = index % env.count
    period_s = env.spec.control_period_s
    controller = Controller(contender.controller_spec, env.count, contender.actor)
    every = round(frame_period_s(env.spec) / period_s)
    last = max(1, round(longest_s / period_s))
    steps = itertools.islice(play(env, controller, seeds[index : index + 1], row), last)
    images = []
    seconds = []
    sizes = []
    for step, (_, decision, outcome) in enumerate(steps, start=1):
        if step % every == 0 or step == last or outcome.ended[row]:
            images.append(draw(row))
            seconds.append(step * period_s)
            sizes.append(float(np.abs(decision.correction[row]).max(initial=0.0)))
    shown = sizes if contender.actor else None
    return Take(contender.label, images, seconds, shown)


def describe(layout: Layout, values: Array) -> str:
    """Return an episode's drawn parameters as one line."""
    parts = [
        " ".join(
            [
                field.name,
                *(f"{float(f'{v:.2g}'):g}" for v in values[layout[field.name]]),
                field.unit,
            ]
        ).strip()
        for field in layout.fields
    ]
    return ", ".join(parts) or "nominal model"


def side_by_side(
    takes: Sequence[Take],
    endings: Sequence[tuple[str, str]],
    caption: str,
    all_captions: Sequence[str],
    spec: TaskSpec,
    hold_s: float = _HOLD_S,
) -> Iterator[Image.Image]:
    """Yield frames in step. A take that ends early stays on its last image.

    A video's frames have one size, so each leaves room for the longest of `all_captions`.
    """
    height, width, _ = takes[0].images[0].shape
    total = len(takes) * (width + _GAP) - _GAP
    wrap = textwrap.TextWrapper(total // 7, max_lines=_MOST_LINES, placeholder=" ...").wrap
    room = _LINE * max(len(wrap(text)) for text in all_captions)
    size = total + total % 2, (_HEADER + height + _FOOTER + room + 5) // 2 * 2  # even, for H.264
    backdrop = Image.new("RGB", size, _PAPER)
    for number, line in enumerate(wrap(caption)):
        place = 6, _HEADER + height + _FOOTER + number * _LINE
        ImageDraw.Draw(backdrop).text(place, line, _INK, _font(13))
    held = round(hold_s / frame_period_s(spec))
    for step in range(max(len(take.images) for take in takes) + held):
        frame = backdrop.copy()
        for column, (take, end) in enumerate(zip(takes, endings, strict=True)):
            _draw_panel(frame, column * (width + _GAP), take, min(step, len(take.images) - 1), end)
        yield frame


def _draw_panel(frame: Image.Image, left: int, take: Take, step: int, end: tuple[str, str]) -> None:
    height, width, _ = take.images[step].shape
    frame.paste(Image.fromarray(take.images[step]), (left, _HEADER))
    pen = ImageDraw.Draw(frame)
    middle = _HEADER + height + _FOOTER // 2
    pen.text((left + 6, _HEADER // 2), take.label, _INK, _font(17), "lm")
    status = f"{take.seconds[step]:.1f} s"
    colour = _INK
    if step == len(take.images) - 1:
        status, colour = end
        pen.rectangle((left, _HEADER, left + width - 1, _HEADER + height - 1), None, colour, 4)
    pen.text((left + width - 6, _HEADER // 2), status, colour, _font(15), "rm")
    if take.sizes is not None:
        start = left + 64
        stop = left + width - 50
        pen.text((left + 6, middle), "learned", _INK, _font(13), "lm")
        pen.text((left + width - 6, middle), "bound", _INK, _font(13), "rm")
        pen.rectangle((start, middle - 5, stop, middle + 5), _FAINT)
        pen.rectangle(
            (start, middle - 5, start + (stop - start) * take.sizes[step], middle + 5), _BAR
        )


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def write_mp4(path: Path, frames: Iterable[Image.Image], period_s: float) -> None:
    """Write H.264 in the form that every browser plays."""
    frames = iter(frames)
    first = next(frames)
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{first.width}x{first.height}"]
    source += ["-r", f"{1 / period_s:.6f}", "-i", "-"]
    coding = ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    coding += ["-movflags", "+faststart"]
    command = _ffmpeg(*source, *coding, f"file:{path}")
    # An encoder that fails closes its pipe; its exit status reports that.
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as encoder:
        assert encoder.stdin is not None
        encoder.stdin.write(first.tobytes())
        for frame in frames:
            encoder.stdin.write(frame.tobytes())
    _check(encoder.returncode, path)


def write_gif(path: Path, mp4: Path) -> None:
    """Write a video file again as a GIF, at 12.5 frames a second and in 64 colours."""
    palette = "split[a][b];[a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none"
    filters = f"fps=12.5,hqdn3d=0:0:12:12,{palette}"
    _check(
        subprocess.run(_ffmpeg("-i", f"file:{mp4}", "-vf", filters, f"file:{path}")).returncode,
        path,
    )


def _ffmpeg(*arguments: str) -> list[str]:
    return [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-nostdin", "-loglevel", "error", *arguments]


def _check(status: int, path: Path) -> None:
    if status:
        raise UserError(f"the video encoder could not write in {path.parent}; check the free space")
