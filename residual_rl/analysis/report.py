"""Self-contained HTML pages of the figures in verdict.json. Every name in them is escaped."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from residual_rl.analysis import plots, verdict
from residual_rl.analysis.tuning.changes import earning
from residual_rl.core.spec import TaskSpec

# What a comparison in simulation and a test on a robot do not both have.
_ABSENT: dict[str, Any] = {
    **dict.fromkeys(
        ("robot", "engine", "run", "note", "training_engine", "learning", "tuned_params", "shipped")
    ),
    **dict.fromkeys(("unfinished", "edited", "success_rule", "changes", "diff")),
    "failure_conditions": None,
    "diagnosis": None,
    "ceilings": [],
    "margins": [],
    "sweeps": {},
    "gait": {},
}


def comparison_page(
    figures: Mapping[str, Any],
    spec: TaskSpec,
    labels: Mapping[str, str],
    video: Path | None,
    no_video: str,
    replays: Sequence[int] = (),
) -> str:
    """`no_video` says why there is none. `replays` numbers the episodes of failures.html."""
    figures = {**_ABSENT, **figures}
    learning = figures["learning"]
    striding = {key: one for key, one in figures["gait"].items() if one}
    quantities = spec.gait.curves if spec.gait and striding else {}
    return render(
        "comparison.html",
        **figures,
        judged=[one for one in (figures, figures["training_engine"]) if one],
        spec=spec,
        judged_by_return=spec.objective.name == "mean_return",
        labels=labels,
        causes=spec.all_causes,
        curve=learning and plots.learning_curve(learning, spec.objective, labels["residual"]),
        margins_plot=figures["margins"]
        and plots.margins(figures["margins"], spec.objective, labels),
        sweep_plots={
            name: plots.sweep(name, one, spec.objective, labels)
            for name, one in figures["sweeps"].items()
        },
        gait_plots={quantity: plots.gait(quantity, striding, labels) for quantity in quantities},
        video_data=video and base64.b64encode(video.read_bytes()).decode(),
        no_video=no_video,
        replays=replays,
    )


def study_page(figures: Mapping[str, Any], specs: Sequence[TaskSpec]) -> str:
    """`specs` has one entry for each of the tasks."""
    pairs = zip(figures["tasks"], specs, strict=True)
    sections = [(task, spec, plots.study(task, spec.objective)) for task, spec in pairs]
    return render("study.html", **figures, sections=sections)


def identification_page(figures: Mapping[str, Any], traces: Mapping[str, Any]) -> str:
    """Return the report of a fit as HTML, from fit.json and the traces to plot."""
    return render("identification.html", **figures, traces=plots.traces(traces))


def render(template: str, **values: Any) -> str:
    """Return one of the templates, filled in."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("residual_rl.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["percent"] = lambda share: f"{share:.1%}"
    pages.filters["earning"] = earning
    return pages.get_template(template).render(rivals=verdict.RIVALS, **values)
