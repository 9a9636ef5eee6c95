"""Measure the controller's time for a step, and the loop's jitter, on one core of an idle machine.

Example: python tools/latency.py trifinger_250hz --out runs/latency

It needs Linux and two cores, because the stand-in takes the other. The network is untrained, but of
the default size. Only `push_predictor` is trained, since the recipe must fit its predictor.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_UNTRAINED = "steps=0 evaluation.episodes=1 evaluation.final_episodes=1 algo.envs=32"
_CUBE = "+env=trifinger env.scoring_seconds=5 env.episode_seconds=2"
_FRONT_END = "robot=trifinger robot.frontend=stand_in"
# The training, the robot, and how many episodes make about twenty seconds.
ROWS = {
    "trifinger_250hz": (f"{_CUBE} env.frame_skip=4 {_UNTRAINED}", _FRONT_END, 4),
    "push": (f"+env=push {_UNTRAINED}", "robot=ros2", 10),
    "push_predictor": ("+env=push", "robot=ros2", 10),
    "door": (f"+env=door {_UNTRAINED}", "robot=ros2", 5),
}


def command(name: str, arguments: str, core: int) -> list[str]:
    pinned = ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[core])]
    return [*pinned, sys.executable, "-m", f"residual_rl.{name}", *arguments.split()]


@contextlib.contextmanager
def stand_in(arguments: str, folder: Path) -> Iterator[None]:
    words = command("stand_in", arguments, core=1)
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not any("Ready" in line for line in process.stdout or ()):
                sys.exit("the stand-in did not start")
            yield
        finally:
            process.terminate()


def measure(name: str, folder: Path) -> dict[str, Any]:
    task, robot, episodes = ROWS[name]
    folder.mkdir(parents=True, exist_ok=True)

    def run(command_name: str, arguments: str) -> None:
        words = command(command_name, arguments, core=0)
        subprocess.run(words, cwd=folder, check=True, stdout=sys.stderr)

    if not (folder / "bundle").exists():
        run("train", f"{task} out=run")
        run("export", "run=run episodes=16 out=bundle")
    out = f"rollout_{len(list(folder.glob('rollout_*')))}"
    with stand_in(f"bundle=bundle {robot}", folder):
        settings = f"mode=full operator=false episodes={episodes}"
        run("rollout", f"bundle=bundle {robot} {settings} out={out}")
    result = json.loads((folder / out / "result.json").read_text(encoding="utf-8"))
    overruns = result["guards"].get("overrun", 0)
    times = ", ".join(f"{key} {value}" for key, value in result.items() if key.endswith("_ms"))
    print(f"{name}: {times}, {overruns=}")
    return result


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", choices=ROWS)
    parser.add_argument("--out", type=Path, default=Path("runs/latency"))
    options = parser.parse_args()
    for row in options.rows:
        measure(row, options.out / row)
