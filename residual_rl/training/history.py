"""A run's evaluations, and the checkpoints that go with them. A kill at any moment loses none."""

import os
import shutil
from collections.abc import Callable, Iterable

from residual_rl.config.run import Run
from residual_rl.core.arrays import State
from residual_rl.core.errors import UserError
from residual_rl.core.measures import SUCCESS
from residual_rl.storage.checkpoint import DamagedCheckpoint, load_checkpoint, save_checkpoint
from residual_rl.storage.files import replacing
from residual_rl.storage.metrics import write_metrics


class History:
    """A run's rows of metrics.csv, kept in step with its checkpoints."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._latest, self._previous = map(run.checkpoint_path, ("latest", "previous"))
        self.rows: list[dict[str, float]] = []
        # After early stages, `best` is the policy that they made until a checkpoint has beaten it.
        self.needs_evidence = run.config.why_no_stages() is None

    @property
    def has_begun(self) -> bool:
        """A run that was killed in its first checkpoint has no more than step 0."""
        return self._latest.exists() or self._previous.exists() or any(self._run.checkpoint_steps())

    @property
    def best(self) -> dict[str, float]:
        """The row that `best_of` chooses."""
        return best_of(self.rows)

    def add(self, row: dict[str, float], actor: State, rest: State) -> None:
        """Write an evaluation's row and checkpoints. `rest` is what resuming needs besides."""
        run = self._run
        steps = int(row["steps"])
        self.rows.append(row)
        policy: State = {"steps": steps, "actor": actor, "metrics": self.rows}
        save_checkpoint(run.checkpoint_path(steps), policy)
        if row is (self.rows[0] if self.needs_evidence else self.best):
            save_checkpoint(run.checkpoint_path("best"), policy)
        write_metrics(run.path / "metrics.csv", self.rows)
        if self._latest.exists():
            with replacing(self._previous) as partial:
                try:
                    os.link(self._latest, partial)
                except OSError:  # not every file system has links
                    shutil.copyfile(self._latest, partial)
        # Last, so that everything a resumed run refers to exists.
        with replacing(self._latest) as partial:
            save_checkpoint(partial, policy | rest)
            (run.path / "result.json").unlink(missing_ok=True)  # it marks a run as finished

    def make_best(self, steps: int) -> None:
        """Make the checkpoint at a step the one that the run ships."""
        save_checkpoint(self._run.checkpoint_path("best"), self._run.checkpoint(steps))

    def last_sound(self, tell: Callable[[str], object]) -> State:
        """Return the newest whole state. A damaged one is set aside for the one before it."""
        try:
            return load_checkpoint(self._latest)
        except DamagedCheckpoint as error:
            try:
                state = load_checkpoint(self._previous)
            except UserError:
                raise error from None
            tell(f"Going on from step {state['steps']:,}, because {error.finding}")
        if self._latest.exists():
            self._latest.replace(self._latest.with_suffix(".damaged"))
        self._previous.replace(self._latest)
        return state

    def drop_unfinished_work(self) -> None:
        """Undo an evaluation that was cut off before it reached the latest checkpoint."""
        run = self._run
        if not self.rows:
            return
        for partial in self._latest.parent.glob(".*"):
            partial.unlink()
        try:
            steps = run.checkpoint("best")["steps"]
            is_right = self.needs_evidence or steps == self.best["steps"]
        except DamagedCheckpoint:
            is_right = False
        if not is_right:
            self.make_best(0 if self.needs_evidence else int(self.best["steps"]))
        write_metrics(run.path / "metrics.csv", self.rows)
        for steps in run.checkpoint_steps():
            if steps > self.rows[-1]["steps"]:
                run.checkpoint_path(steps).unlink()


def best_of(rows: Iterable[dict[str, float]]) -> dict[str, float]:
    """Return the row with the highest merit of those that diverge least and best keep to limits.

    The return breaks a tie.
    """

    def rank(row: dict[str, float]) -> tuple[float, ...]:
        faults = -row.get("excess_divergence", 0), -row.get("limit_excess", 0)
        return *faults, merit(row), row["mean_return"]

    return max(rows, key=rank)


def merit(row: dict[str, float]) -> float:
    """Return the figure by which checkpoints, and the trials of a search, are chosen."""
    return row.get("merit", row[SUCCESS.name])
