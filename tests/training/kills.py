"""Kills training over and over. For 50 kills, run: python -m tests.training.kills"""

import random
import tempfile
import time
from pathlib import Path

from residual_rl.config.run import Run
from tests import forked
from tests.support import QUICK, finished


def _start(*words):
    return forked.Started("residual_rl.train", words)


def survives_kills(folder, algo, kills, seed=0):
    """Return how many of the kills cut a checkpoint short."""
    draws, run, cut_short = random.Random(seed), folder / "killed", 0
    words = ["+env=push", *QUICK, f"algo={algo}", "threads=1", "normalization=none"]
    words += [f"steps={2400 * kills}", f"evaluation.times={6 * kills}", "evaluation.episodes=1"]
    for number in range(kills):
        process = (
            _start(f"resume={run}")
            if (run / "config.yaml").exists()
            else _start(*words, f"out={run}")
        )
        assert process.stdout.readline().startswith("Run folder"), process.stdout.read()
        time.sleep(draws.uniform(0, 0.15))
        while number % 2 and not any(run.glob("checkpoints/.*")) and process.poll() is None:
            pass
        process.kill()
        process.communicate()
        assert not (run / "result.json").exists(), "the run ended before its kills did"
        cut_short += any(run.glob("checkpoints/.*"))
    finished(_start(f"resume={run}"))
    finished(_start(*words, f"out={folder / 'whole'}"))
    killed, whole = (Run.open(path).checkpoint("latest") for path in (run, folder / "whole"))
    for name, value in whole["learner"]["networks"].items():
        assert (killed["learner"]["networks"][name] == value).all(), name
    assert [row["mean_return"] for row in killed["metrics"]] == [
        row["mean_return"] for row in whole["metrics"]
    ]
    return cut_short


if __name__ == "__main__":
    for learner in ("ppo", "td3"):
        with tempfile.TemporaryDirectory() as scratch:
            print(
                f"{learner}: 25 kills, {survives_kills(Path(scratch), learner, 25)} in a checkpoint"
            )
