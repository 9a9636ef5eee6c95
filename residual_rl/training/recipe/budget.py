"""How many episodes the stages get. All follows from the task's search and the run's `steps`."""

from dataclasses import dataclass

from residual_rl.analysis.evolution import GROUP
from residual_rl.analysis.tuning import LARGEST_GENERATION
from residual_rl.config.run_config import RunConfig
from residual_rl.learn.algorithms import learner_type

_ROUNDS_IN_A_SEARCH = 9  # `tune`'s default search is this many rounds long
_GENERATIONS_IN_A_ROUND = 12
_SMALLEST_GENERATION, _FEWEST_GENERATIONS = 32, 3
_PREDICTOR_UPDATES, _FEWEST_UPDATES = 2500, 200


@dataclass(frozen=True)
class Budget:
    """Searches run in rounds, each of `generations` generations of `batch` episodes.

    Attributes:
        choice: the most paired episodes that judge a stage.
        confirmation: the most fresh episodes on which a winner must then beat the retuned base.
        updates: gradient steps each time that the predictor is fitted.
    """

    generations: int
    batch: int
    choice: int
    confirmation: int
    updates: int

    @classmethod
    def of(cls, config: RunConfig) -> "Budget":
        """Return the full budget at the task's default steps or more, and a share of it below."""
        task = config.experiment.settings
        usual_steps = task.default_steps.get(learner_type(config.algo.name).family, config.steps)
        share = min(config.steps / max(usual_steps, 1), 1.0)
        search = task.default_search
        episodes = int(share * search.generations * search.batch / _ROUNDS_IN_A_SEARCH)
        batch = episodes // _GENERATIONS_IN_A_ROUND // GROUP * GROUP
        batch = min(max(batch, _SMALLEST_GENERATION), LARGEST_GENERATION)
        evaluation = config.settings.evaluation
        choice = max(episodes // batch * batch, evaluation.episodes)
        return cls(
            generations=episodes // batch,
            batch=batch,
            choice=choice,
            confirmation=max(2 * choice, evaluation.final_episodes),
            updates=max(int(share * _PREDICTOR_UPDATES), _FEWEST_UPDATES),
        )

    @property
    def round_episodes(self) -> int:
        """The episodes in one round."""
        return self.generations * self.batch

    @property
    def allows_search(self) -> bool:
        """Whether a round is long enough to be worth starting."""
        return self.generations >= _FEWEST_GENERATIONS
