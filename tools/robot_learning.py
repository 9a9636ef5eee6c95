"""Measure `finetune` on stand-ins, with the commands of a user. Finished steps are kept.

Example: python tools/robot_learning.py heavy slippery --out runs/robot_learning

Each policy is scored on the stand-in's physics, on episodes that the robot never played.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from user_commands import run_once

from residual_rl.config.catalog import task_config
from residual_rl.config.experiment import parse_terms
from residual_rl.config.randomization_file import write_randomization
from residual_rl.task.randomization import Term

MINUTES = 20
EPISODES = 1000


@dataclass(frozen=True)
class StandIn:
    """fixed: the task's terms that have one value on this robot. more: terms that it lacks."""

    task: str
    engine: str
    fixed: tuple[tuple[str, float], ...] = ()
    more: tuple[tuple[str, Term], ...] = ()

    def write(self, path: Path) -> None:
        """Write its randomization."""
        terms = dict(parse_terms(task_config(self.task)["randomization"]))
        terms |= {name: terms[name].fixed_at(value) for name, value in self.fixed}
        write_randomization(path, terms | dict(self.more), "")


LATE_FORCE = Term("sensor_delay", "constant", ("wrist_force", "wrist_moment"), value=3)


def push_with(friction: float, mass: float, delay: int) -> StandIn:
    values = {"friction": friction, "mass": mass, "action_delay": delay, "target_delay": 0}
    return StandIn("push", "bullet", tuple(values.items()))


STAND_INS = {
    "heavy": push_with(0.3, 3.0, 4),
    "slippery": push_with(0.06, 3.0, 3),
    "pick": StandIn("pick_and_place", "bullet"),
    "insert": StandIn("insert", "mujoco", more=(("late_force", LATE_FORCE),)),
    "equal": StandIn("push", "mujoco"),
}


def once(command: str, out: Path, *words: str) -> dict[str, Any]:
    run_once(command, out, *words, "threads=1")
    file = out if out.suffix else out / "result.json"
    return json.loads(file.read_text(encoding="utf-8"))


def measure(out: Path, name: str, seed: int, extra: list[str]) -> str:
    stand_in = STAND_INS[name]
    folder = out / name
    start = out / f"{stand_in.task}_{seed}"
    tuned = folder / "_".join([str(seed), *extra])
    folder.mkdir(parents=True, exist_ok=True)
    stand_in.write(physics := folder / "physics.yaml")
    once("train", start, f"+env={stand_in.task}", f"seed={seed}")
    tuned = tuned.with_name(tuned.name.replace("=", "_").replace(".", "_"))
    robot = [f"robot.engine={stand_in.engine}", f"randomization={physics}", f"minutes={MINUTES}"]
    result = once("finetune", tuned, f"run={start}", f"seed={seed}", *robot, *extra)
    there = [f"engine={stand_in.engine}", f"randomization={physics}", f"episodes={EPISODES}"]
    before = once("evaluate", folder / f"start_{seed}.json", f"run={start}", *there)
    after = before  # a run that did not improve ships the very same policy
    if result["improved"]:
        after = once("evaluate", tuned.with_suffix(".json"), f"run={tuned}", *there)
    failures = " to ".join(f"{100 * (1 - one['success_rate']):.1f}" for one in (before, after))
    stages = "; ".join(
        f"{one['name']} {one['wins']} to {one['losses']} of {one['pairs']}"
        + (", kept" if one["kept"] else "")
        for one in result["stages"]
        if one["pairs"]
    )
    return f"| {name} | {seed} | {failures} | {result['robot_minutes']} | {stages or 'none'} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stand_ins", nargs="+", choices=STAND_INS)
    parser.add_argument("--out", type=Path, default=Path("runs/robot_learning"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--with", dest="extra", nargs="*", default=[], help="settings of finetune")
    given = parser.parse_args()
    for chosen in given.stand_ins:
        for number in given.seeds:
            print(measure(given.out.absolute(), chosen, number, given.extra), flush=True)
