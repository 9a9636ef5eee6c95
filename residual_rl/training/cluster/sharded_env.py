"""The learner's batch of simulations, spread over workers.

An episode depends on its seed alone, so the results are those of one process. The controller stays
with the learner, which is why every learner can use this and no sample is ever stale.
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array, State
from residual_rl.core.environment import Outcome
from residual_rl.core.errors import UserError
from residual_rl.training.cluster.workers import Worker

# A dead worker's place is taken from its last stored state, and at most this many calls since.
LONGEST_JOURNAL = 200
_SHOWN = ("observation", "truth", "parameters")


class Shard:
    """The `count` simulations that one worker holds."""

    def __init__(self, payload: WorkerPayload, count: int, engine: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            config, holder = payload.config, payload.unpack(Path(folder))
            experiment = Experiment.from_config(config["env"], config["randomization"], holder)
            self._env = experiment.simulate(count, engine, 1)

    def call(self, method: str, *arguments: Any) -> dict[str, Any]:
        """Call a method of the simulations. Return its `result`, with their newest observations."""
        result = getattr(self._env, method)(*arguments)
        shown = {name: getattr(self._env, name) for name in _SHOWN}
        return {"result": vars(result) if isinstance(result, Outcome) else result, **shown}


class ShardedEnv:
    """Implements `core.environment.Environment`. Its state opens with any number of workers."""

    observation: Array
    truth: Array
    parameters: Array

    def __init__(self, experiment: Experiment, count: int, engine: str, workers: int) -> None:
        if workers > count:
            raise UserError(f"cluster.samplers must not be above algo.envs, which is {count}")
        single = experiment.simulate(1, engine, 1)
        self.spec, self.count, self.parameter_layout = single.spec, count, single.parameter_layout
        self.reward = single.reward
        edges = np.linspace(0, count, workers + 1).round().astype(int).tolist()
        self._rows = [slice(*ends) for ends in itertools.pairwise(edges)]
        payload = WorkerPayload.of(experiment.to_config(), experiment)
        self._workers = [Worker(Shard, payload, s.stop - s.start, engine) for s in self._rows]

    def reset(self, mask: Array, seeds: Array, parameters: Array | None = None) -> None:
        """As `Environment.reset`, each worker for its own rows."""
        ids = np.flatnonzero(mask)
        own = [(rows.start <= ids) & (ids < rows.stop) for rows in self._rows]
        self._change(
            "reset",
            [
                (mask[rows].copy(), seeds[part], None if parameters is None else parameters[part])
                for rows, part in zip(self._rows, own, strict=True)
            ],
        )

    def step(self, command: Array) -> Outcome:
        """As `Environment.step`, on all workers at once."""
        if len(self._workers[0].journal) > LONGEST_JOURNAL:
            self.state()
        return Outcome(**self._change("step", [(command[rows].copy(),) for rows in self._rows]))

    def image(self) -> Array:
        """Return what the cameras see, as (batch, height, width, 3 for each camera) bytes."""
        return _joined(self._call("image", [()] * len(self._rows)))

    def state(self) -> State:
        """Return the state of all shards as one batch's. A worker that dies restarts from it."""
        parts = self._call("state", [()] * len(self._rows))
        for worker, part in zip(self._workers, parts, strict=True):
            worker.journal = [("call", ("load_state", part))]
        return _joined(parts)

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._change("load_state", [(_rows_of(state, rows),) for rows in self._rows])

    def _change(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> Any:
        results = self._call(method, arguments)
        for worker, own in zip(self._workers, arguments, strict=True):
            worker.journal.append(("call", (method, *own)))
        return _joined(results)

    def _call(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        for worker, own in zip(self._workers, arguments, strict=True):
            worker.send("call", method, *own)
        answers = [worker.receive() for worker in self._workers]
        for name in _SHOWN:
            setattr(self, name, np.concatenate([answer[name] for answer in answers]))
        return [answer["result"] for answer in answers]


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], dict):
        return {key: _joined([part[key] for part in parts]) for key in parts[0]}
    return None if parts[0] is None else np.concatenate(parts)


def _rows_of(node: Any, rows: slice) -> Any:
    return {k: _rows_of(v, rows) for k, v in node.items()} if isinstance(node, dict) else node[rows]
