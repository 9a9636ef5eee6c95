"""A stored run: its folder, its checked config, and the policies in its checkpoints."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from residual_rl.config.recipe import RECORD_FILE
from residual_rl.config.request import next_command
from residual_rl.config.run_config import FORMAT_VERSION, RunConfig
from residual_rl.config.sources import edit_error
from residual_rl.config.stored_names import check_stored_env
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.settings import unquoted
from residual_rl.learn.learner import to_tensors
from residual_rl.learn.networks.actors_and_critics import ActorNetwork
from residual_rl.storage.files import check_version
from residual_rl.storage.migrations import current_run
from residual_rl.storage.run_folder import RunFolder
from residual_rl.storage.yaml_files import read_yaml, write_yaml


class Run(RunFolder):
    """A run's folder with its checked config. Building one writes nothing."""

    def __init__(self, path: Path, config: RunConfig) -> None:
        super().__init__(path)
        self.config = config

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        """Return the run in a folder.

        Raise `UserError` if there is none, or its config is wrong.
        """
        path = Path(folder).expanduser()
        file = path / "config.yaml"
        if not file.is_file():
            cause = "has no config.yaml" if path.exists() else "does not exist"
            raise UserError(f"{path} {cause}; name a folder that residual_rl.train wrote")
        stored = read_yaml(file)
        version = unquoted(str(stored.pop("format_version", None)))
        check_version(version, FORMAT_VERSION, file)
        try:
            check_stored_env(stored.get("env"), path)
            return cls(path, RunConfig.from_config(current_run(stored, version), path))
        except UserError as error:
            raise UserError(f"{file}: {error}") from None

    def write_config(self) -> None:
        """Write config.yaml, with the networks that it names, the stages' record and any plan."""
        self.config.experiment.keep_files_in(self.path)
        if self.config.record is not None:
            self.config.record.save(self.path)
        if self.config.provenance is not None:
            self.config.provenance.save(self.path)
        if self.config.plan is not None:
            self.config.plan.save(self.path)
        stored = {"format_version": FORMAT_VERSION, **self.config.to_config()}
        write_yaml(self.path / "config.yaml", stored)

    def unfinished_note(self) -> str:
        """Return a sentence if the training was stopped or is still going, and else nothing."""
        if (self.path / "result.json").is_file():
            return ""
        return (
            f"The run is unfinished: its last checkpoint is at step "
            f"{max(self.checkpoint_steps(), default=0):,}, so this is not its final policy."
        )

    def require_finished(self) -> None:
        """Refuse a run whose policy is yet to be judged. That of a fine-tuning never is."""
        if self.unfinished_note() and self.config.settings.finetuned_from is None:
            raise UserError(
                f"{self.path} is unfinished, so its policy has not been judged. "
                f"Finish it first: {next_command('train', resume=self.path)}"
            )

    def edited(self) -> list[str]:
        """Return the user's files that have changed in meaning since the run began."""
        return self._edited_code() or self.config.experiment.edited_numbers(self._found_params())

    def _edited_code(self) -> list[str]:
        provenance = self.config.provenance
        return [] if provenance is None else provenance.edited(self.config.experiment)

    def _found_params(self) -> list[Mapping[str, Any] | None]:
        record = self.config.record
        return [record.adaptation.base_params, record.rival] if record else []

    def edited_note(self) -> str:
        """Return a sentence if any has, and else nothing."""
        edited = " and ".join(self.edited())
        if not edited:
            return ""
        scored = "with that change" if self._edited_code() else "with its own numbers"
        return (
            f"{edited} changed after training. These figures are for the policy {scored}, "
            "which cannot be exported."
        )

    def require_unedited(self) -> None:
        """Refuse a run whose code or model has changed, or the defaults of its base's parameters.

        A default may have become the value that the run found for it.
        """
        config = self.config
        edited = self.edited()
        experiment = config.experiment
        found = self._found_params()
        for name, was in (experiment.settings.written_params or {}).get("code", {}).items():
            if name in (experiment.settings.found_numbers or ()):
                continue
            known = [was, *(float(one[name]) for one in found if one and name in one)]
            now = experiment.base.tunables[name].default
            if not any(math.isclose(now, value, rel_tol=1e-3) for value in known):
                edited.append(f"{name} in {experiment.settings.base}")
        if edited:
            raise edit_error(edited, self.path)

    def require_stages(self) -> None:
        """Refuse a run whose checkpoints depend on early stages that it no longer has."""
        record = self.config.record
        if self.config.settings.recipe == "full" and not (record and record.is_complete):
            raise UserError(
                f"{self.path / RECORD_FILE} is missing or unfinished, and the policy needs it; "
                "copy the whole run folder, or resume the run"
            )

    def policy(self, which: str | int = "best") -> tuple[ControllerSpec, Actor, int]:
        """Return a checkpoint's controller spec, its actor, and the steps it was trained for."""
        controller_spec, network, steps = self.network(which)
        return controller_spec, network.act, steps

    def network(self, which: str | int) -> tuple[ControllerSpec, ActorNetwork, int]:
        """Return a checkpoint's controller spec, its actor as a torch module, and its steps."""
        config = self.config
        checkpoint = self.checkpoint(which)
        self.require_stages()
        controller_spec = config.controller_spec()
        actor = config.untrained_actor(controller_spec)
        try:
            actor.load_state_dict(to_tensors(checkpoint["actor"]))
        except (KeyError, RuntimeError):
            raise self.mismatch(which) from None
        return controller_spec, actor, checkpoint["steps"]
