"""How far the residual's training has come, from its steps and the run's plan alone."""

from dataclasses import dataclass

from residual_rl.config.plan import Plan

_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Course:
    """Training is `legs` legs, and an evaluation follows each.

    A leg ends with its share of `total` steps, or at a cut of the plan. No clock is read here, so
    a stored plan gives the same course again.
    """

    total: int
    legs: int
    plan: Plan | None = None

    def legs_done(self, steps: int) -> int:
        """Return how many legs have ended after this many steps."""
        done = 0
        for cut in self.plan.cuts if self.plan else ():
            if cut <= steps:
                done = max(done, self._legs_by_steps(cut)) + 1
        return max(done, self._legs_by_steps(steps))

    def steps_left(self, steps: int) -> int:
        """Return the most steps that may still be taken, which is 0 at the end."""
        if not self.total or self.legs_done(steps) >= self.legs:
            return 0
        return _NO_LIMIT if self._is_open_ended else self.total - steps

    def progress(self, steps: int) -> float:
        """Return where the learner's schedules stand, from 0 to 1."""
        by_legs = self.legs_done(steps) / self.legs
        return by_legs if self._is_open_ended else max(steps / self.total, by_legs)

    @property
    def _is_open_ended(self) -> bool:
        return self.plan is not None and self.plan.open_ended

    def _legs_by_steps(self, steps: int) -> int:
        return 0 if self._is_open_ended else min(steps, self.total) * self.legs // self.total
