"""The settings of `recipe=full`, and the record that a run keeps of its stages."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.config.search import Change
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.core.spec import TaskSpec
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint
from residual_rl.task.randomization import Randomization, Term

RECORD_FILE = "stages.safetensors"
# The stages that come before the residual, in order.
EARLY_STAGES = ("retune", "predictor", "retune_again", "trim")


@dataclass(frozen=True)
class StageSettings:
    """conf/train.yaml has the meanings."""

    retune: bool = True
    predictor: bool = True
    retune_again: bool = True
    trim: bool = True
    derive: bool = True
    margins: bool = False  # as in a run that was stored without it
    enough: float = within(0.0, 1.0, default=1.0)
    patience: int | None = within(1, 10_000, default=None)


@dataclass(frozen=True)
class Stage:
    """What one stage did.

    Attributes:
        name: one of `EARLY_STAGES`, or "residual".
        steps, seconds: control steps over all simulations, and time. Both include its judging.
        kept: whether what it made is part of the policy that the run ships.
        skipped: why it did not run, or None.
        episodes: how many paired episodes judged it.
        before, after: the objective on those, for the best policy so far and for this stage's.
        relied_on: what the simulator may get wrong, if that is why it was not kept.
        refused: any other reason why it was not kept although it won, as a clause.
    """

    name: str
    steps: int = 0
    seconds: float = 0.0
    kept: bool = False
    skipped: str | None = None
    episodes: int = 0
    before: float | None = None
    after: float | None = None
    relied_on: str | None = None
    refused: str | None = None


@dataclass(frozen=True)
class Finding:
    """An error of the simulator under which a candidate fell clearly below the base.

    Attributes:
        error, kind: its name, with and without its size.
        sentence: what was found, as in "relied on a gripper faster than 0.08 m/s: ...".
        term: makes the error.
    """

    error: str
    kind: str
    sentence: str
    term: Term


def joined_terms(findings: Sequence[Finding]) -> Randomization:
    """Return what findings add to a randomization. About half of all episodes get no error."""
    share = 1 - 0.5 ** (1 / max(len(findings), 1))
    return {f"error: {one.kind}": dataclasses.replace(one.term, share=share) for one in findings}


@dataclass(frozen=True)
class StageRecord:
    """How far a run's stages have come. It is stored after each, so that a run resumes.

    Attributes:
        adaptation: the best policy so far.
        stages: those that are done. The residual's comes last, once it has been judged.
        rival: the retuned base's parameters, once a search has given any.
        changes: those of the retuned base, with what each earns.
        rival_episodes: the length of that search.
        tuning_episodes: those that the recipe itself gave to tuning, which are never more.
        midpoint: the parameters at which the first retuning stopped.
        success_rate: that of the best policy so far, when the residual stage is to begin.
        return_scale: the standard deviation of its returns.
        findings: the errors that have joined the randomization of the searches and the residual.
    """

    adaptation: Adaptation
    stages: tuple[Stage, ...] = ()
    rival: dict[str, float] | None = None
    changes: tuple[Change, ...] = ()
    rival_episodes: int = 0
    tuning_episodes: int = 0
    midpoint: dict[str, float] | None = None
    success_rate: float = 0.0
    return_scale: float = 1.0
    findings: tuple[Finding, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether the residual stage may begin."""
        return len(self.stages) >= len(EARLY_STAGES)

    def save(self, folder: Path) -> None:
        """Write it to a run's folder."""
        state: dict[str, Any] = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        state["adaptation"] = self.adaptation.state()
        state["stages"] = [dataclasses.asdict(stage) for stage in self.stages]
        state["findings"] = [dataclasses.asdict(finding) for finding in self.findings]
        state["changes"] = [dataclasses.asdict(change) for change in self.changes]
        save_checkpoint(folder / RECORD_FILE, state)

    @classmethod
    def load(cls, folder: Path, spec: TaskSpec) -> "StageRecord | None":
        """Return the record in a run's folder, or None if it has none."""
        path = folder / RECORD_FILE
        if not path.exists():
            return None
        state = load_checkpoint(path)
        try:
            state["adaptation"] = Adaptation.from_state(spec, state["adaptation"])
            state["stages"] = tuple(parse(Stage, stage, "stages") for stage in state["stages"])
            found = state.get("findings", ())
            state["findings"] = tuple(parse(Finding, finding, "findings") for finding in found)
            changes = state.get("changes", ())
            state["changes"] = tuple(parse(Change, change, "changes") for change in changes)
            return cls(**state)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} does not fit this config ({error}); undo any edit to the config"
            ) from None
