"""Self-contained HTML pages of the figures in verdict.json. Every name in them is escaped."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from residual_rl.analysis import plots, verdict


def comparison_page(
    figures: Mapping[str, Any], labels: Mapping[str, str], video: Path | None, no_video: str
) -> str:
    """`no_video` says why there is none, if there is none."""
    learning = figures["learning"]
    return _render(
        "comparison.html",
        **figures,
        scores={key: figures[key] for key in labels},
        labels=labels,
        curve=learning and plots.learning_curve(learning, labels["residual"]),
        sweep_plots={
            name: plots.sweep(name, one, labels) for name, one in figures["sweeps"].items()
        },
        video_data=video and base64.b64encode(video.read_bytes()).decode(),
        no_video=no_video,
    )


def study_page(figures: Mapping[str, Any]) -> str:
    return _render("study.html", **figures, plots=[plots.study(task) for task in figures["tasks"]])


def _render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("residual_rl.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["percent"] = lambda share: f"{share:.1%}"
    pages.filters["points"] = verdict.points
    return pages.get_template(template).render(rivals=verdict.RIVALS, **values)
