"""The figures of verdict.json, and the sentence that sums them up."""

from collections.abc import Mapping, Sequence
from typing import Any

from residual_rl.analysis.scoring import Scores
from residual_rl.analysis.statistics import PairedTest

FORMAT_VERSION = 1
RIVALS = {"base": "base", "tuned_base": "retuned base"}
_PHRASES = {"better": "better than", "worse": "worse than", "undecided": "undecided against"}


def judge(scores: Mapping[str, Scores]) -> dict[str, Any]:
    """Return each policy's score object, and the residual's standing against each rival."""
    figures: dict[str, Any] = {
        key: scores[key].summary() if key in scores else None for key in (*RIVALS, "residual")
    }
    rivals = RIVALS if "residual" in scores else {}
    tests = {key: PairedTest.of(scores["residual"].success, scores[key].success) for key in rivals}
    figures["verdict"] = {key: test.verdict for key, test in tests.items()}
    figures["paired"] = {
        key: {
            "difference": test.difference,
            "interval": list(test.interval),
            "wins": test.wins,
            "losses": test.losses,
        }
        for key, test in tests.items()
    }
    return figures


def learning_figures(rows: Sequence[Mapping[str, float]]) -> dict[str, Any]:
    base, worst = rows[0]["base_success_rate"], min(rows, key=lambda row: row["success_rate"])
    dip = max(0.0, base - worst["success_rate"])
    return {
        "steps": [row["steps"] for row in rows],
        "success_rate": [row["success_rate"] for row in rows],
        "base_success_rate": base,
        "worst_dip": dip,
        "worst_dip_steps": worst["steps"] if dip else None,
    }


def points(paired: Mapping[str, Any]) -> str:
    low, high = (100 * end for end in paired["interval"])
    return f"{100 * paired['difference']:+.1f} points, 95% interval {low:+.1f} to {high:+.1f}"


def sentence(figures: Mapping[str, Any], subject: str = "residual") -> str:
    if figures["residual"] is None:
        rates = [
            f"the {label} succeeds in {figures[key]['success_rate']:.1%}"
            for key, label in RIVALS.items()
            if figures[key]
        ]
        return f"With no residual, {' and '.join(rates)} of {figures['base']['episodes']} episodes."
    clauses = [
        f"{_PHRASES[figures['verdict'][key]]} the {label} ({points(figures['paired'][key])})"
        for key, label in RIVALS.items()
    ]
    return f"The {subject} is {', and '.join(clauses)}."
