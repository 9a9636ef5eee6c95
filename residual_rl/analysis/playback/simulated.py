"""Plays scored episodes again, and keeps every signal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from residual_rl.analysis.playback.track import Track, at_bound, bounds_of, predictions
from residual_rl.analysis.playing import tally
from residual_rl.analysis.scoring import Contender
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller, Decision
from residual_rl.core.environment import Outcome
from residual_rl.core.measures import SUCCESS
from residual_rl.sim.batch_env import BatchEnv


def record(
    env: BatchEnv,
    contender: Contender,
    seeds: Array,
    indices: Sequence[int],
    on_state: Callable[[], object] = lambda: None,
) -> list[Track]:
    """Return a track for each of the episodes `indices` among `seeds`.

    Each is played in the row of the batch that scored it, so that it goes the same way to the last
    bit. `on_state` is called at the start and after each step.
    """
    waves: list[dict[int, int]] = []
    for index in indices:
        row = index % env.count
        if all(row in wave for wave in waves):
            waves.append({})
        next(wave for wave in waves if row not in wave)[row] = index
    tracks: dict[int, Track] = {}
    for wave in waves:
        rows = np.array(sorted(wave))
        own = [wave[row] for row in rows]
        recorder = _Recorder(env, contender, rows, on_state)
        tracks |= dict(zip(own, recorder.tracks(seeds[own]), strict=True))
    return [tracks[index] for index in indices]


class _Recorder:
    def __init__(
        self, env: BatchEnv, contender: Contender, rows: Array, on_state: Callable[[], object]
    ) -> None:
        self._env = env
        self._contender = contender
        self._rows = rows
        self._on_state = on_state
        self._series: dict[int, dict[str, list[Any]]] = {row: defaultdict(list) for row in rows}

    def tracks(self, seeds: Array) -> list[Track]:
        columns = tally(self._play(seeds), self._env.spec, self._env.count)
        return [
            self._track(self._series[row], {name: one[row] for name, one in columns.items()})
            for row in self._rows
        ]

    def _play(self, seeds: Array) -> Iterator[tuple[Array, Decision, Outcome]]:
        env = self._env
        controller_spec = self._contender.controller_spec
        controller = Controller(controller_spec, env.count, self._contender.actor)
        controller.forgive_errors()
        running = np.isin(np.arange(env.count), self._rows)
        unused = ~running[:, None]
        env.reset(running, seeds)
        self._note_state(running)

        def combine(base_action: Array, correction: Array) -> Array:
            self._note(running, base=base_action)
            return controller_spec.command(base_action, correction)

        while running.any():
            controller.retire(~running)
            # An unused row may hold zeros, on which a base is undefined.
            observation = np.where(unused, env.observation[self._rows[0]], env.observation)
            decision = controller(observation, combine, controller.look(env))
            outcome = env.step(decision.command)
            decision = controller.note_sent(decision, outcome.sent)
            self._note(running, asked=decision.asked, sent=decision.command)
            self._note_events(running, controller, decision.correction)
            self._note_state(running)
            yield running, decision, outcome
            running = running & ~outcome.ended

    def _note(self, running: Array, **values: Array) -> None:
        for row in np.flatnonzero(running).tolist():
            for name, value in values.items():
                self._series[row][name].append(value[row].copy())

    def _note_state(self, running: Array) -> None:
        self._note(running, read=self._env.observation, true=self._env.truth)
        self._on_state()

    def _note_events(self, running: Array, controller: Controller, correction: Array) -> None:
        rows = np.flatnonzero(running)
        joints = self._env.joints
        for row, phase in zip(rows.tolist(), controller.base.phase_names(rows), strict=True):
            fired = joints.fired(row) if joints else []
            self._series[row]["phase"].append(phase)
            self._series[row]["guards"].append(at_bound(correction[row]) + fired)

    def _track(self, series: dict[str, list[Any]], score: dict[str, Any]) -> Track:
        spec = self._env.spec
        controller_spec = self._contender.controller_spec
        readings = {name: np.array(series[name]) for name in ("read", "true")}
        commands = {name: np.array(series[name]) for name in ("base", "asked", "sent")}
        ending = "success"
        if not score["success"]:
            ending = f"failure: {list(spec.all_causes.values())[score['cause']]}"
        if spec.objective != SUCCESS:
            ending = f"{spec.objective.label} {spec.objective.show(score[spec.objective.name])}"
        return Track(
            label=self._contender.label,
            ending=ending,
            success=bool(score["success"]) if spec.objective == SUCCESS else None,
            readings=readings | predictions(controller_spec, readings["read"], commands["sent"]),
            commands=commands,
            phases=series["phase"],
            guards=series["guards"],
            bounds=bounds_of(controller_spec),
        )
