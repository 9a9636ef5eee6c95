"""Puts a run's simulations and evaluations on a cluster's workers."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import torch

from residual_rl.analysis.workers.host import Batch, Host
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.run_config import RunConfig
from residual_rl.training.checkpoint_selector import CheckpointSelector, Evaluator
from residual_rl.training.cluster.workers import ClusterSettings, Worker
from residual_rl.training.placement import Placement


def _selection(payload: WorkerPayload) -> CheckpointSelector:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        config = RunConfig.from_config(payload.config, payload.unpack(Path(folder)))
        return CheckpointSelector(config, threads=1, device="cpu", pool=Pool())


class _Sampler:
    """Implements `analysis.workers.pool.Worker` on a core of the cluster."""

    def __init__(self, batch: Batch) -> None:
        self._worker = Worker(Host)

    def call(self, method: str, *arguments: Any) -> Any:
        self._worker.send(method, *arguments)
        answer = self._worker.receive()
        if method == "hold":
            self._worker.journal = [(method, arguments)]
        return answer

    def close(self) -> None:
        self._worker.close()


class OnCluster(Placement):
    """Uses as many of a cluster's workers as the settings ask, and this machine for the rest."""

    def __init__(self, settings: ClusterSettings, threads: int = 1) -> None:
        remote = Pool(settings.samplers, _Sampler, is_local=False)
        super().__init__(remote if settings.samplers else Pool.local(threads))
        self._settings = settings

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        """Return a worker for each of the evaluators, or else one evaluator in this process."""
        if not self._settings.evaluators:
            return super().evaluators(config)
        planned = config.to_config() | {"evaluation": dataclasses.asdict(config.evaluation)}
        payload = WorkerPayload.of(planned, config.experiment)
        return [Worker(_selection, payload) for _ in range(self._settings.evaluators)]
