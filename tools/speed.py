"""Measure the figures of docs/speed.md. Run nothing else meanwhile.

Example: pip install stable-baselines3 && python tools/speed.py race recipe outside pendulum

`cluster` needs a running Ray cluster. A figure is the median of its repeats, with their range.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from fetch_v4 import make
from gymnasium_races import outside, pendulum
from outside.conditions import CONDITIONS, PROJECT
from stopwatch import REPEATS, Stopwatch, rate, show_ratio, spread
from user_commands import run_command

from residual_rl import api
from residual_rl.analysis.scoring import score
from residual_rl.config.run import Run
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.cluster.placement import OnCluster
from residual_rl.training.cluster.workers import ClusterSettings, connected
from residual_rl.training.history import best_of
from residual_rl.training.trainer import Training

TASKS = ("reach", "push", "slide", "pick_and_place", "hook", "door", "walker", "trifinger")
# FetchPush-v4 has a welded hand, and only its commands can be delayed.
PEERS_PUSH = (
    "+env=push env.arm=mocap randomization.action_delay.high=2 randomization.target_delay=null"
)
BRIEF = "evaluation.times=1 evaluation.episodes=1 evaluation.final_episodes=1"
# A child's `ru_maxrss` would count this process's memory too.
TRAIN_AND_SHOW_STATUS = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("residual_rl.train", run_name="__main__", alter_sys=True)
"""


def train(words: str, out: Path) -> tuple[float, float]:
    """Return the command's seconds and its peak memory in MB."""
    started, line = time.time(), [sys.executable, "-c", TRAIN_AND_SHOW_STATUS, *words.split()]
    line.append("recipe=residual")  # the peers have no other stages
    done = subprocess.run([*line, f"out={out}"], stdout=subprocess.PIPE, text=True, check=True)
    return time.time() - started, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1024


def loop_of(words: str, options: Any, placement: OnCluster | None = None) -> Any:
    """Return the training loop of a `train` command."""
    out = Path(tempfile.mkdtemp(dir=options.out))
    train(f"{words} steps=0 normalization=none algo.critic_warmup_steps=0 {BRIEF}", out)
    training = Training(Run.open(out), placement)
    training.learner.anneal(0.0)
    return training._loop


def costs(loop: Any, parts: Sequence[tuple[Any, str]], seconds: float = 2.0) -> Any:
    """Return microseconds a step, in each of the parts and then in all, for each repeat."""
    loop.iterate(10**9)
    watches, rows = [Stopwatch(*part) for part in (*parts, (loop, "iterate"))], []
    for _ in REPEATS:
        before = loop.collector.steps, [watch.seconds for watch in watches]
        rate(lambda: loop.iterate(10**9), 1, seconds)
        spent = np.array([watch.seconds for watch in watches]) - before[1]
        rows.append(1e6 * spent / (loop.collector.steps - before[0]))
    return np.array(rows).T


def stepping(options: Any) -> None:
    """Under random actions, against the best of Gymnasium's vector forms."""
    theirs, vector = functools.partial(make, "FetchPush-v4"), gymnasium.vector
    forms = [vector.SyncVectorEnv([theirs] * 4)]
    forms += [vector.AsyncVectorEnv([theirs] * count, context="fork") for count in (2, 16)]  # type: ignore[misc]
    ours = gymnasium.make_vec("ResidualRL/Push-v0", 256)

    def steps_per_second(env: Any) -> float:
        env.reset(seed=0)
        return rate(lambda: env.step(env.action_space.sample()), env.num_envs)

    pairs = [(steps_per_second(ours), max(map(steps_per_second, forms))) for _ in REPEATS]
    show_ratio("Environment steps a second", pairs)
    for env in forms:
        env.close()


def physics(options: Any) -> None:
    """Bare stepping is timed within training, so that it meets the same contacts."""
    print("| Task | Bare physics, steps/s | Collection, % | End to end, % |\n|---|---|---|---|")
    for task in TASKS:
        loop = loop_of(f"+env={task}", options)
        parts = (loop.collector.env.engine, "step"), (loop.collector, "step")
        bare, collection, whole = costs(loop, parts)
        cells = map(spread, (1e6 / bare, 100 * bare / collection, 100 * bare / whole))
        print(f"| `{task}` | {' | '.join(cells)} |", flush=True)


