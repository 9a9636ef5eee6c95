"""Finds the manual's commands, makes them short, and runs them in one process to save time."""

import json
import re
import runpy
import shlex
import sys
from pathlib import Path

from tests.support import TINY_SEARCH

ROOT = Path(__file__).parents[1]
_SCORING = ["evaluation.times=1", "evaluation.episodes=2", "evaluation.final_episodes=2"]
SHORTER = {
    "train": ["steps=32", "algo.envs=2", "normalization=none", "threads=1", *_SCORING],
    "evaluate": ["episodes=2"],
    "tune": ["episodes=2", *TINY_SEARCH],
    "compare": [
        "episodes=2",
        "sweep_episodes=0",
        "margin_episodes=0",
        "video.episodes=1",
        "video.width=200",
        "video.height=160",
        "video.seconds=0.4",
        *TINY_SEARCH,
    ],
    "replay": ["video.seconds=0.1"],
    "export": ["episodes=8"],
    "rollout": ["episodes=2", "operator=false", "guards.sensor_timeout_s=2"],
    "finetune": ["minutes=0.01", "operator=false", "guards.sensor_timeout_s=2"],
    "identify": ["windows=16"],
    "see": ["count=32", "updates=1"],
}
# A word of a command, and what takes its place.
REPLACED = {
    "episodes=50": "episodes=2",
    "seed=0,1,2": "seed=0,1",
    "hydra.sweeper.trials=20": "hydra.sweeper.trials=1",
    "hydra/launcher=submitit_slurm": "hydra/launcher=submitit_local",
    "+env=trifinger": "+env=reach",
}


def commands(page):
    """Yield each command's name and words."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for name, rest in re.findall(
            r"python -m residual_rl\.(\w+)(.*)", block.replace("\\\n", "")
        ):
            yield name, shlex.split(rest)


def shortened(name, words):
    words = [REPLACED.get(word, word) for word in words]
    if any(word.startswith("resume=") for word in words):
        return [*words, "steps=64"] if name == "train" else words
    more = SHORTER.get(name, [])
    if "algo=bc" in words:
        more = [*more, "steps=0", "cloning.updates=2"]
    given = {word.partition("=")[0] for word in more}
    if "steps" in given:
        given.add("minutes")  # a run takes one or the other
    return [word for word in words if word.partition("=")[0] not in given] + more


def run(name, words):
    sys.argv = [name, *shortened(name, words)]
    print("$", *sys.argv, flush=True)
    runpy.run_module(f"residual_rl.{name}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for line in sys.argv[1:]:
        run(*json.loads(line))
