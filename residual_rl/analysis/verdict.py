"""The figures of verdict.json, and the sentence that sums them up."""

from collections.abc import Mapping, Sequence
from typing import Any

from residual_rl.analysis.scoring import Scores, with_diverged_last
from residual_rl.analysis.statistics import FEWEST_GRADED_PAIRS, GradedTest, PairedTest
from residual_rl.core.measures import SUCCESS, Measure

FORMAT_VERSION = 1
RIVALS = {"base": "base", "tuned_base": "retuned base"}
_PHRASES = {"better": "better than", "worse": "worse than", "undecided": "undecided against"}


def paired_test(candidate: Scores, rival: Scores, objective: Measure) -> PairedTest | GradedTest:
    """Return the test that suits the objective, on two policies' scores of the same episodes."""
    if objective == SUCCESS:
        return PairedTest.of(candidate.success, rival.success)
    candidate, rival = with_diverged_last(candidate, rival)
    return GradedTest.of(candidate.of(objective), rival.of(objective), objective.sign)


def judge(
    scores: Mapping[str, Scores], objective: Measure, can_retune: bool = True
) -> dict[str, Any]:
    """Return each policy's score object, and the standing of `residual` against each rival.

    Unless the base `can_retune`, there is no retuned base, and the verdict against it is None.
    """
    scores = dict(zip(scores, with_diverged_last(*scores.values()), strict=True))
    figures: dict[str, Any] = {
        key: scores[key].summary() if key in scores else None for key in (*RIVALS, "residual")
    }
    rivals = [key for key in RIVALS if key in scores and "residual" in scores]
    absent = [key for key in rivals if key == "tuned_base" and not can_retune]
    tests = {
        key: paired_test(scores["residual"], scores[key], objective)
        for key in rivals
        if key not in absent
    }
    figures["objective"] = objective.name
    figures["limits"] = _limit_figures(scores)
    figures["verdict"] = {
        key: _within_limits(test.verdict, scores["residual"], scores[key])
        for key, test in tests.items()
    } | dict.fromkeys(absent)
    figures["paired"] = {
        key: {
            "difference": test.difference,
            "interval": test.interval and list(test.interval),
            "wins": test.wins,
            "losses": test.losses,
        }
        for key, test in tests.items()
    }
    return figures


def _within_limits(word: str, candidate: Scores, rival: Scores) -> str:
    """A policy that breaks a limit is never better, and is worse than one that breaks none.

    Nor is one better that diverges more often than its rival.
    """
    if word == "better" and candidate.excess_divergence(rival):
        word = "undecided"
    if not candidate.limit_excess:
        return word
    return "undecided" if rival.limit_excess and word != "worse" else "worse"


def _limit_figures(scores: Mapping[str, Scores]) -> dict[str, Any]:
    figures = {}
    for limit in next(iter(scores.values())).limits:
        means = {key: float(one.of(limit.measure).mean()) for key, one in scores.items()}
        broken_by = [key for key, mean in means.items() if limit.excess(mean) > 0]
        figures[limit.measure.name] = {"limit": limit.value, **means, "broken_by": broken_by}
    return figures


def _broken_limits(figures: Mapping[str, Any]) -> str:
    return "".join(
        f" The {RIVALS.get(key, 'policy')} breaks the limit on {name.replace('_', ' ')}: "
        f"{one[key]:.3g} against {one['limit']:g}."
        for name, one in figures["limits"].items()
        for key in one["broken_by"]
        if figures["verdict"].get(key, "") is not None
    )


def learning_figures(
    rows: Sequence[Mapping[str, float]], objective: Measure = SUCCESS
) -> dict[str, Any] | None:
    """Return a run's curve and its worst dip below the base, if the rows have the objective."""
    name = objective.name
    sign = objective.sign
    if name not in rows[0]:  # a run on a robot makes no evaluations
        return None
    worst = min(rows, key=lambda row: sign * row[name])
    dip = max(0.0, sign * (rows[0][f"base_{name}"] - worst[name]))
    return {
        **{key: [row[key] for row in rows] for key in ("steps", SUCCESS.name, name)},
        **{f"base_{key}": rows[0][f"base_{key}"] for key in (SUCCESS.name, name)},
        "worst_dip": dip,
        "worst_dip_steps": worst["steps"] if dip else None,
    }


def _gap(paired: Mapping[str, Any], objective: Measure) -> str:
    def signed(value: float) -> str:
        return f"{100 * value:+.1f}" if objective == SUCCESS else f"{value:+{objective.pattern}}"

    difference = signed(paired["difference"])
    text = f"{difference} points" if objective == SUCCESS else f"{objective.label} {difference}"
    if paired["interval"] is None:
        return f"{text}; an interval needs {FEWEST_GRADED_PAIRS} episodes"
    return f"{text}, 95% interval {' to '.join(map(signed, paired['interval']))}"


def sentence(
    figures: Mapping[str, Any],
    objective: Measure,
    subject: str = "policy",
    is_rival: str = "",
    relied_on: str | None = None,
) -> str:
    """Return the verdict against each rival in words, from the figures of `judge`.

    Args:
        figures: what `judge` returned.
        objective: the figure that was judged.
        subject: what is judged, as in "base with a trim".
        is_rival: the key of the rival that the policy itself is, if it is one.
        relied_on: what the retuning relied on, if that is why the run did not keep it.
    """
    if figures["residual"] is None:
        values = [
            f"{objective.show(figures[key][objective.name])} for the {label}"
            for key, label in RIVALS.items()
            if figures[key]
        ]
        return (
            f"With nothing learned, {objective.label} is {' and '.join(values)}, "
            f"over {figures['base']['episodes']} episodes.{_broken_limits(figures)}"
        )
    words = {key: word for key, word in figures["verdict"].items() if word and key != is_rival}
    is_one_rival = figures["tuned_base"] == figures["base"]
    if is_one_rival:
        words.pop("tuned_base", None)
    clauses = ", and ".join(
        f"{_PHRASES[word]} the {RIVALS[key]} ({_gap(figures['paired'][key], objective)})"
        for key, word in words.items()
    )
    if is_rival:
        said = f"The run ships the {RIVALS[is_rival]}, with nothing learned."
        said += clauses and f" It is {clauses}."
    else:
        said = f"The {subject} is {clauses}."
    if is_one_rival and figures["verdict"]["tuned_base"] is None:
        said += " The base has no parameter to retune."
    elif is_one_rival and relied_on:
        said += f" The retuned base was not kept, as it relied on {relied_on}."
    elif is_one_rival:
        said += " Retuning did not improve the base."
    if figures["residual"]["diverged"]:
        said += f" The policy diverged in {figures['residual']['diverged']} episodes."
    return said + _broken_limits(figures)
