"""Measure `identify` on a stand-in robot, and training on its fit, with the commands of a user.

Example: python tools/sim_to_real.py identify loop --out runs/sim_to_real

The stand-ins run in real time. Finished steps are kept.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import pybullet_data
from user_commands import run_command, run_once

KUKA = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
# Each stand-in's hidden parameters. The first two are for `identify`, and run on MuJoCo.
PUSH = {"friction": 0.25, "mass": 1.6, "action_delay": 2}
ARM = {"payload": 1.2, "gain": 0.8, "friction": 2.5, "delay": 2}
OUTSIDE = {"friction": 0.3, "mass": 3.0, "action_delay": 4}
# The learners' general settings, in place of those that are tuned for push's own ranges.
GENERAL = (
    "normalization_floor=0.01 steps=1500000 evaluation.times=10 algo.rollout_steps=25 "
    "algo.epochs=4 algo.batch_size=800 algo.discount=0.96 algo.gae_lambda=0.9 "
    "algo.initial_std=0.4 algo.critic_warmup_steps=12800 recipe=residual"
)
SCORED = "engine=bullet episodes=300"
# Other jobs may hold the cores for a moment.
PATIENT = "guards.sensor_timeout_s=2 guards.residual_deadline=0.9"


def hidden(values: dict[str, Any]) -> str:
    ends = ("low", "high")
    return " ".join(f"randomization.{k}.{end}={v}" for k, v in values.items() for end in ends)


def run(folder: Path, command: str, arguments: str, out: str) -> Path:
    return run_once(command, Path(out), *arguments.split(), cwd=folder)


def read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def fit(folder: Path, task: str, name: str, robot: str, values: dict[str, Any]) -> None:
    """Record 20 episodes of the base, and fit to them."""
    run(folder, "train", f"+env={task} steps=0 threads=1", "untrained")
    run(folder, "export", "run=untrained threads=1", "untrained_bundle")
    shadow = f"bundle=untrained_bundle mode=shadow episodes=20 {robot} {hidden(values)} {PATIENT}"
    run(folder, "rollout", shadow, f"{name}_logs")
    found = run(folder, "identify", f"+env={task} logs={name}_logs threads=1", f"{name}_fit")
    for term, one in read(found / "fit.json")["parameters"].items():
        print(f"{name}, {term}: true {values.get(term, 0)}, {one['value']:.3g}, {one['interval']}")


def identify(folder: Path, seeds: list[int]) -> None:
    fit(folder, "push", "push", "", PUSH)
    if not (folder / "arm").exists():
        run_command("new", "arm", f"model={KUKA}", cwd=folder)
    fit(folder / "arm", "arm", "arm", "", ARM)


def on_the_stand_in(folder: Path, name: str, words: str = "") -> str:
    scoring = f"run={name} {SCORED} {hidden(OUTSIDE)} threads=1 {words}"
    return f"{100 * read(run(folder, 'evaluate', scoring, f'{name}.json'))['success_rate']:.1f}"


def default(folder: Path, seed: int) -> str:
    run(folder, "train", f"+env=push {GENERAL} seed={seed} threads=1", f"default_{seed}")
    return f"seed {seed}: default ranges {on_the_stand_in(folder, f'default_{seed}')}"


def loop(folder: Path, seeds: list[int]) -> None:
    robot, ranges = "robot.engine=bullet", "randomization=outside_fit/randomization.yaml"
    fit(folder, "push", "outside", robot, OUTSIDE)
    for name, search in (("default", ""), ("fitted", ranges)):
        run(folder, "tune", f"+env=push {search} episodes=1 threads=1", f"{name}.yaml")
        words = f"policy=base base_params={name}.yaml"
        scoring = f"+env=push {SCORED} {hidden(OUTSIDE)} threads=1 {words}"
        scores = read(run(folder, "evaluate", scoring, f"tuned_{name}.json"))
        print(f"base retuned on the {name} ranges: {100 * scores['success_rate']:.1f}")
    print(f"base: {on_the_stand_in(folder, 'untrained')}")
    for seed in seeds:
        name = f"fitted_{seed}"
        run(folder, "train", f"+env=push {GENERAL} {ranges} seed={seed} threads=1", name)
        run(folder, "export", f"run={name} threads=1", f"{name}_bundle")
        # The run's own terms are the fit's, so the stand-in's are spelt out from the task's.
        physics = f"randomization=push {hidden(OUTSIDE)}"
        trial = f"bundle={name}_bundle mode=ab {robot} {physics} {PATIENT}"
        judged = read(run(folder, "rollout", trial, f"{name}_ab") / "verdict.json")
        fitted = on_the_stand_in(folder, name, "randomization=push")
        print(f"{default(folder, seed)}, fitted {fitted}. {judged['sentence']}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (identify, loop)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--out", type=Path, default=Path("runs/sim_to_real"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for chosen in options.parts:
        parts[chosen](options.out, options.seeds)
