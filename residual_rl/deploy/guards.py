"""The limits on what is sent, and the checks on what is sensed. None can be switched off."""

import queue
import threading
from dataclasses import dataclass, field

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.core.settings import within
from residual_rl.storage.manifest import Experience

_FADE_OUT_S, _FADE_IN_S = 0.2, 1.0
# An entry that hardly moved in simulation counts as having had a range this wide.
_NARROWEST_RANGE = 0.02


@dataclass(frozen=True, kw_only=True)
class GuardSettings:
    """conf/rollout.yaml has the meanings."""

    joint_limits: dict[str, tuple[float, ...]] = field(default_factory=dict)
    speed_share: float = within(0.01, 1.0, default=1.0)
    torque_share: float = within(0.01, 1.0, default=1.0)
    rate_share: float = within(0.01, 1.0, default=1.0)
    homing_share: float = within(0.001, 0.25, default=0.1)
    residual_deadline: float = within(0.01, 0.9, default=0.5)
    sensor_timeout_s: float = within(0.001, 2.0, default=0.15)
    pose_timeout_s: float = within(0.001, 5.0, default=0.5)
    out_of_distribution_margin: float = within(0.0, 10.0, default=0.5)


class Limiter:
    """Keeps a command within its range, and within a step of the last one.

    Entries marked `together` slow down by a common factor, so that an arm keeps its direction.
    """

    def __init__(
        self, names: list[str], low: Array, high: Array, step: Array, together: Array | None = None
    ) -> None:
        self.names, self.low, self.high, self.step = names, low, high, step
        self._together = np.zeros(len(names), dtype=bool) if together is None else together
        self.last = np.clip(np.zeros(len(names)), low, high)

    def start_from(self, command: Array) -> None:
        self.last = np.clip(command, self.low, self.high)

    def __call__(self, wanted: Array, fired: list[str], share: float = 1.0) -> Array:
        """Return what may be sent, and add the limits that bit to `fired`."""
        allowed = clip(wanted, self.low, self.high)
        change, step = allowed - self.last, share * self.step
        excess = np.abs(change) / step
        for kind, mask in (("range", allowed != wanted), ("rate", excess > 1.0 + 1e-9)):
            fired += [f"{kind}: {self.names[index]}" for index in mask.nonzero()[0].tolist()]
        if max(excess.tolist()) > 1.0:
            excess[self._together] = excess[self._together].max(initial=0.0)
            allowed = clip(self.last + change / np.maximum(excess, 1.0), self.low, self.high)
        self.last = allowed
        return allowed


class OutOfDistributionGuard:
    """Fades the residual out while an entry that the actor sees is far outside its usual range."""

    def __init__(
        self, controller_spec: ControllerSpec, experience: Experience, margin: float
    ) -> None:
        self._spec, self._watched = controller_spec.spec, controller_spec.features.visible
        self._usual = np.array([experience.lowest, experience.highest])[:, self._watched]
        room = margin * np.maximum(self._usual[1] - self._usual[0], _NARROWEST_RANGE)
        self._low, self._high = self._usual[0] - room, self._usual[1] + room
        self.weight = 1.0
        self.complaints: dict[str, str] = {}

    def __call__(self, observation: Array, fired: list[str]) -> float:
        values, period_s = observation[self._watched], self._spec.control_period_s
        strange = ((values < self._low) | (values > self._high)).nonzero()[0].tolist()
        for index in strange:
            name, (low, high) = (
                self._spec.observation.entries[self._watched[index]],
                self._usual.T[index],
            )
            fired.append(f"unfamiliar: {name}")
            self.complaints.setdefault(
                name,
                f"{name} read {values[index]:.4g}, and in simulation {low:.4g} to {high:.4g}",
            )
        change = -period_s / _FADE_OUT_S if len(strange) else period_s / _FADE_IN_S
        self.weight = min(max(self.weight + change, 0.0), 1.0)
        return self.weight


class DeadlineGuard:
    """Runs the actor in another thread. A late, failed or non-finite answer becomes zero."""

    def __init__(self, actor: Actor, size: int, deadline_s: float) -> None:
        self.trouble = ""
        self._size, self._deadline_s, self._busy = size, deadline_s, False
        self._questions: queue.SimpleQueue[Array] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Array | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, args=(actor,), daemon=True).start()

    def __call__(self, features: Array) -> Array:
        try:
            if self._busy:
                self._answers.get_nowait()  # that answer is to an old question
            self._busy = True
            self._questions.put(features)
            residual = self._answers.get(timeout=self._deadline_s)
            self._busy = False
        except queue.Empty:
            self.trouble = "late residual"
        else:
            if residual is not None and np.isfinite(residual).all():
                self.trouble = ""
                return residual
            self.trouble = "failed residual" if residual is None else "non-finite residual"
        return np.zeros((1, self._size))

    def _work(self, actor: Actor) -> None:
        while True:
            features = self._questions.get()
            try:
                self._answers.put(actor(features))
            except Exception:
                self._answers.put(None)