def updates(options: Any) -> None:
    """TD3 with equal inputs, networks and batches, and no layer norm."""
    import torch
    from sb3_residual import Residual, make_model

    env = Residual(0)
    for width in (64, 128):
        plain = "privileged_critic=false symmetry=false algo.layer_norm=false algo.n_step=3"
        loop = loop_of(f"+env=push algo=td3 {plain} algo.hidden=[{width},{width}]", options)
        loop._collect(50)
        model, pairs = make_model("td3", env, 0, [width, width]).learn(3200), []
        for _ in REPEATS:
            theirs = []
            for threads in (2, 1):
                torch.set_num_threads(threads)
                theirs.append(rate(functools.partial(model.train, 16, 256), 16))
            ours = rate(functools.partial(loop.learner.learn_from, loop.replay, 16, True), 16)
            pairs.append((ours, max(theirs)))
        show_ratio(f"TD3 updates a second, two layers of {width}", pairs)
    env.close()


def our_curve(seed: int, out: Path) -> list[dict[str, float]]:
    """At each evaluation, the held-out success of the checkpoint that would then be chosen."""
    started = time.time()
    train(f"{PEERS_PUSH} seed={seed} evaluation.times=24", out)
    run, rows = Run.open(out), []
    env, curve = run.config.experiment.simulate_for_scoring(1000, "mujoco", 0), run.curve()
    for count, row in enumerate(curve, start=1):
        best = best_of(curve[:count])
        scores = score(
            env, *run.policy(int(best["steps"]))[:2], episode_seeds("test", 0, np.arange(1000))
        )
        seconds = run.checkpoint_path(row["steps"]).stat().st_mtime - started
        rows.append({"seconds": seconds, "steps": row["steps"], "success": scores.success.mean()})
    return rows


def first_passing(rows: list[dict[str, float]], success: float) -> str:
    for row in rows:
        if row["success"] >= success:
            return f"{success:.0%} by {row['seconds']:.1f} s and {row['steps']:,.0f} steps"
    return f"not {success:.0%} in {rows[-1]['seconds']:.0f} s"


def race(options: Any) -> None:
    """From the command to a success rate on randomized push."""
    import torch
    from sb3_residual import learning_curve

    speeds: dict[str, list[float]] = {"ours": [], "ppo": [], "td3": []}
    for seed in REPEATS:
        for name in [name for name in speeds if name != "td3" or seed < options.td3_seeds]:
            torch.set_num_threads(1)
            rows = (
                our_curve(seed, Path(tempfile.mkdtemp(dir=options.out)))
                if name == "ours"
                else learning_curve(name, seed, options.seconds, episodes=320)
            )
            speeds[name].append(rows[-1]["steps"] / rows[-1]["seconds"])
            points = "; ".join(first_passing(rows, success) for success in (0.9, 0.95))
            print(f"{name}, seed {seed}, {speeds[name][-1]:,.0f} steps/s: {points}", flush=True)
    show_ratio(
        "PPO steps a second, all told", list(zip(speeds["ours"], speeds["ppo"], strict=True))
    )


def recipe(options: Any) -> None:
    """`train` and `compare` on push with their defaults, from the command line to their end."""
    rows = []
    for seed in REPEATS:
        folder = Path(tempfile.mkdtemp(dir=options.out))
        run, times = folder / "run", [time.perf_counter()]
        run_command("train", "+env=push", f"seed={seed}", f"out={run}")
        times.append(time.perf_counter())
        run_command("compare", f"run={run}", f"out={folder / 'verdict'}")
        times.append(time.perf_counter())
        fresh = api.evaluate(run=run, episodes=5000, seed=1, out=folder / "fresh.json")
        rows.append((*np.diff(times), 100 * fresh.success_rate))
    training, comparing, success = np.array(rows).T
    print(
        f"train: {spread(training)} s, to {spread(success, '.1f')}%. compare: {spread(comparing)} s"
    )


