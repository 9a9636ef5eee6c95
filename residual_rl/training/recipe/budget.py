"""How many episodes the stages get. It follows from the task's search, and `steps` or a plan."""

from dataclasses import dataclass

from residual_rl.analysis.tuning import paring
from residual_rl.analysis.tuning.evolution import GROUP
from residual_rl.analysis.tuning.tuner import LARGEST_GENERATION
from residual_rl.config.run_config import RunConfig
from residual_rl.learn.algorithms import learner_type

# The first retuning and the trim stop sooner if they stop moving.
MOST_FIRST_ROUNDS = 3
SECOND_ROUNDS = 3
# A trim stands in for numbers that cannot be reached. With source, it gets a short trial.
_MOST_TRIM_ROUNDS = 8
_TRIM_ROUNDS_WITH_SOURCE = 3
CURING_ROUNDS = 1
FURTHER_ROUNDS = 2  # of the second retuning, if it is ahead
# The searches start narrower than `tune`, and the second narrower again, as shares of its spread.
FIRST_SPREAD = 0.8
SECOND_SPREAD = 0.6
_ROUNDS_IN_A_SEARCH = 9  # `tune`'s default search is this many rounds long
_GENERATIONS_IN_A_ROUND = 12
_SMALLEST_GENERATION = 32
_FEWEST_GENERATIONS = 3
_PREDICTOR_UPDATES = 2500
_FEWEST_UPDATES = 200
# It takes about this many pairs to show that 5% of failures are fewer than 8%.
_ENOUGH_FOR_A_CHOICE = 800
_LONGEST_CHOICE = 4  # times the usual one
_USUAL_ERRORS = 12  # kinds, each with two sizes
_FEWEST_FOR_A_MARGIN = 16
_MOST_FOR_A_MARGIN = 32


@dataclass(frozen=True)
class Budget:
    """Searches run in rounds, each of `generations` generations of `batch` episodes.

    Attributes:
        choice: the most paired episodes that judge a stage.
        confirmation: the most fresh episodes on which a winner must then beat the retuned base.
        margin: the episodes of a first look at a winner under each error, or 0 for none.
        updates: gradient steps each time that the predictor is fitted.
        trim_rounds: the most that the trim gets.
        retune_rounds: the most that the first retuning gets, with the rival's further search.
        time_share: the share of its size that a time limit leaves to the search.
    """

    generations: int
    batch: int
    choice: int
    confirmation: int
    updates: int
    trim_rounds: int
    retune_rounds: int
    margin: int = 0
    time_share: float = 1.0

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
        has_source = config.experiment.base.rewritten and config.settings.stages.retune
        planned_rounds = config.plan.retune_rounds if config.plan else None
        return cls(
            generations=episodes // batch,
            batch=batch,
            choice=choice,
            confirmation=max(2 * choice, evaluation.final_episodes),
            updates=max(int(share * _PREDICTOR_UPDATES), _FEWEST_UPDATES),
            margin=margin * config.settings.stages.margins,
            trim_rounds=_TRIM_ROUNDS_WITH_SOURCE if has_source else _MOST_TRIM_ROUNDS,
            retune_rounds=planned_rounds or MOST_FIRST_ROUNDS + SECOND_ROUNDS,
            time_share=min(share / max(cls.share_by_steps(config), 1e-9), 1.0),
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

    @property
    def longest_choice(self) -> int:
        """The episodes to which a choice goes on while its challenger is ahead, but not clearly."""
        enough = int(self.time_share * _ENOUGH_FOR_A_CHOICE)
        return max(self.choice, min(_LONGEST_CHOICE * self.choice, enough))

    def most_episodes(self, stage: str) -> int:
        """Return about how many episodes a stage plays if none of its parts ends early."""
        rounds, parings, choices, confirmations = {
            "retune": (self.retune_rounds, 1, 2, 0),
            # With the second retuning and its rival.
            "predictor": (SECOND_ROUNDS + 2 * FURTHER_ROUNDS + 1, 1, 3, 2),
            "trim": (self.trim_rounds, 0, 2, 2),
            "cure": (CURING_ROUNDS, 1, 2, 1),
            "residual": (0, 0, 3, 4),  # its judging alone
        }[stage]
        searched = rounds * self.round_episodes
        judged = choices * self.choice + confirmations * self.confirmation
        judged += 2 * (self.longest_choice - self.choice)  # one close choice, for both sides
        # The base's margins are played once, beside those of the first winner.
        judged += (2 if stage == "retune" else 1) * 2 * _USUAL_ERRORS * self.margin
        return searched + parings * paring.most_episodes(searched) + judged

    @property
    def allows_search(self) -> bool:
        """Whether a round is long enough to be worth starting."""
        return self.generations >= _FEWEST_GENERATIONS
