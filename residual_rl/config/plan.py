"""The counts that a run with `minutes` chose by the clock, from which it can be repeated."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.storage.files import check_version, read_json, write_json

PLAN_FILE = "plan.json"
_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that the clock has decided in a run. Nothing else in a run depends on time.

    Attributes:
        search_share: the searches' size, as a share of `env.default_search`.
        retune_rounds: the first retuning's length, if even the smallest searches are too long.
        episodes, final_episodes: in place of those under `evaluation`.
        open_ended: whether the residual goes on past `steps`, for as long as there is time.
        skipped: the early stages for which no time was left.
        cuts: the residual's steps at which the clock brought an evaluation forward. A step is
            listed once for each of `evaluation.times` that fell due there.
        is_final: whether the clock has no more say.
    """

    search_share: float = within(0.0, 1.0)
    retune_rounds: int | None = within(1, default=None)
    episodes: int = within(1, MAX_EPISODES)
    final_episodes: int = within(1, MAX_EPISODES)
    open_ended: bool = False
    skipped: tuple[str, ...] = ()
    cuts: tuple[int, ...] = ()
    is_final: bool = False

    def save(self, folder: Path) -> None:
        """Write it to a run's folder."""
        figures = {"format_version": _FORMAT_VERSION, **dataclasses.asdict(self)}
        write_json(folder / PLAN_FILE, figures)

    @classmethod
    def load(cls, folder: Path) -> "Plan | None":
        """Return the plan in a run's folder, or None if it has none."""
        path = folder / PLAN_FILE
        if not path.exists():
            return None
        figures = read_json(path)
        check_version(figures.pop("format_version", None), _FORMAT_VERSION, path)
        return parse(cls, figures, PLAN_FILE)

    @classmethod
    def to_repeat(cls, folder: Path) -> "Plan":
        """Return the plan of a finished run. Raise `UserError` if the folder has no whole one."""
        plan = cls.load(folder)
        if plan is None:
            raise UserError(
                f"{folder} has no {PLAN_FILE}; give plan= the folder of a run that had a time limit"
            )
        if not plan.is_final:
            raise UserError(f"{folder} is unfinished, and so is its plan; resume it first")
        return plan
