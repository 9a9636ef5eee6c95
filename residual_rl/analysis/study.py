"""Scores many runs on common episodes, and sums them up over seeds."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis import verdict
from residual_rl.analysis.grouping import group, task_settings, variant_settings
from residual_rl.analysis.judging import CompareSettings, rival_contenders
from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.report import study_page
from residual_rl.analysis.scoring import score, score_each, with_diverged_last
from residual_rl.analysis.statistics import interquartile_mean, seed_interval
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.experiment import Experiment
from residual_rl.config.run import Run
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.measures import Measure
from residual_rl.core.progress import progress_bar, warn
from residual_rl.core.spec import TaskSpec
from residual_rl.storage.files import write_json, write_text

_MEASURES = ("episodes", "success_rate", "mean_return", "residual_size", "time_at_bound", "jerk")
_LAST_COLUMNS = ("settle_seconds",)


class Study:
    """`experiments` holds what each run is to be scored on. Building one writes nothing."""

    def __init__(
        self,
        settings: CompareSettings,
        runs: Sequence[Run],
        experiments: Sequence[Experiment],
        skipped: Sequence[str],
        pool: Pool,
    ) -> None:
        self._settings = settings
        self._pool = pool
        # A run that is judged on another engine is shown on its own one too.
        trials = [
            (run, experiment, engine)
            for run, experiment in zip(runs, experiments, strict=True)
            for engine in settings.engines(run.config.settings.engine)
        ]
        tasks = group([task_settings(*trial[1:]) for trial in trials], "env.name")
        self._specs = [trials[rows[0]][1].spec for rows in tasks.values()]
        self._tuned: dict[str, Experiment] = {}
        self._figures: dict[str, Any] = {
            "format_version": verdict.FORMAT_VERSION,
            "runs": settings.runs,
            "seed": settings.seed,
            "skipped": list(skipped),
            "tasks": [
                self._judge(label, *trials[rows[0]][1:], [trials[i][0] for i in rows])
                for label, rows in tasks.items()
            ],
        }

    def write(self, out: Path) -> dict[str, Any]:
        """Write verdict.json, study.csv and report.html into `out`, and return the figures."""
        write_json(out / "verdict.json", self._figures)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(_tidy_rows(self._figures, self._specs))
        write_text(out / "study.csv", text.getvalue())
        write_text(out / "report.html", study_page(self._figures, self._specs))
        return self._figures

    def _judge(
        self, label: str, experiment: Experiment, engine: str, runs: Sequence[Run]
    ) -> dict[str, Any]:
        settings = self._settings
        seeds = settings.test_seeds(experiment)
        spec = experiment.spec
        player = SharedPlayer.for_scoring(
            experiment.for_scoring(), len(seeds), engine, settings.threads, self._pool
        )
        groups = group([variant_settings(run) for run in runs], "algo.name")
        for rows in groups.values():
            _refuse_repeated_seeds([runs[row] for row in rows])
        policies = [run.policy(settings.checkpoint) for run in runs]
        require_repeatable(experiment, engine)
        for run in runs:
            if run.edited():
                warn(f"{run.path}: {run.edited_note()}")
        can_retune = bool(experiment.base.tunables)
        tuned = self._retuned(experiment, runs)
        results = []
        episodes = []
        with progress_bar(f"scoring {label}", (len(runs) + 2) * len(seeds), "episode") as bar:
            rivals = score_each(player, rival_contenders(experiment, tuned), seeds, bar.update)
            for run, (controller_spec, actor, steps) in zip(runs, policies, strict=True):
                scores = score(player, controller_spec, actor, seeds, bar.update)
                scores, *_ = with_diverged_last(scores, *rivals.values())
                judged = verdict.judge({**rivals, "residual": scores}, spec.objective, can_retune)
                episodes.append(scores.of(spec.objective))
                results.append(
                    {
                        "run": str(run.path),
                        "seed": run.config.settings.seed,
                        "checkpoint_steps": steps,
                        **{key: judged[key] for key in ("residual", "verdict", "paired")},
                        "learning": verdict.learning_figures(run.curve(), spec.objective),
                    }
                )
        return {
            "label": label,
            "engine": engine,
            "objective": spec.objective.name,
            "success_rule": experiment.task.success_rule or None,
            "rivals": list(verdict.RIVALS) if can_retune else ["base"],
            **{key: scores.summary() for key, scores in rivals.items()},
            "tuned_params": tuned.settings.base_params,
            "variants": [
                _over_seeds(name, [results[i] for i in rows], np.array(episodes)[rows], spec)
                for name, rows in groups.items()
            ],
        }

    def table(self) -> str:
        """Return the study as text, with one block for each task."""
        tasks = self._figures["tasks"]
        lines = [f"Left out: {reason}" for reason in self._figures["skipped"]]
        if len(tasks) > 1:
            lines.append(f"These runs cover {len(tasks)} different tasks, which are kept apart.")
        for task, spec in zip(tasks, self._specs, strict=True):
            lines += _table_block(task, spec.objective)
        return "\n".join(lines)

    def _retuned(self, experiment: Experiment, runs: Sequence[Run]) -> Experiment:
        engine = runs[0].config.settings.engine
        key = repr(task_settings(experiment, engine))
        if key not in self._tuned:
            found = self._settings.retuned(experiment, engine, runs, self._pool)
            self._tuned[key] = experiment.with_base_params(found.params)
        return self._tuned[key]


def _table_block(task: Mapping[str, Any], objective: Measure) -> list[str]:
    name = objective.name
    show = objective.show
    rivals = {key: verdict.RIVALS[key] for key in task["rivals"]}
    rows = [(label, f"{show(task[key][name]):>6}") for key, label in rivals.items()]
    strongest = task["rivals"][-1]
    for variant in task["variants"]:
        ends = variant["interval"]
        count = len(variant["runs"])
        spread = f"{show(ends[0])} to {show(ends[1])}, {count} seeds" if ends else "one seed"
        better = f"{variant['seeds_better'][strongest]} better than the {rivals[strongest]}"
        rows.append((variant["label"], f"{show(variant[name]):>6}  ({spread}; {better})"))
    width = max(len(label) for label, _ in rows)
    title = f"{task['label']}: {objective.label} on {task['base']['episodes']} held-out episodes"
    lines = [title, *(f"  {label:{width}}  {text}" for label, text in rows)]
    return [*lines, task["success_rule"]] if task["success_rule"] else lines


def _refuse_repeated_seeds(runs: Sequence[Run]) -> None:
    seen: dict[int, Run] = {}
    for run in runs:
        first = seen.setdefault(run.config.settings.seed, run)
        if first is not run:
            raise UserError(
                f"{first.path} and {run.path} have the same settings and seed, "
                "so one result would count twice; move one of them away"
            )


def _over_seeds(
    label: str, runs: list[dict[str, Any]], episodes: Array, spec: TaskSpec
) -> dict[str, Any]:
    """Sum up a variant. `episodes` holds the objective, with shape (runs, episodes)."""
    values = {m.name: np.array([run["residual"][m.name] for run in runs]) for m in spec.reported}
    return {
        "label": label,
        **{name: float(interquartile_mean(seeds)) for name, seeds in values.items()},
        "interval": seed_interval(episodes),
        "seeds_better": {
            key: sum(run["verdict"][key] == "better" for run in runs) if word else None
            for key, word in runs[0]["verdict"].items()
        },
        "runs": runs,
    }


def _tidy_rows(figures: Mapping[str, Any], specs: Sequence[TaskSpec]) -> Iterator[list[Any]]:
    own = (measure.name for spec in specs for measure in spec.measures)
    columns = dict.fromkeys([*_MEASURES, *own, *_LAST_COLUMNS])
    yield ["task", "policy", "run", "seed", "steps", *columns]
    for task in figures["tasks"]:
        label = _as_text(task["label"])
        for key in task["rivals"]:
            yield [label, key, "", "", "", *(task[key].get(name) for name in columns)]
        for variant in task["variants"]:
            for run in variant["runs"]:
                about = [
                    _as_text(variant["label"]),
                    _as_text(run["run"]),
                    run["seed"],
                    run["checkpoint_steps"],
                ]
                yield [label, *about, *(run["residual"].get(name) for name in columns)]


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a user's name as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
