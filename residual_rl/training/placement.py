"""Where a run's episodes are played. `cluster/` has the other answer."""

from residual_rl.config.experiment import Experiment
from residual_rl.config.run_config import RunConfig
from residual_rl.core.environment import Environment
from residual_rl.training.checkpoint_selector import CheckpointSelector, Evaluator, LocalEvaluator


class Placement:
    """Here, in the run's own process."""

    def simulations(self, config: RunConfig, experiment: Experiment) -> Environment:
        """Return the batch of `algo.envs` simulations to train in."""
        settings = config.settings
        return experiment.simulate(config.algo.envs, settings.engine, settings.threads)

    def more_simulations(
        self, config: RunConfig, experiment: Experiment, count: int
    ) -> Environment:
        """Return a batch of at most `count`, to tune and judge in while training waits."""
        return experiment.simulate_up_to(count, config.settings.engine, config.settings.threads)

    def evaluators(self, config: RunConfig) -> list[Evaluator]:
        """Return those who score the checkpoints."""
        settings = config.settings
        return [LocalEvaluator(CheckpointSelector(config, settings.threads, settings.device))]
