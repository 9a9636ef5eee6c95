"""The parameters of fit.json, and its figures in words."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from residual_rl.analysis.identification.estimates import Estimate
from residual_rl.task.randomization import SERVO_PARAMETERS, Randomization

_TRIED = {"servos": "A servo for each joint", "correction": "A learned correction of the servos"}


def described(
    estimates: Mapping[str, Estimate],
    declared: Randomization,
    written: Randomization,
    units: Mapping[str, str],
) -> dict[str, Any]:
    """Return fit.json's `parameters`, by term, and its `servos`, by joint and parameter."""
    parameters: dict[str, Any] = {}
    servos: dict[str, Any] = {}
    for name, one in estimates.items():
        term = written.get(name) or declared[name]
        figures = {
            **dataclasses.asdict(one),
            "determined": one.interval is not None,
            "unit": units[name],
            "declared": declared.get(name, term.fixed_at(0.0)).support,
            "range": term.support,
        }
        if term.parameter in SERVO_PARAMETERS:
            del figures["declared"]
            servos.setdefault(term.target[0], {})[term.parameter] = {"term": name, **figures}
        else:
            parameters[name] = figures
    return {"parameters": parameters, "servos": servos}


def beats_start(figures: Mapping[str, Any]) -> bool:
    """Return whether the fit is nearer to the held-out recordings than the declared terms are."""
    whole = figures["open_loop_errors"]
    fields = figures["held_out_errors"].values()
    if whole is not None:
        return whole["fitted"] < whole["before"]
    return sum(math.log((one["before"] + 1e-12) / (one["fitted"] + 1e-12)) for one in fields) > 0


def warning(figures: Mapping[str, Any]) -> str | None:
    """Return why the fit should not be trusted, if the held-out recordings give a reason."""
    whole = figures["open_loop_errors"]
    if whole is None:
        no_better = "The fit is no better than the start on held-out recordings."
        return None if beats_start(figures) else no_better
    rivals = {"before": "the start", "fixed_lag": "each joint following its command after a lag"}
    beaten_by = [
        f"{words} ({_size(whole[key], whole['unit'])})"
        for key, words in rivals.items()
        if whole["fitted"] >= whole[key]
    ]
    if not beaten_by:
        return None
    error = _size(whole["fitted"], whole["unit"])
    return f"The fit's held-out error, {error}, is no better than {' or '.join(beaten_by)}."


def describe(fitted: Mapping[str, Any], is_measured: bool = False) -> str:
    """Return one of fit.json's `parameters` as words."""
    unit = f" {fitted['unit']}".replace(" x", " times nominal").rstrip()
    low, high = fitted["range"]
    least, most = fitted["declared"]
    if is_measured:
        shown = " to ".join(dict.fromkeys(f"{end:.3g}" for end in fitted["interval"]))
        return f"measured as {shown}{unit}; randomized from {low:.3g} to {high:.3g}"
    if not fitted["determined"] and low <= least <= most <= high and (least, most) != (0, 0):
        verb = "stays" if tuple(fitted["range"]) == tuple(fitted["declared"]) else "is now"
        return f"the recordings do not determine it, so its range {verb} {low:.3g} to {high:.3g}"
    if fitted["least"] is not None or fitted["most"] is not None:
        return f"the recordings rule out part of its range, which is now {low:.3g} to {high:.3g}"
    limit = "" if fitted["determined"] else ", though other values may do as well"
    if fitted["at_limit"]:
        limit = ", which is the limit of the search; widen its range and fit again"
    return f"{fitted['value']:.3g}{unit}{limit}; randomized from {low:.3g} to {high:.3g}"


def term_lines(figures: Mapping[str, Any]) -> list[str]:
    """Return a line for each fitted term but the servos'."""
    measured = figures["measured"]
    parameters = figures["parameters"]
    return [f"{name}: {describe(one, name in measured)}" for name, one in parameters.items()]


def servo_table(figures: Mapping[str, Any]) -> list[list[str]]:
    """Return rows of text: the joints' names, then a row for each parameter that any has."""
    servos = figures["servos"]

    def cell(one: Mapping[str, Any] | None) -> str:
        return "" if one is None else f"{one['value']:.3g}{'' if one['determined'] else '?'}"

    rows = [
        [f"{name} ({unit})".removesuffix(" ()"), *(cell(own.get(name)) for own in servos.values())]
        for name, unit in SERVO_PARAMETERS.items()
    ]
    return [["", *servos], *(row for row in rows if any(row[1:]))] if servos else []


def lines(figures: Mapping[str, Any]) -> list[str]:
    """Return what the command prints. A warning comes first."""
    said = [figures["warning"]] if figures["warning"] else []
    said.append(
        f"Fitted to {figures['fitted_on']} recordings, with {figures['held_out']} held out:"
    )
    said += [f"  {line}" for line in term_lines(figures)]
    table = servo_table(figures)
    if table:
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        said += [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in table]
        said.append(
            "  A value with ? moves like the robot together with the rest, but so do others."
        )
    whole = figures["open_loop_errors"]
    if whole:
        unit = whole["unit"]
        for key, one in figures["tried"].items():
            change = f"{_size(one['before'], unit)} to {_size(one['after'], unit)}"
            said.append(
                f"{_TRIED[key]}: {change}, so it is {'kept' if one['kept'] else 'left out'}"
            )
        said.append(
            f"Open-loop joint error on held-out recordings: {_size(whole['fitted'], unit)}. It was "
            f"{_size(whole['before'], unit)}, and a fixed lag gives "
            f"{_size(whole['fixed_lag'], unit)}"
        )
    missing = ", ".join(figures["not_recorded"])
    if missing:
        said.append(f"Not recorded, so taken as at the start: {missing}")
    return said


def _size(error: float, unit: str) -> str:
    return f"{math.degrees(error):.3g} deg" if unit == "rad" else f"{error:.3g} {unit}"
