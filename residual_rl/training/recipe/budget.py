"""How many episodes the stages get. It follows from the task's search, and `steps` or a plan."""

from dataclasses import dataclass

from residual_rl.analysis.evolution import GROUP
from residual_rl.analysis.tuning import LARGEST_GENERATION
from residual_rl.config.run_config import RunConfig
from residual_rl.learn.algorithms import learner_type

# The first retuning and the trim stop sooner if they stop moving.
MOST_FIRST_ROUNDS, SECOND_ROUNDS, MOST_TRIM_ROUNDS = 3, 3, 8
_ROUNDS_IN_A_SEARCH = 9  # `tune`'s default search is this many rounds long
_GENERATIONS_IN_A_ROUND = 12
_SMALLEST_GENERATION, _FEWEST_GENERATIONS = 32, 3
_PREDICTOR_UPDATES, _FEWEST_UPDATES = 2500, 200
_USUAL_ERRORS = 12
_FEWEST_FOR_A_MARGIN = 16
_MOST_FOR_A_MARGIN = 48


@dataclass(frozen=True)
class Budget:
    """Searches run in rounds, each of `generations` generations of `batch` episodes.

    Attributes:
        choice: the most paired episodes that judge a stage.
        confirmation: the most fresh episodes on which a winner must then beat the retuned base.
        margin: the episodes of a first look at a winner under each error, or 0 for none.
        updates: gradient steps each time that the predictor is fitted.
    """

    generations: int
    batch: int
    choice: int
    confirmation: int
    updates: int
    margin: int = 0

    @classmethod
    def of(cls, config: RunConfig) -> "Budget":
        """Return the share of the full budget that the run's plan, or else its steps, give."""
        share = cls.share_by_steps(config) if config.plan is None else config.plan.search_share
        search = config.experiment.settings.default_search
        episodes = int(share * search.generations * search.batch / _ROUNDS_IN_A_SEARCH)
        batch = episodes // _GENERATIONS_IN_A_ROUND // GROUP * GROUP
        batch = min(max(batch, _SMALLEST_GENERATION), LARGEST_GENERATION)
        evaluation = config.evaluation
        choice = max(episodes // batch * batch, evaluation.episodes)
        margin = min(max(choice // _USUAL_ERRORS, _FEWEST_FOR_A_MARGIN), _MOST_FOR_A_MARGIN, choice)
        return cls(
            generations=episodes // batch,
            batch=batch,
            choice=choice,
            confirmation=max(2 * choice, evaluation.final_episodes),
            updates=max(int(share * _PREDICTOR_UPDATES), _FEWEST_UPDATES),
            margin=margin * config.settings.stages.margins,
        )

    @staticmethod
    def share_by_steps(config: RunConfig) -> float:
        """Return the share of the full budget that the run's `steps` give it."""
        family = learner_type(config.algo.name).family
        usual_steps = config.experiment.settings.default_steps.get(family, config.steps)
        return min(config.steps / max(usual_steps, 1), 1.0)

    @property
    def round_episodes(self) -> int:
        """The episodes in one round."""
        return self.generations * self.batch

    def most_episodes(self, stage: str) -> int:
        """Return about how many episodes a stage plays if none of its parts ends early."""
        rounds, choices, confirmations = {
            "retune": (MOST_FIRST_ROUNDS + SECOND_ROUNDS, 2, 0),
            "predictor": (3 * SECOND_ROUNDS + 1, 3, 2),  # with the second retuning and its rival
            "trim": (MOST_TRIM_ROUNDS, 2, 2),
            "residual": (0, 3, 4),  # its judging alone
        }[stage]
        choices += bool(self.margin)  # a winner's margins take about as long as a choice
        return (
            rounds * self.round_episodes + choices * self.choice + confirmations * self.confirmation
        )

    @property
    def allows_search(self) -> bool:
        """Whether a round is long enough to be worth starting."""
        return self.generations >= _FEWEST_GENERATIONS
