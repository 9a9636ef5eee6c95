"""Puts a run's simulations and evaluations on a cluster's workers."""

import tempfile
from pathlib import Path

import torch

from residual_rl.config.experiment import Experiment
from residual_rl.config.run_config import RunConfig
from residual_rl.core.environment import Environment
from residual_rl.learn.wide_observations import most_simulations
from residual_rl.sim.backends.engines import fitting_batch
from residual_rl.training.checkpoint_selector import CheckpointSelector, Evaluator
from residual_rl.training.cluster.sharded_env import ShardedEnv
from residual_rl.training.cluster.worker_payload import WorkerPayload
from residual_rl.training.cluster.workers import ClusterSettings, Worker
from residual_rl.training.placement import Placement

_WORTH_WORKERS = 64  # simulations; fewer are done before a new worker has started


def _selection(payload: WorkerPayload) -> CheckpointSelector:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        config = RunConfig.from_config(payload.config, payload.unpack(Path(folder)))
        return CheckpointSelector(config, threads=1, device="cpu")


class OnCluster(Placement):
    """Uses as many of a cluster's workers as the settings ask, and this process for the rest."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings

    def simulations(self, config: RunConfig, experiment: Experiment) -> Environment:
        """Return the run's batch, spread over the samplers if there are any."""
        if not self._settings.samplers:
            return super().simulations(config, experiment)
        return ShardedEnv(
            experiment, config.algo.envs, config.settings.engine, self._settings.samplers
        )

    def more_simulations(
        self, config: RunConfig, experiment: Experiment, count: int
    ) -> Environment:
        """Return a batch on as many more workers. They borrow the idle samplers' cores."""
        if not self._settings.samplers or count < _WORTH_WORKERS:
            return super().more_simulations(config, experiment, count)
        engine = config.settings.engine
        count = most_simulations(experiment.spec, fitting_batch(engine, count))
        return ShardedEnv(experiment, count, engine, min(self._settings.samplers, count), cores=0)

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        """Return a worker for each of the evaluators, or else one evaluator in this process."""
        if not self._settings.evaluators:
            return super().evaluators(config)
        payload = WorkerPayload.of(config.to_config(), config.experiment)
        return [Worker(_selection, payload) for _ in range(self._settings.evaluators)]
