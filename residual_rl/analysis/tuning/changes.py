"""Tells the user what retuning changed, and writes the patch that makes those changes."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from residual_rl.config.experiment import Experiment
from residual_rl.config.search import Change
from residual_rl.config.tuned_patch import source_changes, tuned_patch
from residual_rl.core.measures import SUCCESS, Measure
from residual_rl.storage.files import replacing

_NOTICEABLE_S = 0.005


def change_figures(
    experiment: Experiment, params: Mapping[str, float], changes: Sequence[Change]
) -> dict[str, Any]:
    """Return the `changes` and the `diff` of result.json and verdict.json."""
    return {
        "changes": [dataclasses.asdict(change) for change in changes],
        "diff": source_changes(experiment, {**experiment.settings.base_params, **params}),
    }


def earning(change: Mapping[str, Any], objective: Measure) -> str:
    """Return what one of `change_figures`' changes earns, in words."""
    if change.get("in_a_group"):
        return "too little to measure alone, but such changes add up"
    earns = change["earns"]
    error = change["give_or_take"]
    if objective == SUCCESS:
        said = f"{100 * earns:+.1f} ± {100 * error:.1f} points of success"
    else:
        said = f"{earns:+{objective.pattern}} ± {objective.show(error)} of {objective.label}"
    if abs(earns) <= error and change["sooner_s"] > _NOTICEABLE_S:
        said += f", and settles {change['sooner_s']:.2f} s sooner"
    return said


def change_lines(figures: Mapping[str, Any], objective: Measure) -> list[str]:
    """Return the lines that show `change_figures` on the console."""
    lines = [
        f"  {one['name']}: {one['before']:g} -> {one['after']:g} earns {earning(one, objective)}"
        for one in figures["changes"]
    ]
    for line in figures["diff"]:
        lines += [f"  {line['where']}", f"  - {line['before']}", f"  + {line['after']}"]
    return lines


def write_patch(path: Path, experiment: Experiment, params: Mapping[str, float]) -> None:
    """Write the patch, if the base is the user's own code. It is empty if nothing changes."""
    patch = tuned_patch(experiment, params)
    if patch is not None:
        with replacing(path) as partial:
            partial.write_bytes(patch.content)


def patch_lines(path: Path, experiment: Experiment, params: Mapping[str, float]) -> list[str]:
    """Return the lines that say how to apply what `write_patch` wrote."""
    patch = tuned_patch(experiment, params)
    if patch is None:
        return []
    lines = []
    if patch.content:
        is_here = patch.folder == Path.cwd().resolve()
        where = "" if is_here else f" -d {shlex.quote(str(patch.folder))}"
        lines.append(f"To make these changes yours: patch -p1{where} < {shlex.quote(str(path))}")
    if patch.left_out:
        values = ", ".join(f"{name}={params[name]:g}" for name in patch.left_out)
        lines.append(f"No file of yours holds these, so set them yourself: {values}")
    return lines
