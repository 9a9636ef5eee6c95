"""Chooses the counts with which a run's stages fit into its time."""

import dataclasses
from collections.abc import Callable, Sequence

from residual_rl.config.plan import Plan
from residual_rl.config.run_config import RunConfig
from residual_rl.core.progress import clock_time
from residual_rl.training.recipe.budget import Budget
from residual_rl.training.timing.pace import Pace

# Shares of the time. The early stages seldom run to their longest, and the residual gets the rest.
_EVALUATIONS = 0.1
_FINAL_SCORES = 0.1
_EARLY_STAGES_AT_MOST = 0.7
_FEWEST_EPISODES = 16
_FEWEST_FINAL_EPISODES = 32
_SHRINKING = 0.8
_SMALL_ROUND = 256  # episodes. In rounds of a hundred, no stage can show a gain.
_WITH_A_CORRECTION = 1.3  # as long as the base alone, which then runs twice in each step
_PREDICTOR_FITS, _UPDATE_S = 3, 0.003  # a fit cannot be timed before there are episodes for it
# The residual's judging may end at once, or run to its longest. Half of that is kept free for it,
# so if its longest is a fifth of the time, the run ends within a tenth either way.
_KEPT_FOR_JUDGING = 0.5
_JUDGING_AT_MOST = 0.2


def plan_for(config: RunConfig, pace: Pace, seconds: float, typed: Sequence[str]) -> Plan:
    """Return the largest counts, up to those of the settings, that fit into `seconds`.

    What the caller `typed` stays. `minutes` among it means that the residual uses all that is left.
    """
    given = config.settings.evaluation
    episodes = given.episodes
    final_episodes = given.final_episodes
    if "evaluation.episodes" not in typed:
        allowed_s = _EVALUATIONS * seconds / (given.times + 2)
        episodes = _halved(episodes, _FEWEST_EPISODES, lambda n: pace.seconds(n) <= allowed_s)
    if "evaluation.final_episodes" not in typed:
        final_episodes = _halved(
            final_episodes,
            _FEWEST_FINAL_EPISODES,
            lambda n: _final_seconds(config, pace, n) <= _FINAL_SCORES * seconds,
        )
    plan = Plan(
        search_share=Budget.share_by_steps(config),
        episodes=episodes,
        final_episodes=final_episodes,
        open_ended="minutes" in typed and config.steps > 0,
    )
    while True:
        planned = dataclasses.replace(config, plan=plan)
        allowed_s = _EARLY_STAGES_AT_MOST * (seconds - closing_seconds(planned, pace))
        smaller = dataclasses.replace(plan, search_share=_SHRINKING * plan.search_share)
        can_shrink = Budget.of(dataclasses.replace(config, plan=smaller)).allows_search
        fits = _reserved_seconds(planned, pace) <= max(allowed_s, 0.0)
        if plan.open_ended:
            fits &= _judging_seconds(planned, pace) <= _JUDGING_AT_MOST * seconds
        if fits:
            return plan
        if not can_shrink:
            return _with_a_retuning_that_fits(planned, pace, allowed_s)
        plan = smaller


def _reserved_seconds(config: RunConfig, pace: Pace) -> float:
    """Return the time that the early stages must have for their searches to keep this size.

    Once those are small, they shrink for the retuning alone. One stage that can show its gain is
    worth more than three that cannot, and the others still run if time is left.
    """
    is_small = Budget.of(config).round_episodes <= _SMALL_ROUND
    if is_small and "retune" in _early_stages(config, pace):
        return stage_seconds(config, pace, "retune")
    return early_seconds(config, pace)


def _with_a_retuning_that_fits(config: RunConfig, pace: Pace, seconds: float) -> Plan:
    """The later stages are skipped if there is no time. The retuning is only shortened."""
    plan = config.plan
    assert plan is not None
    for rounds in range(Budget.of(config).retune_rounds - 1, 0, -1):
        if stage_seconds(dataclasses.replace(config, plan=plan), pace, "retune") <= seconds:
            break
        plan = dataclasses.replace(plan, retune_rounds=rounds)
    return plan


