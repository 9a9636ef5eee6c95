"""The settings of `recipe=full`, and the record that a run keeps of its stages."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.core.adaptation import Adaptation
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.core.spec import TaskSpec
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint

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
    """

    name: str
    steps: int = 0
    seconds: float = 0.0
    kept: bool = False
    skipped: str | None = None
    episodes: int = 0
    before: float | None = None
    after: float | None = None


@dataclass(frozen=True)
class StageRecord:
    """How far a run's stages have come. It is stored after each, so that a run resumes.

    Attributes:
        adaptation: the best policy so far.
        stages: those that are done. The residual's comes last, once it has been judged.
        rival: the retuned base's parameters, once a search has given any.
        rival_episodes: the length of that search.
        tuning_episodes: those that the recipe itself gave to tuning, which are never more.
        midpoint: the parameters at which the first retuning stopped.
        success_rate: that of the best policy so far, when the residual stage is to begin.
        return_scale: the standard deviation of its returns.
    """

    adaptation: Adaptation
    stages: tuple[Stage, ...] = ()
    rival: dict[str, float] | None = None
    rival_episodes: int = 0
    tuning_episodes: int = 0
    midpoint: dict[str, float] | None = None
    success_rate: float = 0.0
    return_scale: float = 1.0

    @property
    def is_complete(self) -> bool:
        """Whether the residual stage may begin."""
        return len(self.stages) >= len(EARLY_STAGES)

    def save(self, folder: Path) -> None:
        """Write it to a run's folder."""
        state: dict[str, Any] = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        state["adaptation"] = self.adaptation.state()
        state["stages"] = [dataclasses.asdict(stage) for stage in self.stages]
        save_checkpoint(folder / RECORD_FILE, state)

    @classmethod
    def load(cls, folder: Path, spec: TaskSpec) -> "StageRecord | None":
        """Return the record in a run's folder, or None if it has none."""
        if not (path := folder / RECORD_FILE).exists():
            return None
        state = load_checkpoint(path)
        try:
            state["adaptation"] = Adaptation.from_state(spec, state["adaptation"])
            state["stages"] = tuple(parse(Stage, stage, "stages") for stage in state["stages"])
            return cls(**state)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} does not fit this config ({error}); undo any edit to the config"
            ) from None
