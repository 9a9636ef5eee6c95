"""The work of `residual_rl.export` and `api.export`."""

from dataclasses import dataclass
from pathlib import Path

from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.storage.bundle import is_bundle
from residual_rl.storage.files import read_json
from residual_rl.storage.manifest import MANIFEST
from residual_rl.storage.outputs import dated, holding, refuse_if_used


@dataclass(frozen=True, kw_only=True)
class _Settings:
    run: str | None
    checkpoint: str | int
    episodes: int = within(1, MAX_EPISODES)
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool


def export(request: Request) -> Outcome:
    """Do what the settings of conf/export.yaml ask for, and return what was done."""
    settings = parse(_Settings, request.config)
    if settings.run is None:
        raise UserError("name the run to export with run=DIR")
    from residual_rl.config.run import Run
    from residual_rl.deploy.exporting import build_bundle, check_bundle, write_bundle

    run = Run.open(settings.run)
    run.require_finished()
    run.require_unedited()
    name = run.config.experiment.settings.name
    out = dated("bundles", name) if settings.out is None else Path(settings.out).expanduser()
    _refuse_if_used(out, settings.overwrite)
    manifest, network = build_bundle(run, settings.checkpoint, settings.episodes, settings.threads)
    check_bundle(run.config.experiment, manifest, network)
    with holding(out):
        _refuse_if_used(out, settings.overwrite)
        run.config.experiment.keep_files_in(out)
        write_bundle(out, manifest, network)
    summary = f"Wrote {out}: step {manifest.checkpoint_steps:,} of {name}, and checked its commands"
    following = next_command("rollout", bundle=out, robot="sim")
    return Outcome(out, read_json(out / MANIFEST), summary, following)


def _refuse_if_used(out: Path, overwrite: bool) -> None:
    if not is_bundle(out):
        refuse_if_used(out)
    elif not overwrite:
        raise UserError(f"{out} holds a bundle; choose another out=, or add overwrite=true")
