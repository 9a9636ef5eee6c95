"""Shortcuts that many tests share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pybullet_data

from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.settings import parse
from tests import forked

ROOT = Path(__file__).parents[1]
INPUTS = ROOT / "tests" / "inputs"
STORED = ROOT / "tests" / "stored"
ROBOTS = Path(pybullet_data.getDataPath())

QUICK = [
    "recipe=residual",  # tests/training/recipe has the full one
    "algo.envs=16",
    "algo.critic_warmup_steps=0",
    "algo.hidden=[16]",
    "evaluation.times=2",
    "evaluation.episodes=8",
    "evaluation.final_episodes=16",
]
TINY_SEARCH = ["search.generations=2", "search.population=4", "search.episodes=2"]

TASKS = [
    *((name, {}) for name in catalog.choices("env") if name != "gym"),
    *(("door", {"handle": handle}) for handle in ("round", "pull")),
    ("trifinger", {"difficulty": 4, "action_type": "torque_and_position", "episode_seconds": 2}),
]


def command(name, *arguments, cwd, env=None):
    module, arguments = f"residual_rl.{name}", list(map(str, arguments))
    if env is None:
        return forked.run(module, arguments, cwd)
    words = [sys.executable, "-m", module, *arguments]
    return subprocess.run(words, cwd=cwd, env=env, capture_output=True, text=True)


def experiment(name="push", randomization="default", **options):
    config = catalog.task_config(name)
    terms = config["randomization"] if randomization == "default" else randomization
    return Experiment.from_config({**config["env"], **options}, terms)


def stand_in_settings(kind, group, **changes):
    """The stand-in's `faults` or `quirks`, as its config has them but for `changes`."""
    return parse(kind, catalog.read(".", "stand_in")[group] | changes)


def constant(parameter, value, target=()):
    return {"parameter": parameter, "target": target, "distribution": "constant", "value": value}


def seeds(count):
    return episode_seeds("tune", 12345, np.arange(count))


def started(one, count=1, engine="mujoco", threads=1):
    env = one.simulate(count, engine, threads)
    env.reset(np.ones(count, dtype=bool), seeds(count))
    return env


def read(env, name, source="truth"):
    return getattr(env, source)[:, env.spec.observation.indices([name])]


def finished(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def wait_until(is_so):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 60
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


def run_config(algo="ppo", env="push", algo_settings=None, options=None, **changes):
    """A small training config, as `train` would compose it."""
    from residual_rl.config.run_config import with_task_defaults

    config = catalog.read(".", "train")
    for key in ("defaults", "out", "resume", "base_params", "cluster"):
        del config[key]
    learner = catalog.read("algo", algo)
    if parents := learner.pop("defaults", None):
        learner = catalog.merged(catalog.read("algo", parents[0]), learner)
    small = {
        "algo": {"envs": 8, "hidden": [16], "critic_warmup_steps": 0, "batch_size": 32},
        "evaluation": {"times": 2, "episodes": 4, "final_episodes": 4},
        "recipe": "residual",
        "steps": 1600,
        "threads": 1,
    }
    task = catalog.task_config(env)
    suggested = task.pop("algo_defaults", {}).get(learner["name"], {})
    for layer in (
        {"algo": learner},
        task,
        {"algo": suggested},
        small,
        {"algo": algo_settings or {}, "env": options or {}},
        changes,
    ):
        config = catalog.merged(config, layer)
    typed = [key for key, value in changes.items() if value is not None]
    typed += [f"algo.{key}" for key in algo_settings or {}]
    return with_task_defaults(config, typed)


class Trap:
    """Unpickling it leaves a file behind."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def garbled(content, draws):
    """Return the bytes with a short stretch changed, dropped or doubled."""
    start = draws.randrange(len(content))
    stop = start + draws.randint(1, 8)
    junk = [draws.randbytes(stop - start), b"", 2 * content[start:stop]]
    junk += [b"-", b"1e999", b"null", b"[]", b'"', b"\n", b"0"]
    return content[:start] + draws.choice(junk) + content[stop:]
