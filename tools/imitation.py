"""Measure the figures for demonstrations in docs/results.md, with a user's commands.

Example: python tools/imitation.py ppod clone gail --pendulum expert.npz --out runs/imitation

Finished steps are kept.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from user_commands import run_once

PICK = "+env=pick_and_place"
NOMINAL = f"{PICK} record=base randomization=none only_successes=true"
SPARSE = f"{PICK} base=none env.reward=sparse steps=1000000 history=2 normalization_floor=0.1"
LIKE_PPOD = "algo.rollout_steps=12 algo.batch_size=768 algo.discount=0.97 algo.gae_lambda=0.8"
# Settings were chosen with the test episodes of seed 0 in view, so those of seed 1 judge.
JUDGING = "seed=1 episodes=1000"


class Benchmark:
    def __init__(self, out: Path, seeds: Sequence[int], threads: int) -> None:
        self._out = out
        self._seeds = seeds
        self._threads = threads

    def ppod(self) -> None:
        demos = self._run("demos", "five", f"{NOMINAL} episodes=5")
        words = f"{SPARSE} evaluation.times=5 algo=ppod"
        self._show("PPO+D", self._trained("ppod", words, f"demos={demos}"))
        self._show("PPO", self._trained("ppo", f"{SPARSE} evaluation.times=2 {LIKE_PPOD}"))

    def clone(self) -> None:
        demos = self._run("demos", "fifty", f"{NOMINAL} episodes=50")
        runs = []
        clones = self._trained("clone", f"{PICK} algo=bc base=none history=0", f"demos={demos}")
        for seed, clone in zip(self._seeds, clones, strict=True):
            bundle = self._run("export", f"bundle{seed}", "", f"run={clone}")
            words = f"{PICK} recipe=residual steps=500000 evaluation.times=5 seed={seed}"
            runs.append(self._run("train", f"on_clone/{seed}", words, f"env.base={bundle}"))
        self._show("a clone", clones)
        self._show("with a residual", runs)

    def gail(self) -> None:
        """The last checkpoint owes nothing to the task's score, which chooses the best one."""
        tuned = f"base_params={self._run('tune', 'push.yaml', '+env=push')}"
        demos = self._run("demos", "retuned", "+env=push record=base episodes=300", tuned)
        for title, words in (("base", ()), ("demonstrator", (tuned,))):
            file = self._run("evaluate", f"{title}.json", f"+env=push {JUDGING}", *words)
            _print(title, [file], "success_rate")
        runs = self._trained("gail", "+env=push algo=gail steps=400000", f"demos={demos}")
        self._show("GAIL, last checkpoint", runs, f"{JUDGING} checkpoint=latest")

    def pendulum(self, demos: Path) -> None:
        runs = self._trained(demos.stem, "+env=gym env.id=Pendulum-v1 algo=bc", f"demos={demos}")
        self._show(demos.name, runs, "seed=1 episodes=100", "mean_return")

    def _trained(self, name: str, words: str, *paths: str) -> list[Path]:
        return [
            self._run("train", f"{name}/{seed}", f"{words} seed={seed}", *paths)
            for seed in self._seeds
        ]

    def _show(
        self, title: str, runs: list[Path], words: str = JUDGING, figure: str = "success_rate"
    ) -> None:
        files = [
            self._run("evaluate", f"{run.parent.name}_{run.name}.json", words, f"run={run}")
            for run in runs
        ]
        _print(title, files, figure)

    def _run(self, command: str, name: str, words: str, *paths: str) -> Path:
        threads = f"threads={self._threads}"
        return run_once(command, self._out / name, *words.split(), *paths, threads)


def _print(title: str, files: list[Path], figure: str) -> None:
    scores = (json.loads(file.read_text())[figure] for file in files)
    print(f"{title}: {', '.join(f'{score:.4g}' for score in scores)}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (Benchmark.ppod, Benchmark.clone, Benchmark.gail)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--pendulum", type=Path, nargs="*", default=[], help="files to clone")
    parser.add_argument("--out", type=Path, default=Path("runs/imitation"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    options = parser.parse_args()
    benchmark = Benchmark(options.out, options.seeds, options.threads)
    for name in options.parts:
        parts[name](benchmark)
    for path in options.pendulum:
        benchmark.pendulum(path)
