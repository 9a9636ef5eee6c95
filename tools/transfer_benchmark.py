"""Train with the defaults, and run the policy through `rollout` on a plant that it never saw.

Example: python tools/transfer_benchmark.py push door --out runs/transfer

Each cell is printed beside what `evaluate` promises for the same link. Finished steps are kept, so
a stopped benchmark goes on where it was.
"""

import argparse
import contextlib
import itertools
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pybullet_data
from plants.door import Door
from plants.fetch import Fetch
from plants.iiwa import Iiwa
from plants.servoed import Link, ServoedRobot
from user_commands import run_once

from residual_rl import Policy, api, read_log
from residual_rl.config.experiment import Experiment, open_bundle
from residual_rl.config.project import Project
from residual_rl.core.errors import RobotFault
from residual_rl.core.seeds import Draws
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.wiring import JointWiring

LINKS = {
    "0 ms": Link(),
    "40 ms": Link(0.04),
    "80 ms": Link(0.08),
    "ramped": Link(ramped=True),
    "ramped, 40 ms": Link(0.04, ramped=True),
}
TASKS = {
    "push": list(LINKS),
    "pick_and_place": ["40 ms", "ramped"],
    "door": ["40 ms", "ramped"],
    "iiwa": ["40 ms", "ramped"],
}
# These are new to the figures that `train` prints, and to the episodes that shaped the defaults.
JUDGING_SEED = 1000


def plant_for(task: str, experiment: Experiment, link: Link) -> ServoedRobot:
    """Return a task's test plant, parked at the task's start."""
    rig = experiment.task.rig()
    assert rig is not None
    start = {joint.name: joint.start for joint in rig.joints}
    if task == "iiwa":
        return Iiwa(start, link, experiment.randomization["payload"].support[1])
    if task == "door":
        return Door(start, link, _hanging(experiment))
    return Fetch(start, link)


def _hanging(experiment: Experiment) -> Callable[[int], tuple[float, float]]:
    door: Any = experiment.task

    def hanging(seed: int) -> tuple[float, float]:
        side, away = door._side_and_direction(Draws(np.array([seed], dtype=np.uint64)))
        return side.item(), away.item()

    return hanging


