"""Scores many runs on common episodes, and sums them up over seeds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis import verdict
from residual_rl.analysis.report import study_page
from residual_rl.analysis.scoring import score
from residual_rl.analysis.statistics import bootstrap_interval, interquartile_mean
from residual_rl.core.errors import UserError
from residual_rl.runs.files import write_json, write_text
from residual_rl.runs.folder import Run
from residual_rl.runs.grouping import group, task_settings, variant_settings
from residual_rl.runs.judging import CompareSettings
from residual_rl.runs.problem import Problem
from residual_rl.runs.progress import progress_bar

_MEASURES = ("episodes", "success_rate", "mean_return", "residual_size", "time_at_bound", "jerk")


class Study:
    """`problems` holds what each run is to be scored on. Building one writes nothing."""

    def __init__(
        self,
        settings: CompareSettings,
        runs: Sequence[Run],
        problems: Sequence[Problem],
        skipped: Sequence[str],
    ) -> None:
        self._settings = settings
        engines = [settings.engine or run.config.settings.engine for run in runs]
        tasks = group(list(map(task_settings, problems, engines)), "env.name")
        self._figures: dict[str, Any] = {
            "format_version": verdict.FORMAT_VERSION,
            "runs": settings.runs,
            "episodes": settings.episodes,
            "seed": settings.seed,
            "skipped": list(skipped),
            "tasks": [
                self._judge(label, problems[rows[0]], engines[rows[0]], [runs[i] for i in rows])
                for label, rows in tasks.items()
            ],
        }

    def write(self, out: Path) -> dict[str, Any]:
        write_json(out / "verdict.json", self._figures)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(_tidy_rows(self._figures))
        write_text(out / "study.csv", text.getvalue())
        write_text(out / "report.html", study_page(self._figures))
        return self._figures

    def _judge(
        self, label: str, problem: Problem, engine: str, runs: Sequence[Run]
    ) -> dict[str, Any]:
        settings = self._settings
        env = problem.simulate_for_scoring(settings.episodes, engine, settings.threads)
        seeds = settings.test_seeds(settings.episodes)
        groups = group([variant_settings(run) for run in runs], "algo.name")
        for rows in groups.values():
            _refuse_repeated_seeds([runs[row] for row in rows])
        policies = [run.policy(settings.checkpoint) for run in runs]
        tuned = settings.retuned(problem, runs[0].config.settings.engine)
        results = []
        with progress_bar(f"scoring {label}", (len(runs) + 2) * len(seeds), "episode") as bar:
            rivals = {
                key: score(env, one.base_design(), None, seeds, bar.update)
                for key, one in zip(verdict.RIVALS, (problem, tuned), strict=True)
            }
            for run, (design, actor, steps) in zip(runs, policies, strict=True):
                judged = verdict.judge(
                    {**rivals, "residual": score(env, design, actor, seeds, bar.update)}
                )
                results.append(
                    {
                        "run": str(run.path),
                        "seed": run.config.settings.seed,
                        "checkpoint_steps": steps,
                        **{key: judged[key] for key in ("residual", "verdict", "paired")},
                        "learning": verdict.learning_figures(run.curve()),
                    }
                )
        return {
            "label": label,
            "engine": engine,
            **{key: scores.summary() for key, scores in rivals.items()},
            "tuned_params": tuned.settings.base_params,
            "variants": [
                _over_seeds(name, [results[i] for i in rows]) for name, rows in groups.items()
            ],
        }


def table(figures: Mapping[str, Any]) -> str:
    """Return the study as text, with one block for each task."""
    lines = [f"Left out: {reason}" for reason in figures["skipped"]]
    if len(figures["tasks"]) > 1:
        lines.append(
            f"These runs cover {len(figures['tasks'])} different tasks, which are kept apart."
        )
    for task in figures["tasks"]:
        rows = [
            (label, f"{task[key]['success_rate']:6.1%}") for key, label in verdict.RIVALS.items()
        ]
        for variant in task["variants"]:
            ends, count = variant["interval"], len(variant["runs"])
            spread = f"{ends[0]:.1%} to {ends[1]:.1%}, {count} seeds" if ends else "one seed"
            better = f"{variant['seeds_better']['tuned_base']} better than the retuned base"
            rows.append((variant["label"], f"{variant['success_rate']:6.1%}  ({spread}; {better})"))
        width = max(len(label) for label, _ in rows)
        lines.append(f"{task['label']}: success on {figures['episodes']} held-out episodes")
        lines += [f"  {label:{width}}  {text}" for label, text in rows]
    return "\n".join(lines)


def _refuse_repeated_seeds(runs: Sequence[Run]) -> None:
    seen: dict[int, Run] = {}
    for run in runs:
        if (first := seen.setdefault(run.config.settings.seed, run)) is not run:
            raise UserError(
                f"{first.path} and {run.path} have the same settings and seed, "
                "so one result would count twice; move one of them away"
            )


def _over_seeds(label: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    rates = np.array([run["residual"]["success_rate"] for run in runs])
    return {
        "label": label,
        "success_rate": float(interquartile_mean(rates)),
        "interval": bootstrap_interval(rates),
        "seeds_better": {
            key: sum(run["verdict"][key] == "better" for run in runs) for key in verdict.RIVALS
        },
        "runs": runs,
    }


def _tidy_rows(figures: Mapping[str, Any]) -> Iterator[list[Any]]:
    yield ["task", "policy", "run", "seed", "steps", *_MEASURES]
    for task in figures["tasks"]:
        label = _as_text(task["label"])
        for key in verdict.RIVALS:
            yield [label, key, "", "", "", *(task[key][name] for name in _MEASURES)]
        for variant in task["variants"]:
            for run in variant["runs"]:
                about = [
                    _as_text(variant["label"]),
                    _as_text(run["run"]),
                    run["seed"],
                    run["checkpoint_steps"],
                ]
                yield [label, *about, *(run["residual"][name] for name in _MEASURES)]


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
