"""Tune other people's controllers, apply each patch, and score it with no residual-rl in the loop.

Example: python tools/patch_benchmark.py lander peg --out runs/patches

Finished steps are kept, so a stopped benchmark goes on where it was. It needs `patch`, and:
pip install --no-deps --ignore-requires-python -r tools/outside/requirements.txt
"""

import argparse
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from outside.conditions import CONDITIONS, PROJECT
from user_commands import run_command

SEEDS = (0, 1, 2)
EPISODES = {
    **dict.fromkeys(("lander", "lander_delay"), 1000),
    **dict.fromkeys(("peg", "soccer", "shelf_place", "sweep_into", "quadrotor"), 200),
    **dict.fromkeys(("biped", "cartpole"), 100),
}
_Z = 1.96


def project_for(name: str, folder: Path) -> Path:
    """Return a new copy of the project. The lander's has the heuristic as a file of its own."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("__pycache__"))
    if name.startswith("lander"):
        from gymnasium.envs.box2d.lunar_lander import heuristic

        text = f"import numpy as np\n\n\n{inspect.getsource(heuristic)}\n\ncontrol = heuristic\n"
        (folder / "lander.py").write_text(text)
    return folder


def plain_scores(name: str, project: Path) -> list[float]:
    """Return the outcome of each fresh episode under the project's controller."""
    line = [sys.executable, "-B", "plain_loop.py", str(EPISODES[name]), *CONDITIONS[name]]
    scores: list[float] = json.loads(subprocess.check_output(line, cwd=project))
    return scores


def measure(name: str, seed: int, out: Path, settings: list[str]) -> None:
    """Tune, patch and score one seed of a row, leaving out what `out` already holds."""
    result = out / name / f"{seed}.json"
    base = out / name / "base.json"
    if result.exists():
        return
    project = project_for(name, out / name / str(seed))
    began = os.times()
    words = [*CONDITIONS[name], f"seed={seed}", "out=tuned.yaml", *settings]
    run_command("tune", *words, cwd=project, project=project)
    ended = os.times()
    if not base.exists():
        base.write_text(json.dumps(plain_scores(name, project)))
    patch = (project / "tuned.patch").read_bytes()
    subprocess.run(["patch", "-p1"], input=patch, cwd=project, check=True, stdout=sys.stderr)
    is_in_place = b"/dev/null" not in patch
    figures = {
        "scores": plain_scores(name, project),
        "lines": len(re.findall(rb"^\+(?!\+\+)", patch, re.MULTILINE)) if is_in_place else None,
        "processor_minutes": (ended.children_user - began.children_user) / 60,
    }
    result.write_text(json.dumps(figures))


def table_line(name: str, base: Any, runs: list[dict[str, Any]]) -> str:
    """Return a row: failures in percent, or the return, and the seeds that are better and worse."""
    is_success = "env.objective=success" in CONDITIONS[name]

    def shown(scores: Any) -> str:
        return f"{100 * (1 - np.mean(scores)):.1f}" if is_success else f"{np.mean(scores):.0f}"

    gains = np.array([run["scores"] for run in runs]) - base
    margins = _Z * gains.std(axis=1, ddof=1) / np.sqrt(len(base))
    cells = [
        name,
        f"{len(base):,}",
        shown(base),
        ", ".join(shown(run["scores"]) for run in runs),
        f"{(gains.mean(axis=1) > margins).sum()} and {(gains.mean(axis=1) < -margins).sum()}",
        ", ".join(str(run["lines"]) for run in runs if run["lines"] is not None),
        ", ".join(f"{run['processor_minutes']:.1f}" for run in runs),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Measure the rows that the command line names, and print the table of all that are done."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(EPISODES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/patches"))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--set", nargs="+", default=[], help="for `tune`, such as threads=1")
    arguments = parser.parse_args()
    unknown = set(arguments.rows) - set(EPISODES)
    if unknown:
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    out = arguments.out.resolve()
    for seed in arguments.seeds:
        for name in arguments.rows:
            measure(name, seed, out, arguments.set)
    for name in EPISODES:
        runs = [json.loads(path.read_text()) for path in sorted((out / name).glob("[0-9]*.json"))]
        if runs:
            print(table_line(name, json.loads((out / name / "base.json").read_text()), runs))


if __name__ == "__main__":
    main()
