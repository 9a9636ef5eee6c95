"""Where a run's episodes are played. `cluster/` has the other answer."""

from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.experiment import Experiment
from residual_rl.config.run_config import RunConfig
from residual_rl.core.environment import Environment
from residual_rl.training.checkpoint_selector import CheckpointSelector, Evaluator, LocalEvaluator


class Placement:
    """Here, in the run's own process, and on any workers of `pool`."""

    def __init__(self, pool: Pool | None = None) -> None:
        self.pool = pool or Pool()

    def simulations(self, config: RunConfig, experiment: Experiment) -> Environment:
        """Return the batch of `algo.envs` simulations to train in."""
        settings = config.settings
        return experiment.simulate(config.algo.envs, settings.engine, settings.threads)

    def player(self, config: RunConfig, experiment: Experiment, count: int) -> SharedPlayer:
        """Return a player of at most `count` episodes at once, to tune and judge with."""
        settings = config.settings
        return SharedPlayer(experiment, count, settings.engine, settings.threads, self.pool)

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        """Return those who score the checkpoints."""
        settings = config.settings
        pool = self.pool if settings.device == "cpu" else Pool()  # a GPU's actor stays here
        return [LocalEvaluator(CheckpointSelector(config, settings.threads, settings.device, pool))]
