"""Puts a run's simulations and evaluations on a cluster's workers."""

import tempfile
from pathlib import Path

import torch

from residual_rl.cluster.parcel import Parcel
from residual_rl.cluster.sharded_env import ShardedEnv
from residual_rl.cluster.workers import ClusterSettings, Worker
from residual_rl.core.environment import Environment
from residual_rl.runs.config import RunConfig
from residual_rl.runs.problem import Problem
from residual_rl.runs.selection import Evaluator, Selection
from residual_rl.runs.training import Placement


def _selection(parcel: Parcel) -> Selection:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        config = RunConfig.from_config(parcel.config, parcel.unpack(Path(folder)))
        return Selection(config, threads=1, device="cpu")


class OnCluster(Placement):
    def __init__(self, settings: ClusterSettings) -> None:
        self._settings = settings

    def simulations(self, config: RunConfig, problem: Problem) -> Environment:
        if not self._settings.samplers:
            return super().simulations(config, problem)
        return ShardedEnv(
            problem, config.algo.envs, config.settings.engine, self._settings.samplers
        )

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        if not self._settings.evaluators:
            return super().evaluators(config)
        parcel = Parcel.of(config.to_config(), config.problem)
        return [Worker(_selection, parcel) for _ in range(self._settings.evaluators)]