class Cells:
    """Measures one task's cells, and keeps each in a file of `folder`."""

    def __init__(self, task: str, folder: Path, episodes: int, threads: int) -> None:
        self._task = task
        self._folder = folder.absolute()
        self._episodes = episodes
        self._threads = threads
        self._project = None
        self._folder.mkdir(parents=True, exist_ok=True)
        if task == "iiwa":
            self._project = self._folder / "iiwa"
            if not self._project.exists():
                model = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
                api.new(model=model, out=self._project)

    def row(self, name: str, seeds: list[int]) -> str:
        """Return a link's row: failures of the base, and of each policy, with their promises."""
        link = LINKS[name]
        policies = [self._on_plant(seed, link, "full") for seed in seeds]
        promises = [self._promised(seed, link) for seed in seeds]
        base = self._on_plant(seeds[0], link, "shadow")
        unguarded = self._unguarded(seeds[0], link) if self._task == "iiwa" else None
        cells = [[base], [] if unguarded is None else [unguarded], policies, promises]
        shown = (", ".join(f"{100 * (1 - rate):.1f}" for rate in rates) for rates in cells)
        return f"| {self._task} | {name} | {' | '.join(shown)} |"

    def _bundle(self, seed: int) -> Path:
        run = self._folder / f"{self._task}_{seed}"
        threads = f"threads={self._threads}"
        run_once("train", run, f"+env={self._task}", f"seed={seed}", threads, project=self._project)
        bundle = run.with_name(f"{run.name}_bundle")
        return run_once("export", bundle, f"run={run}", threads, project=self._project)

    def _out(self, seed: int, link: Link, what: str) -> Path:
        return self._folder / f"{self._task}_{seed}_{link.latency_s}_{link.ramped}_{what}"

    def _on_plant(self, seed: int, link: Link, mode: str) -> float:
        """Return the success rate. A guard's stop fails its episode, and a new rollout goes on."""
        played = 0
        successes = 0.0
        for part in itertools.count():
            if played >= self._episodes:
                break
            result = self._rollout(seed, link, mode, part, self._episodes - played)
            successes += result["episodes"] * (result["success_rate"] or 0.0)
            played += result["episodes"] + bool(result["stopped"])
        return successes / played

    def _rollout(
        self, seed: int, link: Link, mode: str, part: int, episodes: int
    ) -> dict[str, Any]:
        bundle = self._bundle(seed)
        out = self._out(seed, link, f"{mode}_{part}")
        done = out / "done"
        if not done.exists():
            shutil.rmtree(out, ignore_errors=True)
            with Project(self._project).active():
                plant = plant_for(self._task, open_bundle(bundle)[1], link)
            with contextlib.suppress(RobotFault):
                api.rollout(
                    bundle=bundle,
                    robot=plant,
                    mode=mode,
                    episodes=episodes,
                    seed=JUDGING_SEED + part,
                    project=self._project,
                    out=out,
                )
            done.touch()
        result = json.loads((out / "result.json").read_text())
        if result["stopped"]:
            print(f"{out.name}: {result['stopped']}", file=sys.stderr)
        return result

    def _promised(self, seed: int, link: Link) -> float:
        out = self._out(seed, link, "evaluate.json")
        if not out.exists():
            with Project(self._project).active():
                experiment = open_bundle(self._bundle(seed))[1]
            values = {
                "target_delay": link.latency_s / experiment.spec.control_period_s,
                "target_ramp": float(link.ramped),
            }
            terms = {
                name: term.fixed_at(values[term.parameter]) if term.parameter in values else term
                for name, term in experiment.randomization.items()
            }
            api.evaluate(
                run=self._folder / f"{self._task}_{seed}",
                randomization={name: _in_full(term.to_config()) for name, term in terms.items()},
                episodes=500,
                seed=JUDGING_SEED,
                threads=self._threads,
                project=self._project,
                out=out,
            )
        return json.loads(out.read_text())["success_rate"]

    def _unguarded(self, seed: int, link: Link) -> float:
        """Play the shadow rollout's episodes again, with the base's commands sent as they are."""
        with Project(self._project).active():
            bundle, experiment = open_bundle(self._bundle(seed))
        task = experiment.task
        rig = bundle.manifest.rig
        assert rig is not None
        plant = plant_for(self._task, experiment, link)
        readings = JointWiring(task, rig, None, task.spec.action_half_range, GuardSettings())
        base = Policy(experiment.base_controller_spec(), None)
        period_s = task.spec.control_period_s
        successes = []
        logs = f"{self._out(seed, link, 'shadow').name}_*/episode_*.jsonl"
        for log in sorted(self._folder.glob(logs)):
            episode = read_log(log)["seed"]
            plant.reset(episode, {})
            readings.begin(episode)
            base.reset()
            for _ in range(task.spec.episode_steps):
                command = base(readings.observe(plant.read().values, period_s)[0])
                plant.write(dict(zip(plant.outputs, command.tolist(), strict=True)))
                plant.advance(period_s)
            successes.append(task.succeeded(readings.observe(plant.read().values, period_s))[0])
        return float(np.mean(successes))


def _in_full(term: dict[str, Any]) -> dict[str, Any]:
    """Unset the numbers that this term lacks, since it is merged into the run's."""
    return dict.fromkeys(("low", "high", "mean", "std", "value")) | term


def main() -> None:
    """Print a row for each task and link."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/transfer"))
    options = parser.parse_args()
    print("| Task | Link | Base | Base, no guards | Policy | `evaluate` |\n" + "|---" * 6 + "|")
    for task in options.tasks:
        cells = Cells(task, options.out, options.episodes, options.threads)
        for link in TASKS[task]:
            print(cells.row(link, options.seeds), flush=True)


if __name__ == "__main__":
    main()
