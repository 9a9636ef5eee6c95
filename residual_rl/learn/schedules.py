"""How a setting changes over a run: as a factor on its value."""

from dataclasses import dataclass
from typing import Literal

from residual_rl.core.errors import UserError
from residual_rl.core.settings import within


@dataclass(frozen=True)
class Schedule:
    """The factor goes from `start` to `end` over the first `over` of the run, and stays there."""

    kind: Literal["constant", "linear", "exponential"] = "linear"
    start: float = within(0.0, default=1.0)
    end: float = within(0.0, default=1.0)
    over: float = within(1e-9, 1.0, default=1.0)

    def check(self, name: str) -> None:
        """Raise `UserError` if the ends do not suit this kind of schedule or the setting `name`."""
        if self.kind == "exponential" and not self.start * self.end:
            raise UserError(f"algo.schedules.{name} is exponential, so neither end may be 0")
        if name in ("bound", "residual_on") and max(self.start, self.end) > 1:
            raise UserError(f"algo.schedules.{name} is a share, so neither end may be above 1")

    def __call__(self, progress: float) -> float:
        """Return the factor at this share of the run, which goes from 0 to 1."""
        done = 0.0 if self.kind == "constant" else min(progress / self.over, 1.0)
        if self.kind == "exponential":
            return self.start * (self.end / self.start) ** done
        return self.start + done * (self.end - self.start)