def growth(options: Any) -> None:
    storing = "algo=td3 algo.envs=256 algo.updates_per_step=0.001 steps=300000"
    for words in (
        "steps=60000",
        "steps=600000",
        "steps=600000 algo.envs=2560",
        f"{storing} algo.replay_size=30000",
        f"{storing} algo.replay_size=300000",
    ):
        seconds, memory = train(
            f"+env=push {BRIEF} {words}", Path(tempfile.mkdtemp(dir=options.out))
        )
        print(f"| `{words}` | {seconds:.1f} | {memory:.0f} |", flush=True)


def timed(command: str, words: list[str], options: Any) -> tuple[float, float]:
    """Return a command's seconds, and those until it first printed a line."""
    out = Path(tempfile.mkdtemp(dir=options.out), "out")
    line = [sys.executable, "-m", f"residual_rl.{command}", *words, f"out={out}"]
    environment = {**os.environ, "RESIDUAL_RL_PROJECT": str(PROJECT)}
    started = time.time()
    with subprocess.Popen(line, stdout=subprocess.PIPE, env=environment) as job:
        assert job.stdout is not None
        job.stdout.readline()
        first = time.time() - started
        job.stdout.read()
    if job.returncode:
        raise subprocess.CalledProcessError(job.returncode, line)
    return time.time() - started, first


def workers(options: Any) -> None:
    """One core against two, for a search and a score over a wrapped controller."""
    trim = "steps=1 env.default_steps.on_policy=1 normalization=none"  # the lander has no parameter
    for command, words in (("train", trim), ("evaluate", "episodes=5000")):
        given = [*CONDITIONS["lander"], *words.split()]
        seconds = [
            timed(command, [*given, f"threads={threads}"], options)[0] for threads in (1, 2) * 3
        ]
        pairs = list(zip(seconds[::2], seconds[1::2], strict=True))
        show_ratio(f"lander, seconds of {command} on one core and on two", pairs)


def minutes(options: Any) -> None:
    """How near to its limit a run ends, and how soon `compare` gives its verdict."""
    for words in (CONDITIONS["lander"], ["+env=push"]):
        seconds = [timed("train", [*words, "minutes=2"], options)[0] for _ in range(3)]
        print(f"{words[0]}, seconds of minutes=2: {spread(seconds)}", flush=True)
    run = Path(tempfile.mkdtemp(dir=options.out), "run")
    run_command("train", "+env=push", f"out={run}")
    whole, first = zip(*(timed("compare", [f"run={run}"], options) for _ in range(3)), strict=True)
    print(f"push, seconds of compare: {spread(whole)}, with the verdict after {spread(first)}")


def cluster(options: Any) -> None:
    """One sampler does the work of one local core, so the difference is Ray's overhead."""
    with connected(ClusterSettings(samplers=2)):
        tasks = ("push", "trifinger", "push engine=reference")
        for task, samplers in itertools.product(tasks, range(3)):
            placement = OnCluster(ClusterSettings(samplers=samplers))
            loop = loop_of(f"+env={task} threads=1", options, placement)
            simulation, whole = costs(loop, [(loop.collector.env, "step")])
            print(
                f"{task}, {samplers} samplers, microseconds a step: {spread(simulation, '.1f')} "
                f"simulating, {spread(whole - simulation, '.1f')} in the learner's process"
            )
            del loop


if __name__ == "__main__":
    measures = stepping, physics, updates, race, recipe, outside, pendulum, growth, cluster
    parts = {part.__name__: part for part in (*measures, workers, minutes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("runs/speed"))
    parser.add_argument("--seconds", type=float, default=180, help="allowed to each peer's run")
    parser.add_argument("--td3-seeds", type=int, default=1)
    chosen = parser.parse_args()
    chosen.out.mkdir(parents=True, exist_ok=True)
    for part in chosen.parts:
        parts[part](chosen)
