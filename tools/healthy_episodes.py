"""Count the supervisor's false stops in healthy episodes, faster than real time.

Each episode runs a bundle through the runtime of `rollout`, with its default guards, on a
stand-in in this process: the task's randomized physics and contacts, noisy joints and poses, and a
latency drawn from 0 to 160 ms. The policy is the task's base.

The TriFinger's torque loop runs at 50 Hz and goes unstable long before 160 ms, which is no health.
So it gets up to 40 ms. The condition `trifinger_late`, outside the count, gives it the full range.

Usage: python tools/healthy_episodes.py [EPISODES] [CONDITION ...]
"""

import dataclasses
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from residual_rl import RobotFault, UserError, api
from residual_rl.config import project
from residual_rl.config.experiment import open_bundle
from residual_rl.core.seeds import episode_seeds
from residual_rl.deploy.collision.guard import CollisionGuard
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.robots import rig_of
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.stand_ins.in_process import InProcessRobot
from residual_rl.deploy.stand_ins.plant import Plant

LONGEST_LATENCY_S = 0.16
JOINT_NOISE_RAD = 0.001
# Each condition's task, its options, and its share of the episodes.
CONDITIONS: dict[str, tuple[str, dict[str, Any], float]] = {
    "reach": ("reach", {}, 0.14),
    "push": ("push", {}, 0.15),
    "slide": ("slide", {}, 0.1),
    "pick_and_place": ("pick_and_place", {}, 0.15),
    "hook": ("hook", {}, 0.05),
    "door": ("door", {}, 0.06),
    "round_door": ("door", {"handle": "round"}, 0.02),
    "pull_door": ("door", {"handle": "pull"}, 0.02),
    "trifinger": ("trifinger", {}, 0.04),
    "trifinger_position": ("trifinger", {"action_type": "position"}, 0.02),
    "new": ("mine", {}, 0.25),
    "trifinger_late": ("trifinger", {}, 0.012),
}


@dataclasses.dataclass
class Tally:
    """stops: the message of each. cut_short: episodes that ended as an object left the table.

    steered: episodes in which the collision check changed a command.
    """

    episodes: int = 0
    successes: int = 0
    cut_short: int = 0
    steered: int = 0
    stops: list[str] = dataclasses.field(default_factory=list)


def play(folder: Path, episodes: int, longest_s: float = LONGEST_LATENCY_S, seed: int = 0) -> Tally:
    """Run a bundle's healthy episodes. A stop ends its own episode alone."""
    bundle, experiment = open_bundle(folder)
    plant = Plant(experiment, rig_of(bundle.manifest), "mujoco")
    robot = InProcessRobot(plant, JOINT_NOISE_RAD)
    tally = Tally(episodes)
    latencies = np.random.default_rng(seed).uniform(0.0, longest_s, episodes)
    latencies[::4] = longest_s
    seeds = episode_seeds("test", seed, np.arange(episodes)).tolist()
    left = list(zip(seeds, latencies.tolist(), strict=True))
    while left:  # after a stop, a new supervisor takes over
        robot.reset(left[0][0], {})
        try:
            with supervised(robot, bundle, experiment.task, GuardSettings()) as arm:
                runtime = Runtime(arm, bundle)
                while left:
                    episode, plant.latency_s = left[0]
                    arm.begin(episode)
                    logged: list[Any] = []
                    steps = runtime.play(lambda: 1.0, logged.append)
                    fired = (name for step in logged for name in step.get("guards", ()))
                    tally.steered += any(name.startswith("collision") for name in fired)
                    tally.successes += int(steps[-1][1].success[0])
                    tally.cut_short += bool(arm.ended)
                    arm.stop()
                    del left[0]
        except (RobotFault, UserError) as fault:
            tally.stops.append(f"with {1000 * left.pop(0)[1]:.0f} ms: {fault}")
    return tally


def export(name: str, folder: Path) -> Path:
    """Return the bundle of a condition, made in `folder`."""
    import pybullet_data

    task, options, _ = CONDITIONS[name]
    place: dict[str, Any] = {}
    if task == "mine":
        model = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
        place["project"] = api.new(model=model, out=folder / "mine").path
    if task == "trifinger":
        options = {**options, "scoring_seconds": 4}
    run = api.train(
        env={"name": task, **options},
        steps=0,
        evaluation={"episodes": 2, "final_episodes": 2},
        threads=1,
        out=folder / f"{name}_run",
        **place,
    )
    return api.export(run=run, out=folder / name, threads=1, **place).path


def timed(name: str, seconds: list[float]) -> Any:
    """Return a context in which each call of a collision check adds its CPU time to `seconds`."""
    check: Callable[..., Any] = getattr(CollisionGuard, name)

    def call(*arguments: Any) -> Any:
        began = time.thread_time()
        answer = check(*arguments)
        seconds.append(time.thread_time() - began)
        return answer

    return mock.patch.object(CollisionGuard, name, call)


def main(episodes: int, names: list[str]) -> None:
    """Print a row for each condition, and the message of every stop.

    The collision check's time for a step is given as its median and 99th percentile.
    """
    print("| Condition | Episodes | Stops | Steered | Object left | Success | Check, ms |")
    print("|---" * 7 + "|")
    stops = []
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            bundle = export(name, Path(folder))
            own = project.Project(Path(folder, "mine") if name == "new" else None)
            seconds: list[float] = []
            with own.active(), timed("limit", seconds), timed("check_torques", seconds):
                longest_s = 0.04 if name == "trifinger" else LONGEST_LATENCY_S
                tally = play(bundle, max(1, round(episodes * CONDITIONS[name][2])), longest_s)
            row = tally.episodes, len(tally.stops), tally.steered, tally.cut_short, tally.successes
            cost = ", ".join(f"{1000 * one:.2f}" for one in np.quantile(seconds, [0.5, 0.99]))
            print(f"| {name} | {' | '.join(map(str, row))} | {cost} |", flush=True)
            stops += [f"{name}, {stop}" for stop in tally.stops]
    print(*stops, sep="\n")
    sys.exit(bool(stops))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, sys.argv[2:] or list(CONDITIONS)[:-1])
