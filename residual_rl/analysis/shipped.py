"""What the policy of a run is made of."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from residual_rl.core.controller import ControllerSpec

if TYPE_CHECKING:
    from residual_rl.config.run import Run

_PARTS = {
    "retune": "retuned parameters",
    "predictor": "a predictor",
    "retune_again": "retuned parameters",
    "trim": "a trim",
    "residual": "a residual",
}


def shipped_sentence(stages: Sequence[Mapping[str, object]]) -> str:
    """Say what the shipped policy is made of, given result.json's `stages`."""
    parts = list(dict.fromkeys(_PARTS[str(stage["name"])] for stage in stages if stage["kept"]))
    reliances = [stage["relied_on"] for stage in stages if stage.get("relied_on")]
    if not parts and reliances:
        return f"What helped relied on {reliances[0]}, so the run ships the base as it was given."
    refusals = [stage["refused"] for stage in stages if stage.get("refused")]
    if not parts and refusals:
        return f"A stage helped, but {refusals[0]}. So the run ships the base as it was given."
    if not parts:
        return "Nothing was shown to help, so the run ships the base as it was given."
    if parts == [_PARTS["retune"]]:
        return "Retuning was all that helped, so the run ships the retuned base alone."
    return f"The run ships the base with {_listed(parts)}."


def retuning_reliance(shipped: Mapping[str, Any] | None) -> str | None:
    """Return what the first retuning relied on, if it did, given verdict.json's `shipped`."""
    return shipped["stages"][0]["relied_on"] if shipped and shipped["stages"] else None


def learned_parts(run: "Run", controller_spec: ControllerSpec, steps: int) -> str:
    """Return what a checkpoint adds to its base, as in "a trim and a residual", or nothing."""
    adaptation = controller_spec.adaptation
    settings = run.config.settings
    has = {
        "predictor": adaptation.predictor is not None,
        "trim": adaptation.trim is not None,
        "residual": bool(steps or settings.cloning.updates or settings.finetuned_from),
    }
    if not any(has.values()):
        return ""
    is_retuned = controller_spec.base_params != controller_spec.original_params
    return _listed([_PARTS[name] for name, used in {"retune": is_retuned, **has}.items() if used])


def _listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def shipped_figures(run: "Run", controller_spec: ControllerSpec) -> dict[str, Any] | None:
    """Return verdict.json's `shipped`, or None for a run that learned a residual alone."""
    record = run.config.record
    adaptation = controller_spec.adaptation
    if record is None or run.config.why_no_stages():
        return None
    stages = [dataclasses.asdict(stage) for stage in record.stages]
    entries = np.array(controller_spec.spec.observation.entries)
    trim = adaptation.trim
    trimmed = [] if trim is None else entries[(trim.reading_gain != 1) | (trim.reading_offset != 0)]
    return {
        "sentence": shipped_sentence(stages),
        "stages": stages,
        "findings": [{"error": one.error, "sentence": one.sentence} for one in record.findings],
        "rival": {"params": record.rival, "search_episodes": record.rival_episodes},
        "params": {name: float(value) for name, value in controller_spec.base_params.items()},
        "predicted": [] if adaptation.predictor is None else adaptation.predictor.entries,
        "trimmed": [str(entry) for entry in trimmed],
    }