def least_seconds(config: RunConfig, pace: Pace) -> float:
    """Return the time of what is never skipped: any retuning, and the run's closing."""
    retunes = "retune" in _early_stages(config, pace)
    return retunes * stage_seconds(config, pace, "retune") + closing_seconds(config, pace)


def is_shrunk(config: RunConfig, plan: Plan) -> bool:
    """Return whether a plan has any count below that of the settings."""
    planned = dataclasses.replace(config, plan=plan)
    has_fewer = planned.evaluation != config.settings.evaluation
    return has_fewer or plan.search_share < Budget.share_by_steps(config)


def stage_seconds(config: RunConfig, pace: Pace, stage: str) -> float:
    """Return the longest that "retune", "predictor", "trim" or "cure" takes, with its judging."""
    budget = Budget.of(config)
    seconds = pace.seconds(budget.most_episodes(stage), budget.batch)
    if stage == "retune":
        return seconds
    fitting_s = _PREDICTOR_FITS * budget.updates * _UPDATE_S if stage == "predictor" else 0.0
    return _WITH_A_CORRECTION * seconds + fitting_s


def early_seconds(config: RunConfig, pace: Pace) -> float:
    """Return the longest that the stages before the residual should take together."""
    return sum(stage_seconds(config, pace, name) for name in _early_stages(config, pace))


def _early_stages(config: RunConfig, pace: Pace) -> list[str]:
    if config.why_no_stages() or not Budget.of(config).allows_search:
        return []
    stages = config.settings.stages
    applies = {
        "retune": stages.retune and config.experiment.base.tunables,
        "predictor": stages.predictor and pace.has_errors,
        "trim": stages.trim,
    }
    return [name for name, runs in applies.items() if runs]


def closing_seconds(config: RunConfig, pace: Pace) -> float:
    """Return the usual time from the residual's last step to the end of the run."""
    evaluation = config.evaluation
    seconds = pace.seconds(evaluation.episodes) + _KEPT_FOR_JUDGING * _judging_seconds(config, pace)
    return seconds + _final_seconds(config, pace, evaluation.final_episodes)


def plan_lines(config: RunConfig, pace: Pace, seconds: float) -> list[str]:
    """Return the lines that tell a user the plan of `config`, which has `seconds` left."""
    plan = config.plan
    lines = []
    assert plan is not None
    rate = pace.sizes[-1] / pace.wave_seconds[-1]
    early_s = early_seconds(config, pace)
    closing_s = closing_seconds(config, pace)
    if early_s:
        lines.append(
            f"before the residual: searches at {plan.search_share:.0%} of their full size, "
            f"for at most {clock_time(min(early_s, max(seconds - closing_s, 0.0)))}"
        )
    most = "" if plan.open_ended else f"{config.steps:,} steps, or fewer in "
    lines.append(f"residual: {most}the time that is left, evaluated on {plan.episodes} episodes")
    lines.append(
        f"judging it, and {plan.final_episodes} held-out episodes: about {clock_time(closing_s)}"
    )
    title = f"Plan for minutes={config.settings.minutes:g}, at {rate:,.1f} episodes a second:"
    return [title, *(f"  {line}" for line in lines)]


def _judging_seconds(config: RunConfig, pace: Pace) -> float:
    if config.why_no_stages():
        return 0.0
    budget = Budget.of(config)
    wave = budget.batch if budget.allows_search else budget.choice
    return pace.seconds(budget.most_episodes("residual"), wave)


def _final_seconds(config: RunConfig, pace: Pace, episodes: int) -> float:
    spec = config.experiment.spec
    has_rival = config.why_no_stages() is None and bool(config.experiment.base.tunables)
    longer = max(spec.scoring_steps / spec.episode_steps, 1.0)
    return (2 + has_rival) * longer * pace.seconds(episodes)


def _halved(count: int, fewest: int, fits: Callable[[int], bool]) -> int:
    while count > fewest and not fits(count):
        count = max(count // 2, fewest)
    return count
