"""Where a run's episodes are played. `cluster/` has the other answer."""

import itertools
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.workers.division import has_separate_rows, is_divisible, stays_here
from residual_rl.analysis.workers.host import without_base
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import TRIAL_ROWS, SharedPlayer
from residual_rl.config.experiment import Experiment
from residual_rl.config.recipe import StageRecord
from residual_rl.config.run_config import RunConfig
from residual_rl.core.base_policy import NoBase
from residual_rl.core.environment import Environment
from residual_rl.learn.deadline import worth_of_success
from residual_rl.learn.learner import Learner
from residual_rl.learn.samplers import Samplers
from residual_rl.training.checkpoint_selector import CheckpointSelector, Evaluator, LocalEvaluator
from residual_rl.training.sampling.hosted import Blueprint, with_deadline
from residual_rl.training.sampling.shared import SharedSamplers

# Workers that divide a block each repeat its array work, so a large batch is made of several.
_BLOCK = 256


@dataclass(frozen=True)
class TrainingBatch:
    """The `algo.envs` simulations of an experiment that a learner trains in, as blocks."""

    experiment: Experiment
    blocks: list[Environment]


class Placement:
    """Here, in the run's own process, and on any workers of `pool`."""

    def __init__(self, pool: Pool | None = None) -> None:
        self.pool = pool or Pool()

    def simulations(self, config: RunConfig, experiment: Experiment) -> TrainingBatch:
        """Return the simulations to train in. Their blocks do not depend on the workers."""
        settings = config.settings
        count = config.algo.envs
        base = experiment.base
        blocks = -(-count // _BLOCK) if has_separate_rows(base) and not stays_here(base) else 1
        edges = np.linspace(0, count, blocks + 1).round().astype(int).tolist()
        sizes = [end - begin for begin, end in itertools.pairwise(edges)]
        return TrainingBatch(
            experiment, [experiment.simulate(n, settings.engine, settings.threads) for n in sizes]
        )

    def samplers(self, config: RunConfig, batch: TrainingBatch, learner: Learner) -> Samplers:
        """Return those who play the learner's rollouts."""
        settings = config.settings
        pool = self.pool
        experiment = batch.experiment
        controller_spec = learner.inputs.controller_spec
        worth = None
        if settings.deadline:
            record = config.record or StageRecord(controller_spec.adaptation)
            worth = worth_of_success(record.return_scale, record.success_rate)
        envs = [with_deadline(env, worth) for env in batch.blocks]
        divides = is_divisible(experiment, settings.engine, controller_spec, pool.is_local)
        # On this machine, MuJoCo's threads share a single block as well, and a GPU's actor stays.
        pays = not pool.is_local or (settings.device == "cpu" and (divides or len(envs) > 1))
        if not (pool.size and pays and learner.explores_by_row) or stays_here(experiment.base):
            return Samplers(envs, controller_spec, learner)

        def blueprint() -> Blueprint:
            return Blueprint(
                payload=WorkerPayload.of(experiment.to_config(), experiment),
                engine=settings.engine,
                controller_spec=without_base(controller_spec),
                has_base=controller_spec.base is not NoBase,
                algo=config.algo,
                parameters=envs[0].parameter_layout,
                privileged=learner.inputs.privileged,
                floor=learner.floor,
                worth=worth,
            )

        def start_workers() -> None:
            self.player(config, config.experiment, TRIAL_ROWS).start_workers()

        return SharedSamplers(
            envs, controller_spec, learner, pool, divides, blueprint, start_workers
        )

    def player(self, config: RunConfig, experiment: Experiment, count: int) -> SharedPlayer:
        """Return a player of at most `count` episodes at once, to tune and judge with."""
        settings = config.settings
        return SharedPlayer(experiment, count, settings.engine, settings.threads, self.pool)

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        """Return those who score the checkpoints."""
        settings = config.settings
        pool = self.pool if settings.device == "cpu" else Pool()  # a GPU's actor stays here
        return [LocalEvaluator(CheckpointSelector(config, settings.threads, settings.device, pool))]
