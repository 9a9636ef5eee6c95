"""The figures of verdict.json, and the sentence that sums them up."""

from collections.abc import Mapping, Sequence
from typing import Any

from residual_rl.analysis.scoring import Scores
from residual_rl.analysis.statistics import FEWEST_GRADED_PAIRS, GradedTest, PairedTest
from residual_rl.core.measures import SUCCESS, Measure

FORMAT_VERSION = 1
RIVALS = {"base": "base", "tuned_base": "retuned base"}
_PHRASES = {"better": "better than", "worse": "worse than", "undecided": "undecided against"}


def paired_test(candidate: Scores, rival: Scores, objective: Measure) -> PairedTest | GradedTest:
    """Return the test that suits the objective, on two policies' scores of the same episodes."""
    if objective == SUCCESS:
        return PairedTest.of(candidate.success, rival.success)
    return GradedTest.of(candidate.of(objective), rival.of(objective), objective.sign)


def judge(scores: Mapping[str, Scores], objective: Measure) -> dict[str, Any]:
    """Return each policy's score object, and the residual's standing against each rival."""
    figures: dict[str, Any] = {
        key: scores[key].summary() if key in scores else None for key in (*RIVALS, "residual")
    }
    rivals = [key for key in RIVALS if key in scores and "residual" in scores]
    tests = {key: paired_test(scores["residual"], scores[key], objective) for key in rivals}
    figures["objective"] = objective.name
    figures["limits"] = _limit_figures(scores)
    figures["verdict"] = {
        key: _within_limits(test.verdict, scores["residual"], scores[key])
        for key, test in tests.items()
    }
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
    """A policy that breaks a limit is never better, and is worse than one that breaks none."""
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


def _broken_limits(figures: Mapping[str, Any], subject: str) -> str:
    return "".join(
        f" The {RIVALS.get(key, subject)} breaks the limit on {name.replace('_', ' ')}: "
        f"{one[key]:.3g} against {one['limit']:g}."
        for name, one in figures["limits"].items()
        for key in one["broken_by"]
    )


def learning_figures(
    rows: Sequence[Mapping[str, float]], objective: Measure = SUCCESS
) -> dict[str, Any] | None:
    """Return a run's curve and its worst dip below the base, if the rows have the objective."""
    name, sign = objective.name, objective.sign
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


def sentence(figures: Mapping[str, Any], objective: Measure, subject: str = "residual") -> str:
    """Return the verdict against each rival in words, from the figures of `judge`."""
    if figures["residual"] is None:
        values = [
            f"{objective.show(figures[key][objective.name])} for the {label}"
            for key, label in RIVALS.items()
            if figures[key]
        ]
        return (
            f"With no residual, {objective.label} is {' and '.join(values)}, "
            f"over {figures['base']['episodes']} episodes.{_broken_limits(figures, subject)}"
        )
    clauses = [
        f"{_PHRASES[word]} the {RIVALS[key]} ({_gap(figures['paired'][key], objective)})"
        for key, word in figures["verdict"].items()
    ]
    return f"The {subject} is {', and '.join(clauses)}.{_broken_limits(figures, subject)}"
