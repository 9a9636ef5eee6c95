"""Train three users' tasks with and without the defences, and run them on second models.

Example: python tools/margins_benchmark.py scara_pick gantry_push arm_press --out runs/margins

The tasks are the projects of tools/user_tasks/, and tools/plants/second_models.py has the models.
Finished steps are kept, so a stopped benchmark goes on where it was, even with more `--episodes`.
"""

import argparse
import contextlib
import itertools
import json
import math
import resource
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from plants.second_models import FAULTS, PROJECTS, ROBOTS
from user_commands import run_once

from residual_rl import api
from residual_rl.core.errors import RobotFault

_EPISODES_A_ROLLOUT = 50
_FINETUNING_SEED = 1000  # the rollouts that judge have those from 1 on
_ACCEPTED = {"arm_press": ["force_frame"]}


class Benchmark:
    """Measures one task, and keeps each run, bundle and rollout under `folder`."""

    def __init__(self, task: str, folder: Path, episodes: int) -> None:
        self._task = task
        self._project = PROJECTS / task
        self._folder = folder.absolute() / task
        self._episodes = episodes
        self._folder.mkdir(parents=True, exist_ok=True)

    def base(self) -> Path:
        """Return a run that holds the base as it was written."""
        return self._trained("base", "steps=0")

    def policy(self, seed: int, defended: bool) -> Path:
        """Return a run with the defaults. It has no time limit, which would depend on the load.

        Defences that find nothing change nothing, so such a run also stands for one without them.
        """
        if not defended and not _found_errors(self.policy(seed, True)):
            return self.policy(seed, True)
        name = f"{'defended' if defended else 'undefended'}_{seed}"
        switch = [] if defended else ["stages.margins=false"]
        return self._trained(name, f"seed={seed}", "minutes=null", *switch)

    def finetuned(self, run: Path, model: str) -> Path:
        """Return a run after ten minutes on a second model."""
        out = self._folder / f"{run.name}_finetuned"
        if not (out / "result.json").exists():
            start = {"run": run, "out": out, "minutes": 10, "seed": _FINETUNING_SEED}
            api.finetune(
                **({"resume": out} if out.exists() else start), **self._on(model), threads=1
            )
        return out

    def failures(self, run: Path, model: str) -> float:
        """Return the share of episodes that fail on a model. A guard's stop fails its episode."""
        played = 0
        successes = 0.0
        for part in itertools.count():
            if played >= self._episodes:
                break
            count = _EPISODES_A_ROLLOUT - played % _EPISODES_A_ROLLOUT
            result = self._rollout(run, model, part, count)
            successes += result["episodes"] * (result["success_rate"] or 0.0)
            played += result["episodes"] + bool(result["stopped"])
        return 1 - round(successes) / played

    def _trained(self, name: str, *words: str) -> Path:
        run = self._folder / name
        is_new = not run.exists()
        began_s = _children_seconds()
        run_once("train", run, f"+env={self._task}", "threads=1", *words, project=self._project)
        if is_new:
            run.with_suffix(".seconds").write_text(f"{_children_seconds() - began_s:.0f}")
        return run

    def _on(self, model: str) -> dict[str, Any]:
        robot = ROBOTS[self._task](FAULTS[self._task][model])
        return {"robot": robot, "project": self._project, "accept": _ACCEPTED.get(self._task, [])}

    def _rollout(self, run: Path, model: str, part: int, episodes: int) -> dict[str, Any]:
        bundle = run.with_name(f"{run.name}_bundle")
        out = run.with_name(f"{run.name}_rollouts") / f"{model.replace(' ', '_')}_{part}"
        if not bundle.exists():
            api.export(run=run, out=bundle, project=self._project, threads=1)
        if not (out / "done").exists():
            shutil.rmtree(out, ignore_errors=True)
            mode = "shadow" if run.name == "base" else "full"
            with contextlib.suppress(RobotFault):
                settings = {"mode": mode, "episodes": episodes, "seed": 1 + part, "out": out}
                api.rollout(bundle=bundle, **settings, **self._on(model))
            (out / "done").touch()
        result = json.loads((out / "result.json").read_text())
        if result["stopped"]:
            print(f"{out}: {result['stopped']}", file=sys.stderr)
        return result


def _found_errors(run: Path) -> bool:
    result = json.loads((run / "result.json").read_text())
    return "joined_errors" in result or any(stage["relied_on"] for stage in result["stages"])


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def is_clearly_worse(failures: float, base_failures: float, episodes: int) -> bool:
    """Return whether a one-sided test of two proportions passes at 2.5%."""
    pooled = (failures + base_failures) / 2
    return failures - base_failures > 1.96 * math.sqrt(2 * pooled * (1 - pooled) / episodes)


def _shown(shares: Sequence[float]) -> str:
    return ", ".join(f"{100 * share:.1f}" for share in shares)


def _seconds(run: Path) -> str:
    """A run that was resumed has no figure."""
    file = run.with_suffix(".seconds")
    return file.read_text() if file.exists() else "?"


def main() -> None:
    """Print failures in percent for each task and second model, and then the counts of cells."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=FAULTS)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=200, help="rounded up to 50s")
    parser.add_argument("--defended-only", action="store_true", help="leaves the last column empty")
    parser.add_argument("--finetune", action="store_true", help="on each task's worst model")
    parser.add_argument("--out", type=Path, default=Path("runs/margins"))
    options = parser.parse_args()
    episodes = _EPISODES_A_ROLLOUT * math.ceil(options.episodes / _EPISODES_A_ROLLOUT)
    cells: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    notes = []
    print("| Task | Second model | Base | Policy | Without the defences |\n" + "|---" * 5 + "|")
    for task in options.tasks:
        benchmark = Benchmark(task, options.out, episodes)
        seeds = {True: options.seeds, False: [] if options.defended_only else options.seeds}
        runs = {on: [benchmark.policy(seed, on) for seed in seeds[on]] for on in cells}
        for model in FAULTS[task]:
            base = benchmark.failures(benchmark.base(), model)
            rates = {on: [benchmark.failures(run, model) for run in runs[on]] for on in cells}
            shown = map(_shown, ([base], rates[True], rates[False]))
            print(f"| {task} | {model} | {' | '.join(shown)} |", flush=True)
            for on in cells:
                cells[on] += [(rate, base) for rate in rates[on]]
        trained = dict.fromkeys([*runs[True], *runs[False]])
        notes += [f"{task}: {run.name} took {_seconds(run)} s of CPU." for run in trained]
        if options.finetune:
            run = runs[True][0]
            worst = max(FAULTS[task], key=lambda model: benchmark.failures(run, model))
            after = benchmark.failures(benchmark.finetuned(run, worst), worst)
            notes.append(f"{task}: after finetune on '{worst}', {100 * after:.1f}% fail there.")
    for on, own in cells.items():
        worse = sum(is_clearly_worse(rate, base, episodes) for rate, base in own)
        halved = sum(rate <= base / 2 for rate, base in own)
        notes.append(
            f"With{'' if on else 'out'} the defences, of {len(own)} cells {worse} are clearly "
            f"worse than the base, and {halved} have at most half of its failures."
        )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
