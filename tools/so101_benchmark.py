"""Measure the SO-101's figures. Finished steps are kept, in the folder that --out names.

Example: python tools/so101_benchmark.py fit tracking chunks --recording record-test

fit needs a LeRobot recording of an SO-101, and urdf also the makers' so101_new_calib.urdf.
wrong_model records a PyBullet stand-in of push in real time.
"""

import argparse
import importlib
import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from cloned_policy import clone
from matplotlib.figure import Figure

from residual_rl import api
from residual_rl.analysis.identification.replays import Replays
from residual_rl.analysis.identification.servoed_joints import ServoedJoints
from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.config.randomization_file import read_randomization, write_randomization
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.task.randomization import SERVO_PARAMETERS, Term

# What an owner might declare before any fit, around the servo values that the makers publish.
GUESSES = {
    "gain": Term("gain", "log_uniform", ("all",), 0.7, 1.4),
    "friction": Term("joint_friction", "log_uniform", ("all",), 0.5, 2.0),
    "delay": Term("target_delay", "integer", (), 0, 3),
}
WRONG = {"friction": 0.06, "mass": 3.0, "action_delay": 3}
CHUNKS = {"steps": 10, "latency_steps": 3, "batched": True}
# A frozen policy has nothing to retune, and the other stages would double the time.
RESIDUAL_ALONE: dict[str, Any] = {"recipe": "residual"}
SCORED = 1000


def once(function: Any, out: Path, file: str = "result.json", **settings: Any) -> Any:
    if not (out / file).exists():
        function(out=out, **settings)
    return json.loads((out / file).read_text(encoding="utf-8"))


def experiment_of(name: str) -> Experiment:
    config = catalog.task_config(name)
    return Experiment.from_config(config["env"], config["randomization"])


def without_episode(recording: Path, number: int, copy: Path) -> Path:
    compute, parquet = map(importlib.import_module, ("pyarrow.compute", "pyarrow.parquet"))
    shutil.copytree(recording / "meta", copy / "meta", dirs_exist_ok=True)
    table = parquet.read_table(sorted(recording.glob("data/*/*.parquet")))
    (copy / "data/chunk-000").mkdir(parents=True, exist_ok=True)
    kept = table.filter(compute.field("episode_index") != number)
    parquet.write_table(kept, copy / "data/chunk-000/file-000.parquet")
    return copy


def leave_each_out(folder: Path, recording: Path, name: str, start: Any, **settings: Any) -> None:
    """identify never sees the episode that scores it, not even to choose what it keeps."""
    experiment = experiment_of(name)
    episodes = read_recordings(recording, experiment.task, {})
    spec = experiment.task.spec
    joints = ServoedJoints(spec, spec.observation.indices(["joint_position"]))
    replays = Replays(experiment, threads=1)
    rows = []
    write_randomization(folder / "start.yaml", start, "")
    settings |= {"env": name, "randomization": folder / "start.yaml", "threads": 1}
    for number, episode in enumerate(episodes):
        logs = without_episode(recording, number, folder / f"without_{number}")
        fit = once(api.identify, folder / f"fit_{number}", "fit.json", logs=logs, **settings)
        fitted = read_randomization(folder / f"fit_{number}/randomization.yaml")
        lag = joints.best_lag([one for one in episodes if one is not episode])
        errors = {
            "model alone": joints.open_loop_errors(replays, {}, [episode]),
            "unfitted": joints.open_loop_errors(replays, start, [episode]),
            "fixed lag": joints.lag_errors([episode], lag),
            "fitted": joints.open_loop_errors(replays, fitted, [episode]),
        }
        rows.append(np.degrees(list(errors.values())))
        kept = [key for key, one in fit["tried"].items() if one["kept"]]
        print(
            name,
            number,
            dict(zip(errors, rows[-1].mean(axis=1).round(2).tolist(), strict=True)),
            lag,
            kept,
            flush=True,
        )
    for key, each in zip(errors, np.mean(rows, axis=0), strict=True):
        print(f"{name}, {key}: {each.mean():.2f} deg; by joint {each.round(2)}", flush=True)
    plot(
        folder / "open_loop.png",
        replays,
        joints,
        episode,
        {"unfitted": start, "fitted": fitted},
        lag,
    )


