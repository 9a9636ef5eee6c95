"""The work of `residual_rl.check` and `api.check`."""

from dataclasses import dataclass

from residual_rl.analysis.checking import Checks
from residual_rl.analysis.playback.preview import preview
from residual_rl.analysis.playback.viewer import ViewerSettings, require_viewer, view
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.progress import say
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import convert, parse, within


@dataclass(frozen=True, kw_only=True)
class _Settings:
    base_params: str | None
    episodes: int = within(1, MAX_EPISODES)
    engine: str
    threads: int = within(0, 4096)
    view: bool
    viewer: ViewerSettings


def check(request: Request) -> Outcome:
    """Do what the settings of conf/check.yaml ask for, and return what was done."""
    experiment = chosen_experiment(request, run=None)
    settings = parse(_Settings, request.own_settings())
    experiment = apply_base_params(experiment, settings.base_params)
    experiment.require_bounds_apply(request.typed)
    viser = require_viewer(experiment) if settings.view else None
    mirrored = convert(bool, request.config.get("symmetry", True), "symmetry")
    checks = Checks(experiment, settings.engine, settings.threads, settings.episodes, mirrored)
    findings = []
    for finding in checks.findings():
        findings.append({key: getattr(finding, key) for key in ("status", "topic", "message")})
        status = finding.status.upper() if finding.status == "fault" else finding.status
        say(f"{status:8}{finding.topic}: {finding.message}")
    faults = [one["topic"] for one in findings if one["status"] == "fault"]
    figures = {"findings": findings, "faults": len(faults)}
    if viser is not None:
        view(viser, preview(experiment, settings.engine), settings.viewer)
    if faults:
        return Outcome(None, figures, failure=f"Mend these before training: {', '.join(faults)}")
    return Outcome(None, figures, next_step=request.same_task_command("train"))
