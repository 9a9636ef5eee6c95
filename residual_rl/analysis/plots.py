"""The reports' plots, as SVG images that a page can embed."""

import base64
import functools
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, PercentFormatter

from residual_rl.analysis.verdict import RIVALS
from residual_rl.core.measures import SUCCESS, Measure

P = ParamSpec("P")

# Colours of Okabe and Ito, and a line style each, so that no reader depends on colour.
_STYLES: dict[str, dict[str, Any]] = {
    "base": {"color": "#666666", "linestyle": ":", "marker": "s"},
    "tuned_base": {"color": "#e69f00", "linestyle": "--", "marker": "^"},
    "residual": {"color": "#0072b2", "linestyle": "-", "marker": "o"},
}
_LOOK: Any = {
    "text.parse_math": False,  # a user's "$" stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    "legend.frameon": False,
    "svg.hashsalt": "residual-rl",
}


def _as_image(draw: Callable[P, Figure]) -> Callable[P, str]:
    @functools.wraps(draw)
    def image(*args: P.args, **kwargs: P.kwargs) -> str:
        svg = io.BytesIO()
        with matplotlib.rc_context(_LOOK), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(*args, **kwargs).savefig(
                svg, format="svg", metadata={"Date": None}, bbox_inches="tight"
            )
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return image


def _scale(axis: Axis, objective: Measure) -> None:
    """Call it after plotting. Every scale starts at zero, and that of success ends at 100%."""
    axis.set_label_text(objective.label)
    low, high = (0.0, 1.0) if objective == SUCCESS else axis.get_data_interval()
    low = min(low, 0.0)
    high = max(high, 1e-9)
    axis.set_view_interval(low - 0.03 * (high - low), high + 0.03 * (high - low), ignore=True)
    axis.axes.autoscale(False, "x" if axis is axis.axes.xaxis else "y")
    if objective == SUCCESS:
        axis.set_major_formatter(PercentFormatter(1.0))


def _new_axes(width: float, height: float, across: str) -> tuple[Figure, Axes]:
    figure = Figure((width, height))
    axes = figure.add_subplot(xlabel=across)
    axes.grid(axis="y", color="#e8e8e8")
    return figure, axes


@_as_image
def learning_curve(learning: Mapping[str, Any], objective: Measure, label: str) -> Figure:
    """Plot the objective over training against the base's, from `verdict.learning_figures`."""
    figure, axes = _new_axes(8, 3, "training steps")
    base = learning[f"base_{objective.name}"]
    axes.plot(learning["steps"], learning[objective.name], label=label, **_STYLES["residual"])
    axes.axhline(base, label="base", **{**_STYLES["base"], "marker": ""})
    if learning["worst_dip"]:
        worst = base - objective.sign * learning["worst_dip"]
        axes.vlines(learning["worst_dip_steps"], worst, base, "#c62828", lw=3, label="worst dip")
    _scale(axes.yaxis, objective)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.legend(loc="lower right")
    return figure


@_as_image
def sweep(
    name: str, figures: Mapping[str, Any], objective: Measure, labels: Mapping[str, str]
) -> Figure:
    """Plot each policy's objective against the parameter `name`, with the trained range shaded."""
    unit = {"x": "times nominal"}.get(figures["unit"], figures["unit"])
    figure, axes = _new_axes(4.2, 2.6, textwrap.fill(f"{name} ({unit})" if unit else name, 48))
    if figures["trained_range"] is not None:
        axes.axvspan(*figures["trained_range"], color="#dcebf7", lw=5)
    for key, rates in figures[objective.name].items():
        axes.plot(figures["values"], rates, label=labels[key], **_STYLES[key])
    _scale(axes.yaxis, objective)
    values = figures["values"]
    # Few ticks, each with every digit, so that they neither overprint nor hide behind an offset.
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter("{x:.6g}")
    if figures["logarithmic"]:
        ticks = np.geomspace(values[0], values[-1], 4)
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=3, fontsize=8)
    return figure


@_as_image
def margins(
    entries: Sequence[Mapping[str, Any]], objective: Measure, labels: Mapping[str, str]
) -> Figure:
    """A row for each kind of error, with its moderate size on the left and its large one beside."""
    figure = Figure((9.5, 1.0 + 0.14 * len(entries)), layout="constrained")
    keys = [key for key in ("base", "residual") if entries[0][key]]
    panels = figure.subplots(1, 2)
    for axes, large in zip(panels, (False, True), strict=True):
        own = [entry for entry in entries if entry["large"] == large]
        rows = range(len(own))
        values = {key: [entry[key][objective.name] for entry in own] for key in keys}
        colours = ["#c62828" if entry["falls_below"] else "#c8c8c8" for entry in own]
        axes.hlines(rows, values[keys[0]], values[keys[-1]], colours, lw=3)
        for key in keys:
            look = {**_STYLES[key], "linestyle": "", "markersize": 6}
            axes.plot(values[key], rows, label=labels[key], **look)
        kinds = ["" if large else f"{e['kind']}{'*' * e['held_out']}: " for e in own]
        axes.set_yticks(rows, [kind + e["size"] for kind, e in zip(kinds, own, strict=True)])
        axes.set(title="large error" if large else "moderate error", ylim=(len(own) - 0.5, -0.5))
        axes.grid(color="#f0f0f0")
        _scale(axes.xaxis, objective)
    if any(entry["falls_below"] for entry in entries):
        panels[0].plot([], [], color="#c62828", lw=3, label="clearly below the base")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


