"""Measure the figures of docs/speed.md, a row at a time. Run nothing else meanwhile.

Example: python tools/speed.py train compare cores lander

A figure is the median of its repeats, with their range.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

os.environ.setdefault("OMP_NUM_THREADS", "1")  # as the commands do, before NumPy and torch load

import latency
import numpy as np
from gymnasium_races import lander, pendulum
from mujoco.batch import Batch
from outside.conditions import CONDITIONS, PROJECT
from push_races import race, stepping, updates
from scaling import cluster, cores
from stopwatch import Stopwatch, spread

from residual_rl import api

_BRIEF = "recipe=residual evaluation.times=1 evaluation.episodes=1 evaluation.final_episodes=1"
_WATCHING_S = 0.5


class Timed:
    """Runs a command as a user would.

    Attributes:
        out: what it wrote.
        seconds: until it ended.
        megabytes: the most memory that it and its workers held together, as often as was looked.
        lines: those that it printed, each with the seconds until then.
    """

    def __init__(self, command: str, words: list[str], options: Any) -> None:
        self.out = Path(tempfile.mkdtemp(dir=options.out), "out")
        self.megabytes = 0.0
        line = [sys.executable, "-m", f"residual_rl.{command}", *words, f"out={self.out}"]
        environment = {**os.environ, "RESIDUAL_RL_PROJECT": str(PROJECT)}
        began = time.perf_counter()
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=environment) as job:
            threading.Thread(target=self._watch, args=(job,), daemon=True).start()
            self.lines = [(time.perf_counter() - began, text) for text in job.stdout or ()]
        self.seconds = time.perf_counter() - began
        print(*(text for _, text in self.lines), sep="", file=sys.stderr)
        if job.returncode:
            raise subprocess.CalledProcessError(job.returncode, line)

    def _watch(self, job: subprocess.Popen[str]) -> None:
        while job.returncode is None:
            self.megabytes = max(self.megabytes, _megabytes(job.pid))
            time.sleep(_WATCHING_S)


def _megabytes(process: int) -> float:
    """Return the resident memory of a Linux process and its descendants."""
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        lists = [file.read_text() for file in Path(f"/proc/{process}/task").glob("*/children")]
    except OSError:  # it has just ended
        return 0.0
    children = sum(_megabytes(int(child)) for child in " ".join(lists).split())
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6 + children


def train(options: Any) -> None:
    """The README's `train`, from the command line to its end."""
    words = ["+env=push", *options.settings]
    runs = [Timed("train", [*words, f"seed={seed}"], options) for seed in range(options.repeats)]
    options.run = options.run or runs[0].out
    seconds = spread([run.seconds for run in runs])
    print(f"train: {seconds} s, in {spread([run.megabytes for run in runs])} MB", flush=True)


def compare(options: Any) -> None:
    """`compare` on that run, or on the one that `--run` names."""
    run = options.run or Timed("train", ["+env=push", *options.settings], options).out
    wholes = []
    verdicts = []
    for _ in range(options.repeats):
        done = Timed("compare", [f"run={run}"], options)
        sentence = json.loads((done.out / "verdict.json").read_text())["sentence"].splitlines()[0]
        verdicts.append(next(seconds for seconds, text in done.lines if sentence in text))
        wholes.append(done.seconds)
    shown = spread(wholes, ".1f"), spread(verdicts, ".1f")
    print("compare: {} s, with the verdict printed after {} s".format(*shown), flush=True)


def physics(options: Any) -> None:
    """MuJoCo's stepping as a share of the processor time of push's whole training, on one core."""
    changes = dict(word.split("=") for word in options.settings)
    seconds = []
    shares = []
    for seed in range(options.repeats):
        began = time.process_time()
        with Stopwatch(Batch, "step", time.process_time) as watch:
            out = tempfile.mkdtemp(dir=options.out)
            settings = {name: json.loads(value) for name, value in changes.items()}
            api.train(env="push", seed=seed, threads=1, out=out, **settings)
        seconds.append(time.process_time() - began)
        shares.append(100 * watch.seconds / seconds[-1])
    print(f"physics: {spread(shares)}% of {spread(seconds)} s", flush=True)


def robot(options: Any) -> None:
    """From a reading to joint targets on push. `latency.py` has other loops."""
    results = [latency.measure("push", options.out / "robot") for _ in range(options.repeats)]
    for name in ("median", "p99"):
        print(f"robot, {name}: {spread([one['step_ms'][name] for one in results], '.2f')} ms")


def growth(options: Any) -> None:
    """Time and memory at ten times the steps, the simulations and the replay. One run each."""
    storing = "algo=td3 algo.envs=256 algo.updates_per_step=0.001 steps=300000"
    for words in (
        "steps=60000",
        "steps=600000",
        "steps=600000 algo.envs=2560",
        f"{storing} algo.replay_size=30000",
        f"{storing} algo.replay_size=300000",
    ):
        done = Timed("train", f"+env=push env.arm=mocap {_BRIEF} {words}".split(), options)
        print(f"| `{words}` | {done.seconds:.1f} | {done.megabytes:.0f} |", flush=True)


def minutes(options: Any) -> None:
    """How near to its limit a run ends."""
    for words in (CONDITIONS["lander"], ["+env=push"]):
        runs = [Timed("train", [*words, "minutes=2"], options) for _ in range(options.repeats)]
        seconds = np.array([run.seconds for run in runs])
        print(f"{words[0]}, seconds of minutes=2: {spread(seconds)}", flush=True)


if __name__ == "__main__":
    targets = train, compare, cores, lander, cluster, physics, race, robot
    rows = {row.__name__: row for row in (*targets, stepping, updates, pendulum, growth, minutes)}
    purposes = (f"{name:10}{str(row.__doc__).splitlines()[0]}" for name, row in rows.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(purposes),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="+", choices=rows, metavar="ROW")
    parser.add_argument("--out", type=Path, default=Path("runs/speed"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", type=Path, help="a run of push, for compare")
    parser.add_argument("--settings", nargs="*", default=[], help="for train, such as steps=1000")
    parser.add_argument("--tasks", nargs="*", default=["push", "new"], help="for cluster")
    parser.add_argument("--stint", type=float, default=2.0, help="seconds for one rate, at least")
    parser.add_argument("--seconds", type=float, default=180, help="allowed to the peer in a race")
    chosen = parser.parse_args()
    chosen.out.mkdir(parents=True, exist_ok=True)
    for row in chosen.rows:
        rows[row](chosen)
