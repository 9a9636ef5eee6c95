"""Measure the base on a camera estimator for docs/results.md, with a user's commands.

Example: python tools/estimators.py biased_push door --out runs/estimators

The first seed renders the images, and the others train on that set. Finished steps are kept.
"""

import argparse
import json
from pathlib import Path

from user_commands import run_once

EPISODES = {"biased_push": 500, "door": 300}


def measure(name: str, seeds: list[int], out: Path, threads: int) -> None:
    """Print the success of the base and the retuned base, on its usual sensor and on cameras."""

    def run(command: str, result: str, *words: str) -> Path:
        return run_once(command, out / result, f"+env={name}", *words, f"threads={threads}")

    def success(result: str, *words: str) -> str:
        scoring = ("policy=base", "seed=1", f"episodes={EPISODES[name]}")
        scores = json.loads(run("evaluate", f"{result}.json", *scoring, *words).read_text())
        return f"{100 * scores['success_rate']:.1f}"

    bases = {"base": (), "retuned": (f"base_params={run('tune', 'tuned.yaml')}",)}
    for label, base in bases.items():
        print(f"{name}, {label}, usual sensor: {success(label, *base)}", flush=True)
    for seed in seeds:
        images = [f"images={path}" for path in out.glob("seed*/images.safetensors")]
        folder = run("see", f"seed{seed}", f"seed={seed}", *images)
        error = json.loads((folder / "result.json").read_text())["median_error"]
        for label, base in bases.items():
            rate = success(f"{label}{seed}", *base, f"env.vision.estimator={folder}/estimator.onnx")
            print(f"{name}, {label}, seed {seed} (off by {error:.4f} m): {rate}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=EPISODES)
    parser.add_argument("--out", type=Path, default=Path("runs/estimators"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=0, help="0 uses every core")
    options = parser.parse_args()
    for task in options.tasks:
        measure(task, options.seeds, options.out.resolve() / task, options.threads)