@_as_image
def study(task: Mapping[str, Any], objective: Measure) -> Figure:
    """The result with its interval and each seed on the left, learning curves on the right."""
    variants: Sequence[Mapping[str, Any]] = task["variants"]
    figure = Figure((10, max(3.0, 1.2 + 0.45 * len(variants))))
    final, curves = figure.subplots(1, 2)
    for row, variant in enumerate(variants):
        colour = f"C{row % 10}"
        rates = [run["residual"][objective.name] for run in variant["runs"]]
        final.plot(
            variant["interval"] or [],
            [row] * len(variant["interval"] or []),
            colour,
            lw=7,
            solid_capstyle="butt",  # or the bar would reach past the interval
            alpha=0.4,
        )
        final.plot(rates, np.full(len(rates), row + 0.2), ".", color=colour)
        final.plot(variant[objective.name], row, "|", color=colour, markersize=14, mew=2)
        for run in filter(lambda run: run["learning"], variant["runs"]):
            curves.plot(
                run["learning"]["steps"], run["learning"][objective.name], colour, lw=1, alpha=0.7
            )
    for key in task["rivals"]:
        final.axvline(
            task[key][objective.name], label=RIVALS[key], **{**_STYLES[key], "marker": ""}
        )
    final.set_yticks(range(len(variants)), [textwrap.fill(v["label"], 34) for v in variants])
    _scale(final.xaxis, objective)
    final.set(xlabel=f"held-out {objective.label}", ylim=(len(variants) - 0.4, -0.6))
    final.legend(loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=2)
    _scale(curves.yaxis, objective)
    curves.set(xlabel="training steps")
    curves.set_title("in training's own evaluations", fontsize=10)
    curves.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


@_as_image
def gait(quantity: str, gaits: Mapping[str, Any], labels: Mapping[str, str]) -> Figure:
    """One panel for each entry. A band fills the gap between the left and the right leg."""
    names = list(next(iter(gaits.values()))["curves"][quantity])
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    figure = Figure((max(3.2 * columns, 4.8), 2.1 * rows + 0.7), layout="constrained")
    for number, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, number + 1, title=name, xlim=(0, 100))
        axes.axhline(0.0, color="#e8e8e8", zorder=0)
        for key, one in gaits.items():
            left, right = np.array(list(one["curves"][quantity][name].values()))
            cycle = np.linspace(0, 100, len(left))
            style = {**_STYLES[key], "marker": ""}
            axes.plot(cycle, (left + right) / 2, label=labels[key], **style)
            axes.fill_between(cycle, left, right, color=style["color"], alpha=0.25, lw=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("gait cycle, from foot strike (%)", fontsize=10)
    figure.supylabel(quantity, fontsize=10)
    return figure


@_as_image
def traces(figures: Mapping[str, Any]) -> Figure:
    """A row for each entry, and a column for each recording."""
    names = figures["recordings"]
    entries = figures["entries"]
    figure = Figure((max(3.3 * len(names), 6.5), 1.8 * len(entries) + 0.9), layout="constrained")
    grid = figure.subplots(len(entries), len(names), sharex=True, squeeze=False)
    looks = {
        "measured": ("measured", {"color": "black", "linestyle": "", "marker": "."}),
        "before": ("simulated, before the fit", {**_STYLES["tuned_base"], "marker": ""}),
        "fitted": ("simulated, fitted", {**_STYLES["residual"], "marker": ""}),
    }
    for row, ((entry, unit), series) in zip(grid, entries.items(), strict=True):
        row[0].set_ylabel(textwrap.fill(f"{entry.replace('.', ' ', 1)} ({unit})", 22), fontsize=9)
        for key, (label, look) in looks.items():
            for axes, values in zip(row, series[key], strict=True):
                seconds = figures["period_s"] * np.arange(1, len(values) + 1)
                axes.plot(seconds, values, label=label, **look)
    for top, bottom, name in zip(grid[0], grid[-1], names, strict=True):
        top.set_title(textwrap.fill(name, 36), fontsize=9)
        bottom.set_xlabel("seconds")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
