"""Measure the figures for demonstrations in docs/results.md, with a user's commands.

Example: python tools/imitation.py ppod clone gail --pendulum expert.npz --out runs/imitation

Finished steps are kept.
"""

import argparse
import json
from pathlib import Path

from user_commands import run_once

SEEDS = (0, 1, 2)
PICK = "+env=pick_and_place"
NOMINAL = f"{PICK} record=base randomization=none only_successes=true"
SPARSE = f"{PICK} base=none env.reward=sparse steps=1000000 history=2 normalization_floor=0.1"
LIKE_PPOD = "algo.rollout_steps=12 algo.batch_size=768 algo.discount=0.97 algo.gae_lambda=0.8"


def run(command: str, words: str, out: Path, *paths: str) -> Path:
    return run_once(command, out, *words.split(), *paths)


def show(title: str, files: list[Path], policy: str = "", figure: str = "success_rate") -> None:
    scores = [json.loads(file.read_text()) for file in files]
    print(f"{title}: {', '.join(f'{one.get(policy, one)[figure]:.4g}' for one in scores)}")


def trained(words: str, folder: Path, *paths: str) -> list[Path]:
    """Return each seed's result file."""
    runs = (run("train", f"{words} seed={seed}", folder / str(seed), *paths) for seed in SEEDS)
    return [one / "result.json" for one in runs]


def ppod(out: Path) -> None:
    demos = run("demos", f"{NOMINAL} episodes=5", out / "five")
    words = f"{SPARSE} evaluation.times=5 algo=ppod"
    show("PPO+D", trained(words, out / "ppod", f"demos={demos}"), "residual")
    show("PPO", trained(f"{SPARSE} evaluation.times=2 {LIKE_PPOD}", out / "ppo"), "residual")


def clone(out: Path) -> None:
    demos, results = run("demos", f"{NOMINAL} episodes=50", out / "fifty"), []
    clones = trained(f"{PICK} algo=bc base=none history=0", out / "clone", f"demos={demos}")
    for seed, file in zip(SEEDS, clones, strict=True):
        bundle = run("export", "", out / f"bundle{seed}", f"run={file.parent}")
        words = f"{PICK} recipe=residual steps=500000 evaluation.times=5 seed={seed}"
        results.append(run("train", words, out / f"on_clone{seed}", f"env.base={bundle}"))
    for policy in ("base", "residual"):
        show(f"clone, {policy}", [one / "result.json" for one in results], policy)


def gail(out: Path) -> None:
    """The last checkpoint owes nothing to the task's score, which chooses the best one."""
    tuned = f"base_params={run('tune', '+env=push', out / 'push.yaml')}"
    demos = run("demos", "+env=push record=base episodes=300", out / "retuned", tuned)
    show("demonstrator", [run("evaluate", "+env=push", out / "retuned.json", tuned)])
    files = trained("+env=push algo=gail steps=400000", out / "gail", f"demos={demos}")
    show("GAIL, best checkpoint", files, "residual")
    last = [
        run("evaluate", "checkpoint=latest", file.with_name("last.json"), f"run={file.parent}")
        for file in files
    ]
    show("GAIL, last checkpoint", last)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ppod, clone, gail)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--pendulum", type=Path, nargs="*", default=[], help="files to clone")
    parser.add_argument("--out", type=Path, default=Path("runs/imitation"))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.out)
    for path in options.pendulum:
        cloned = trained(
            "+env=gym env.id=Pendulum-v1 algo=bc", options.out / path.stem, f"demos={path}"
        )
        show(path.name, cloned, "residual", "mean_return")
