"""Recordings as episodes to learn from."""

import numpy as np

from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.episode import Episodes, Recording
from residual_rl.core.errors import UserError
from residual_rl.task.task import Task, ends_here


def as_episode(
    recording: Recording, controller_spec: ControllerSpec, task: Task, parameters: int = 0
) -> Episodes:
    """The base is run on the observations, and the residual is what gives the recorded command.

    So a recording of any policy serves. Rewards come from the sensors, which stand for the truth.
    """
    spec = controller_spec.spec
    seen = recording.observation.copy()
    task.complete(seen)
    images = recording.images if controller_spec.image else np.zeros((len(seen), 0), dtype=np.uint8)
    if images is None or (controller_spec.image and images.shape[1:] != controller_spec.image):
        raise UserError(
            f"{recording.name} holds no images of env.vision.cameras, which pixels=true needs. "
            "Record with a policy that sees, or with demos images=true"
        )
    for index in np.flatnonzero(~np.isfinite(seen).all(axis=0))[:1]:
        raise UserError(
            f"{recording.name} has no {spec.observation.entries[index]}, which learning needs; "
            "record every observation entry"
        )
    repeat = round(spec.control_period_s / task.spec.control_period_s) // recording.stride
    rows = np.arange(0, len(recording.command), repeat)
    observation = seen[[*rows, -1]]
    command = spec.limit(recording.command[[*rows, -1]])
    controller = Controller(controller_spec, 1)
    decisions = [
        controller(one[None], lambda base, residual, sent=sent: sent[None])  # type: ignore[misc]
        for one, sent in zip(observation, command, strict=True)
    ]
    base_action, phase, jerk = (
        np.concatenate([getattr(decision, name) for decision in decisions])[None]
        for name in ("base_action", "phase", "jerk")
    )
    rewards = recording.stride * np.add.reduceat(task.reward_of(seen[1:]), rows)
    return Episodes(
        observation=observation[None],
        truth=observation[None],
        base_action=base_action,
        phase=phase,
        residual=controller_spec.residual_for(base_action, command),
        command=command[None],
        jerk=jerk,
        reward=np.r_[rewards, 0.0][None],
        parameters=np.zeros((1, parameters)),
        length=np.array([len(rows)]),
        image=images[[*rows, -1]].reshape(1, len(observation), images[0].size),
        terminated=ends_here(task, seen[-1:]),
    )


class BoundCheck:
    """Counts the demonstrated steps that base plus residual could not reproduce."""

    def __init__(self, controller_spec: ControllerSpec) -> None:
        self._controller_spec = controller_spec
        self._steps = 0
        self._beyond = 0
        self._by_entry = np.zeros(controller_spec.spec.action.size)

    def add(self, episode: Episodes) -> None:
        """Count the steps of one episode whose command lies beyond the residual's reach."""
        beyond = self._controller_spec.beyond_bound(
            episode.base_action, episode.command, episode.phase
        )
        beyond = beyond[0, : episode.length[0]]
        self._steps += len(beyond)
        self._beyond += int(beyond.any(axis=1).sum())
        self._by_entry += beyond.sum(axis=0)

    @property
    def share(self) -> float:
        """The share of the steps so far that lay beyond it, from 0 to 1."""
        return self._beyond / max(self._steps, 1)

    def sentence(self) -> str:
        """Return that share in words, with the entry that is most often at fault."""
        entry = self._controller_spec.spec.action.entries[self._by_entry.argmax()]
        worst = f", most often in {entry}; env.bounds sets it" if self._beyond else ""
        return f"{self.share:.1%} of {self._steps:,} steps lie outside the residual's bound{worst}"
