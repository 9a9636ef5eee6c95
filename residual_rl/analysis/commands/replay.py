"""The work of `residual_rl.replay` and `api.replay`."""

from pathlib import Path

from residual_rl.analysis.playback.subjects import ReplaySettings, chosen_subject
from residual_rl.analysis.playback.viewer import require_viewer, view
from residual_rl.config.request import Outcome, Request
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say
from residual_rl.core.settings import parse
from residual_rl.storage.files import write_text
from residual_rl.storage.outputs import dated, holding, is_used, replacing_together

_PAGE = "replay.html"


def replay(request: Request) -> Outcome:
    """Do what the settings of conf/replay.yaml ask for, and return what was done."""
    settings = parse(ReplaySettings, request.own_settings())
    if settings.episode is not None and settings.log is not None:
        raise UserError(
            "give episode=N for a simulated episode or log=FILE for a robot's, not both"
        )
    if settings.episode is None and settings.log is None:
        raise UserError("give episode=N, as compare numbers them from 1, or a robot's log=FILE")
    out = None if settings.out is None else Path(settings.out).expanduser()
    if out is not None:
        _refuse_if_used(out, settings.overwrite)
    subject = chosen_subject(request, settings)
    viser = require_viewer(subject.simulated()) if settings.view else None

    out = out or dated("replays", subject.name)
    with holding(out):
        _refuse_if_used(out, settings.overwrite)
        with replacing_together(out, [_PAGE]) as staged:
            page = subject.page(staged / "video.mp4")
            write_text(staged / _PAGE, page.html())
    (episode,) = page.episodes
    figures = {
        "episode": episode.number,
        "tracks": [
            {"label": one.label, "success": one.success, "ending": one.ending}
            | {"steps": len(one.phases), "last_phase": one.phases[-1]}
            for one in episode.tracks
        ],
        "drawn": {row["name"]: row["value"] for row in episode.drawn},
        "gaps": list(page.gaps),
    }
    lines = [f"{one.label}: {one.ending}" for one in episode.tracks]
    summary = "\n".join([*lines, f"Wrote {out / _PAGE}"])
    if viser is None:
        return Outcome(out, figures, summary)
    say(summary)
    view(viser, subject.show(), settings.viewer)
    return Outcome(out, figures, summary, told=summary)


def _refuse_if_used(out: Path, overwrite: bool) -> None:
    if is_used(out) and not overwrite and (out / _PAGE).exists():
        raise UserError(f"{out} holds a replay; choose another out=, or add overwrite=true")
