"""The guards that decide when the learned correction is trusted."""

import queue
import threading

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.deploy.timing import Clock
from residual_rl.storage.manifest import Experience

_FADE_OUT_S = 0.2
_FADE_IN_S = 1.0
# An entry that hardly moved in simulation counts as having had a range this wide.
_NARROWEST_RANGE = 0.02


class OutOfDistributionGuard:
    """Fades the residual out while an entry that the actor sees is far outside its usual range."""

    def __init__(
        self, controller_spec: ControllerSpec, experience: Experience, margin: float
    ) -> None:
        self._spec = controller_spec.spec
        self._watched = controller_spec.features.visible
        self._usual = np.array([experience.lowest, experience.highest])[:, self._watched]
        room = margin * np.maximum(self._usual[1] - self._usual[0], _NARROWEST_RANGE)
        self._low = self._usual[0] - room
        self._high = self._usual[1] + room
        self.weight = 1.0
        self.complaints: dict[str, str] = {}

    def __call__(self, observation: Array, fired: list[str]) -> float:
        values = observation[self._watched]
        period_s = self._spec.control_period_s
        strange = ((values < self._low) | (values > self._high)).nonzero()[0].tolist()
        for index in strange:
            name = self._spec.observation.entries[self._watched[index]]
            low, high = self._usual.T[index]
            fired.append(f"unfamiliar: {name}")
            self.complaints.setdefault(
                name,
                f"{name} read {values[index]:.4g}, and in simulation {low:.4g} to {high:.4g}",
            )
        change = -period_s / _FADE_OUT_S if len(strange) else period_s / _FADE_IN_S
        self.weight = min(max(self.weight + change, 0.0), 1.0)
        return self.weight


class DeadlineGuard:
    """Runs the actor in another thread. A late, failed or non-finite answer becomes zero.

    trouble: what was wrong with the last answer, or empty.
    """

    def __init__(self, actor: Actor, size: int, deadline_s: float, clock: Clock) -> None:
        self.trouble = ""
        self._actor = actor
        self._size = size
        self._deadline_s = deadline_s
        self._clock = clock
        self._busy = False
        self._questions: queue.SimpleQueue[Array] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        if clock.real_time:
            threading.Thread(target=self._work, daemon=True).start()

    def __call__(self, features: Array) -> Array:
        try:
            residual = self._ask(features)
        except queue.Empty:
            self.trouble = "late residual"
        else:
            if residual is not None and np.isfinite(residual).all():
                self.trouble = ""
                return residual
            self.trouble = "failed residual" if residual is None else "non-finite residual"
        return np.zeros((1, self._size))

    def _ask(self, features: Array) -> Array | None:
        if not self._clock.real_time:  # a thread would race against the wrong clock
            asked_at = self._clock.now()
            residual = self._answer(features)
            if self._clock.now() - asked_at > self._deadline_s:
                raise queue.Empty
            return residual
        if self._busy:
            self._answers.get_nowait()  # that answer is to an old question
        self._busy = True
        self._questions.put(features)
        residual = self._answers.get(timeout=self._deadline_s)
        self._busy = False
        return residual

    def _answer(self, features: Array) -> Array | None:
        try:
            return self._actor(features)
        except Exception:
            return None

    def _work(self) -> None:
        while True:
            self._answers.put(self._answer(self._questions.get()))