def plot(
    path: Path, replays: Replays, joints: ServoedJoints, episode: Any, both: Any, lag: float
) -> None:
    measured = episode.observation[1:, joints.positions]
    series = {
        key: replays.whole(terms, [episode]).at_middle(terms)[:, 0, joints.positions]
        for key, terms in both.items()
    }
    series[f"its command, {lag:g} steps late"] = joints.lagging(episode, lag)
    seconds = np.arange(1, len(measured) + 1) * replays.experiment.task.spec.control_period_s
    figure = Figure((9, 8), layout="constrained")
    grid = figure.subplots(len(joints.names), 2, sharex=True)
    for index, (left, right) in enumerate(grid):
        left.plot(seconds, np.degrees(measured[:, index]), "k", lw=2.5, label="the real arm")
        left.plot(seconds, np.degrees(series["fitted"][:, index]), "#e8710a", lw=1.2)
        for (key, values), colour in zip(
            series.items(), ("#999999", "#e8710a", "#1a73e8"), strict=True
        ):
            error = np.degrees(values - measured)[:, index]
            right.plot(seconds, error, colour, lw=1.2, label=key, zorder=2 + (key == "fitted"))
        left.set_ylabel(joints.names[index].replace("_", " "))
    for top, bottom, title in zip(grid[0], grid[-1], ("Angle (deg)", "Error (deg)"), strict=True):
        top.set_title(title)
        bottom.set_xlabel("seconds")
    figure.legend(
        handles=[grid[0, 0].lines[0], *grid[0, 1].lines], loc="outside upper center", ncols=4
    )
    figure.savefig(path, dpi=90)


def unfitted() -> dict[str, Term]:
    shipped = experiment_of("so101").randomization
    return {n: t for n, t in shipped.items() if t.parameter not in SERVO_PARAMETERS} | GUESSES


def fit(folder: Path, options: Any) -> None:
    leave_each_out(folder, options.recording, "so101", unfitted())


def urdf(folder: Path, options: Any) -> None:
    project = folder / "makers"
    if not project.exists():
        api.new(model=options.urdf, tip="gripper_frame_link", out=project)
    settings = {"env": "makers", "logs": options.recording, "project": project, "threads": 1}
    settings["windows"] = 128
    found = once(api.identify, folder / "fit", "fit.json", **settings)["open_loop_errors"]
    print(
        {key: round(np.degrees(found[key]).item(), 2) for key in ("before", "fixed_lag", "fitted")}
    )


def report(name: str, run: Path) -> None:
    """Print the scores of the base, the retuned base and the shipped policy, on test episodes."""
    result = json.loads((run / "result.json").read_text(encoding="utf-8"))
    for key in ("base", "tuned_base", "residual"):
        one = result.get(key)
        if one:
            print(f"{name}, {key}: {one['tracking_error']:.2f} mm, {one['success_rate']:.1%}")
    print("  kept:", [stage["name"] for stage in result["stages"] if stage["kept"]], flush=True)


def tracking(folder: Path, options: Any) -> None:
    for seed in options.seeds:
        scoring: dict[str, Any] = {
            "evaluation": {"final_episodes": SCORED},
            "seed": seed,
            "threads": 1,
        }
        once(api.train, folder / f"seed_{seed}", env="so101", **scoring)
        report(f"seed {seed}", folder / f"seed_{seed}")


def chunks(folder: Path, options: Any) -> None:
    for seed in options.seeds:
        project = folder / f"seed_{seed}"
        if not (project / "policy.py").exists():
            clone(project, experiment_of("so101"), seed)
        env = {"name": "so101", "base": "policy.py:Policy", "base_chunks": CHUNKS}
        scoring: dict[str, Any] = {
            "evaluation": {"final_episodes": SCORED},
            "seed": seed,
            "threads": 1,
        }
        once(api.train, project / "run", env=env, project=project, **RESIDUAL_ALONE, **scoring)
        report(f"seed {seed}", project / "run")


def wrong_model(folder: Path, options: Any) -> None:
    physics = {name: {"low": value, "high": value} for name, value in WRONG.items()}
    once(api.train, folder / "untrained", env="push", steps=0, threads=1)
    once(api.export, folder / "bundle", "manifest.json", run=folder / "untrained", threads=1)
    robot = {"robot": {"name": "sim", "engine": "bullet"}, "randomization": physics}
    recording: dict[str, Any] = {
        "bundle": folder / "bundle",
        "mode": "shadow",
        "episodes": 20,
        **robot,
    }
    once(api.rollout, folder / "logs", guards={"sensor_timeout_s": 2}, **recording)
    found = once(
        api.identify, folder / "fit", "fit.json", env="push", logs=folder / "logs", threads=1
    )
    print({name: (one["value"], one["range"]) for name, one in found["parameters"].items()})
    true = dict(experiment_of("push").randomization)
    true |= {name: true[name].fixed_at(value) for name, value in WRONG.items()}
    write_randomization(folder / "true.yaml", true, "")
    there = {"engine": "bullet", "episodes": 128, "randomization": folder / "true.yaml"}
    for seed in options.seeds:
        for name, ranges in (("default", "push"), ("fitted", folder / "fit/randomization.yaml")):
            run = folder / f"{name}_{seed}"
            once(api.train, run, env="push", randomization=ranges, seed=seed, threads=1)
            score = api.evaluate(run=run, threads=1, **there)
            print(f"seed {seed}, {name} ranges: {score.success_rate:.1%}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, urdf, tracking, chunks, wrong_model)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--recording", type=Path)
    parser.add_argument("--urdf", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/so101_benchmark"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    given = parser.parse_args()
    for chosen in given.parts:
        (given.out / chosen).mkdir(parents=True, exist_ok=True)
        parts[chosen](given.out.absolute() / chosen, given)
