"""Measure the residual alone for docs/results.md, with the commands that a user would type.

Example: python tools/benchmark.py push door_lever --out runs/benchmark

Finished steps are kept, so a stopped benchmark goes on where it was.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from user_commands import run_command, run_once

SEEDS = (0, 1, 2)
JUDGING = "sweep_episodes=0 margin_episodes=0 video.episodes=0"
ON_FULL_MODEL = "engine=reference episodes=200 seed=1"
COLUMNS = (
    "Task",
    "Nominal base",
    "Base",
    "Retuned",
    "Residual",
    "Beats retuned",
    "Full model",
    "Minutes",
)


@dataclass(frozen=True)
class Row:
    """task: for every command. variants: for `train`. scoring: for `compare`. search: for `tune`.

    full_model: whether to score on `engine=reference` too.
    transfer: for a further `compare` with `engine=bullet`.
    figures: with these, each policy's are printed in place of a line of the success table.
    resumed_to: the steps to which each finished run is then resumed.
    judging_seed: one whose test episodes were not in view when the settings were chosen.
    """

    task: str
    variants: tuple[str, ...] = ("",)
    scoring: str = "episodes=500"
    search: str = ""
    full_model: bool = True
    transfer: str = ""
    figures: tuple[str, ...] = ()
    resumed_to: int = 0
    judging_seed: int = 1


_ABLATIONS = (
    "",
    "base=none",
    "symmetry=false",
    "normalization=none",
    "randomization=none",
    "history=0",
)
_HINDSIGHT = "algo=ddpg env.reward=sparse algo.hindsight_goals=2"
_SMALL_SEARCH = "search.generations=20 search.episodes=16"
_WITH_AND_WITHOUT = ("", "randomization=none")
_CUBE = ("cost", "drops", "success_rate")
ROWS = {
    "push": Row("+env=push", scoring="episodes=1000"),
    "push_learners": Row(
        "+env=push",
        (
            *(f"algo={name}" for name in ("trpo", "a2c", "reinforce", "sarsa")),
            *(f"algo={name}" for name in ("sac", "td3", "ddpg", "dqn")),
            "algo=random steps=0",
        ),
        "episodes=1000",
        full_model=False,
    ),
    "push_rlpd": Row(
        "+env=push",
        ("algo=rlpd steps=100000 evaluation.times=20",),
        "episodes=1000",
        full_model=False,
    ),
    "push_ablation": Row(
        "+env=push",
        _ABLATIONS,
        "episodes=1000 randomization=push",
        full_model=False,
    ),
    "reach": Row("+env=reach", search=_SMALL_SEARCH),
    "slide": Row("+env=slide", search=_SMALL_SEARCH),
    "pick_and_place": Row("+env=pick_and_place", search=_SMALL_SEARCH),
    "hook": Row("+env=hook", search=_SMALL_SEARCH),
    **{
        f"door_{handle}": Row(
            f"+env=door env.handle={handle}", search=_SMALL_SEARCH, full_model=False
        )
        for handle in ("lever", "round", "pull")
    },
    "biased_push": Row(
        "+env=biased_push", ("pixels=true", ""), search=_SMALL_SEARCH, full_model=False
    ),
    "biased_push_drq": Row(
        "+env=biased_push",
        ("pixels=true algo=td3 privileged_critic=false",),
        search=_SMALL_SEARCH,
        full_model=False,
    ),
    "slippery_push": Row(
        "+env=slippery_push",
        (_HINDSIGHT,),
        search=_SMALL_SEARCH,
    ),
    "pick_and_place_miscalibrated": Row(
        "+env=pick_and_place_miscalibrated",
        (f"{_HINDSIGHT} algo.updates_per_step=0.15",),
        search="search.generations=6 search.population=8 search.episodes=6",
        full_model=False,
    ),
    "noisy_hook": Row("+env=noisy_hook", search=_SMALL_SEARCH),
    **{
        f"{task}_transfer": Row(
            f"+env={task}",
            _WITH_AND_WITHOUT,
            scoring="",
            search=search,
            transfer=f"randomization={task} episodes=300",
            figures=("success_rate",),
        )
        for task, search in (("push", ""), ("pick_and_place", _SMALL_SEARCH))
    },
    "trifinger_3": Row(
        "+env=trifinger env.difficulty=3",
        _WITH_AND_WITHOUT,
        "randomization=trifinger episodes=100",
        transfer="randomization=trifinger env.scoring_seconds=15 episodes=64",
        figures=_CUBE,
    ),
    "trifinger_4": Row(
        "+env=trifinger env.difficulty=4",
        ("",),
        "episodes=100",
        figures=_CUBE,
    ),
    **{
        name: Row(
            "+env=walker",
            (learner, f"{learner} symmetry=false"),
            "episodes=200",
            figures=("success_rate", "distance", "terminated", "speed_error", "effort"),
        )
        for name, learner in (("walker_walk", ""), ("walker_ddpg", "algo=ddpg evaluation.times=6"))
    },
    **{
        name: Row(
            f"+env=walker env.objective=run {ground}",
            ("steps=12000000",),
            "episodes=200",
            figures=("distance", "terminated"),
            resumed_to=steps,
            judging_seed=2,
        )
        for name, ground, steps in (
            ("walker_run", "", 24_000_000),
            ("walker_obstacles", "env.obstacles=10", 18_000_000),
        )
    },
}


class Benchmark:
    def __init__(self, out: Path, seeds: Sequence[int], threads: int) -> None:
        self._out = out
        self._seeds = seeds
        self._threads = threads

    def measure(self, name: str, row: Row) -> None:
        """Run a row's commands, and print its results."""
        folder = self._out / name
        slug = "_".join(word.split("=")[1] for word in row.task.split())
        tuned = self._out / f"{slug}_tuned.yaml"
        self._run("tune", f"{row.task} {row.search} episodes=1", tuned)
        for number, variant in enumerate(row.variants):
            for seed in self._seeds:
                run = folder / "runs" / f"{number}_seed{seed}"
                self._run("train", f"{row.task} recipe=residual {variant} seed={seed}", run)
                if _read(run / "result.json")["steps"] < row.resumed_to:
                    longer = (f"steps={row.resumed_to}", f"threads={self._threads}")
                    run_command("train", f"resume={run}", *longer)
        studies = {
            "study": row.scoring,
            "transfer": row.transfer and f"engine=bullet {row.transfer}",
        }
        for study, arguments in studies.items():
            if arguments:
                paths = {"runs": folder / "runs", "base_params": tuned}
                words = f"{arguments} {JUDGING} seed={row.judging_seed}"
                self._run("compare", words, folder / study, **paths)
                for task in _read(folder / study / "verdict.json")["tasks"]:
                    if row.figures:
                        _print_figures(f"{name}, {study}, {task['engine']}", task, row.figures)
                    else:
                        self._print_success(name, row, task)

    def _print_success(self, name: str, row: Row, task: Any) -> None:
        folder = self._out / name
        nominal = self._success(
            f"{row.task} randomization=none episodes=500 seed=1", folder / "nominal.json"
        )
        bases = [nominal, task["base"]["success_rate"], task["tuned_base"]["success_rate"]]
        for variant in task["variants"]:
            runs = [Path(run["run"]) for run in variant["runs"]]
            cells = [
                f"{name}, {variant['label']}",
                *(_percents([rate]) for rate in bases),
                _percents([run["residual"]["success_rate"] for run in variant["runs"]]),
                f"{variant['seeds_better']['tuned_base']} of {len(runs)}",
                self._on_full_model(row, folder, runs) if row.full_model else "",
                f"{max(_read(run / 'result.json')['seconds'] for run in runs) / 60:.1f}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)

    def _on_full_model(self, row: Row, folder: Path, runs: list[Path]) -> str:
        base = self._success(f"{row.task} {ON_FULL_MODEL}", folder / "full.json")
        rates = [
            self._success(ON_FULL_MODEL, folder / f"full_{run.name}.json", run=run) for run in runs
        ]
        return f"{_percents(rates)} (base {_percents([base])})"

    def _success(self, arguments: str, out: Path, **paths: Path) -> float:
        self._run("evaluate", arguments, out, **paths)
        return _read(out)["success_rate"]

    def _run(self, command: str, arguments: str, out: Path, **paths: Path) -> None:
        named = (f"{key}={path}" for key, path in paths.items())
        run_once(command, out, *arguments.split(), *named, f"threads={self._threads}")


def _print_figures(title: str, task: Any, figures: tuple[str, ...]) -> None:
    print(f"\n{title}: {'; '.join(figures)}")
    policies = {key: [task[key]] for key in ("base", "tuned_base")}
    for variant in task["variants"]:
        minutes = max(_read(Path(r["run"], "result.json"))["seconds"] for r in variant["runs"]) / 60
        label = f"{variant['label']} ({minutes:.1f} min; seeds better: {variant['seeds_better']})"
        policies[label] = [run["residual"] for run in variant["runs"]]
    for label, scores in policies.items():
        counted = [score | score["failures"] for score in scores]
        cells = (", ".join(f"{score[name]:.4g}" for score in counted) for name in figures)
        print(f"  {label}: {'; '.join(cells)}", flush=True)


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _percents(rates: list[float]) -> str:
    return ", ".join(f"{100 * rate:.1f}" for rate in rates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=[*ROWS, "all"])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    options = parser.parse_args()
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    for chosen in ROWS if "all" in options.rows else options.rows:
        Benchmark(options.out, options.seeds, options.threads).measure(chosen, ROWS[chosen])
