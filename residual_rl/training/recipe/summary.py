"""The lines that tell a user what each stage did, and what the run ships."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from residual_rl.analysis.tuning.changes import change_lines, patch_lines
from residual_rl.config.experiment import Experiment
from residual_rl.config.recipe import Stage
from residual_rl.config.tuned_patch import PATCH_FILE
from residual_rl.core.measures import Measure

_FEW_FAILURES = 0.95
_OFTEN_AT_BOUND = 0.25


def stage_lines(stages: Sequence[Stage], objective: Measure) -> list[str]:
    """Return a line for each stage. Neighbours that were skipped for one reason share a line."""
    reasons = {stage.skipped for stage in stages}
    if len(stages) > 1 and len(reasons) == 1 and None not in reasons:
        return [f"Stages {', '.join(s.name for s in stages)}: skipped, as {reasons.pop()}."]
    return [f"Stage {stage.name}: {_outcome(stage, objective)}." for stage in stages]


def _outcome(stage: Stage, objective: Measure) -> str:
    if stage.before is None or stage.after is None:
        return f"skipped, as {stage.skipped}"
    alone = "alone, " if stage.name == "predictor" else ""
    before = objective.show(stage.before)
    after = objective.show(stage.after)
    why = f", as it relied on {stage.relied_on}" if stage.relied_on else ""
    if stage.refused:
        why = f", as {stage.refused}"
    return (
        f"{'kept' if stage.kept else 'not kept'}{why}; {alone}{objective.label} "
        f"{before} to {after} on {stage.episodes:,} episodes, in {stage.seconds:.0f} s"
    )


def retuning_lines(experiment: Experiment, result: Mapping[str, Any], folder: Path) -> list[str]:
    """Return the changes of the retuned base, and those of the policy if it has others."""
    given = experiment.settings.base_params
    shipped = result["shipped_params"]
    retuned = result.get("tuned_params", given)
    lines = []
    if retuned != given:
        lines += ["The retuned base, which was judged alone, has these changes:"]
        lines += change_lines(result, experiment.spec.objective)
        lines += patch_lines(folder / PATCH_FILE, experiment, retuned)
    if shipped != retuned:
        changed = [name for name in given if shipped[name] != given[name]]
        which = "other parameters:" if changed else "the parameters that you gave."
        lines += [f"Behind its predictor, the policy has {which}"]
        lines += [f"  {name}: {given[name]:g} -> {shipped[name]:g}" for name in changed]
    return lines


def bound_advice(shipped: Mapping[str, float]) -> list[str]:
    """Return a line if the shipped policy's score suggests that its bound holds it back."""
    if shipped["success_rate"] > _FEW_FAILURES or shipped["time_at_bound"] < _OFTEN_AT_BOUND:
        return []
    return [
        f"The correction is at its bound in {shipped['time_at_bound']:.0%} of steps. "
        "If a wider env.bounds is safe, it may remove more failures."
    ]
