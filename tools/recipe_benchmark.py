"""Measure the default recipe against the retuned base, with the commands that a user would type.

Example: python tools/recipe_benchmark.py push hook --out runs/recipe

Only the DDPG row gives a training setting. Finished steps are kept, so a stopped benchmark goes on
where it was. The outside rows need what tools/outside/requirements.txt lists.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pybullet_data
from outside.conditions import CONDITIONS, PROJECT
from user_commands import run_once

SEEDS = (0, 1, 2)
# `train` reports on the test episodes of seed 0, so these are new even to its printed figures.
_JUDGING_SEED = "seed=1"
_JUDGING = (
    _JUDGING_SEED,
    "ceilings=false",
    "sweep_episodes=0",
    "margin_episodes=0",
    "video.episodes=0",
)
_BEFORE = "before_the_residual.json"


@dataclass(frozen=True)
class Row:
    """task: the arguments of `train`. episodes: those that judge it.

    transfers: for each further engine that judges it, the arguments of that `compare`.
    figures: with these, each policy's are printed in place of its failures.
    arm: the file of PyBullet's from which `new template=insert` makes the task.
    """

    task: str
    episodes: int
    transfers: dict[str, str] = field(default_factory=dict)
    figures: tuple[str, ...] = ()
    arm: str | None = None


_IN_BULLET = {"bullet": "episodes=300"}
_ARMS = {
    "xarm": "xarm/xarm6_robot.urdf",
    "iiwa": "kuka_iiwa/model.urdf",
    "panda": "franka_panda/panda.urdf",
}
ROWS = {
    "push": Row("+env=push", 5000, _IN_BULLET),
    "push_ddpg": Row("+env=push algo=ddpg", 5000),
    "hard_push": Row(
        "+env=push randomization.friction.low=0.04 randomization.action_delay.high=4", 2000
    ),
    "pick_and_place": Row("+env=pick_and_place", 4000, _IN_BULLET),
    "hook": Row("+env=hook", 1500),
    "noisy_hook": Row("+env=noisy_hook", 1000),
    "door_round": Row("+env=door env.handle=round", 1000),
    "door_pull": Row("+env=door env.handle=pull", 1000),
    "slide": Row("+env=slide", 1000, {"reference": "episodes=1000"}),
    "insert": Row("+env=insert", 1000),
    "insert_far": Row(
        "+env=insert randomization.hole_offset.low=-0.006 randomization.hole_offset.high=0.006",
        1000,
    ),
    **{name: Row(f"+env={name}", 500, arm=file) for name, file in _ARMS.items()},
    "quadruped": Row("+env=quadruped", 1000),
    **{
        f"trifinger_{level}": Row(
            f"+env=trifinger env.difficulty={level}",
            200,
            # PyBullet is too slow for the challenge's 120 s.
            {"bullet": f"episodes=100 env.scoring_seconds={seconds}"},
            ("cost", "drops", "success_rate"),
        )
        for level, seconds in ((3, 15), (4, 30))
    },
    **{
        name: Row(" ".join(words), 1000 if name.startswith("lander") else 400)
        for name, words in CONDITIONS.items()
        if "env.objective=success" in words
    },
}


def _project(name: str, out: Path) -> Path | None:
    arm = ROWS[name].arm
    if arm is None:
        return PROJECT if name in CONDITIONS else None
    model = Path(pybullet_data.getDataPath(), arm)
    return run_once("new", out / "projects" / name, f"model={model}", "template=insert")


def measure(name: str, seed: int, out: Path, threads: int, minutes: str | None) -> None:
    """Train and judge one seed of a row, leaving out what `out` already holds."""
    row = ROWS[name]
    folder = out / name / str(seed)
    run = folder / "run"
    project = _project(name, out)
    training = [*row.task.split(), f"seed={seed}", f"threads={threads}"]
    if minutes:
        training.append(f"minutes={minutes}")
    run_once("train", run, *training, project=project)
    # Named, because `compare` would search afresh for episodes of another length.
    rival = f"base_params={folder / 'verdict' / 'tuned_base.yaml'}"
    judgings = {
        engine: [f"engine={engine}", *words.split(), rival]
        for engine, words in row.transfers.items()
    }
    for judging, arguments in {"verdict": [f"episodes={row.episodes}"], **judgings}.items():
        words = [f"run={run}", *arguments, *_JUDGING, f"threads={threads}"]
        run_once("compare", folder / judging, *words, project=project)
    if json.loads((run / "result.json").read_text())["best_steps"]:
        # The first checkpoint has every earlier stage, and a residual of zero.
        words = [f"run={run}", "checkpoint=0", f"episodes={row.episodes}", _JUDGING_SEED]
        run_once("evaluate", folder / _BEFORE, *words, f"threads={threads}", project=project)


def _read(out: Path, name: str, file: str) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted((out / name).glob(f"*/{file}"))]


def _failures(score: dict[str, Any]) -> str:
    return f"{100 * (1 - score['success_rate']):.{2 if score['episodes'] > 2000 else 1}f}"


def verdict_line(label: str, verdicts: list[dict[str, Any]], minutes: str) -> str:
    """Return a table's row, with each seed's failures in percent."""
    cells = [
        label,
        f"{verdicts[0]['base']['episodes']:,}",
        _failures(verdicts[0]["base"]),
        *(", ".join(_failures(one[key]) for one in verdicts) for key in ("tuned_base", "residual")),
        f"{sum(one['verdict']['tuned_base'] == 'better' for one in verdicts)} of {len(verdicts)}",
        *(
            ", ".join(f"{one[key]['settle_seconds']:.2f}" for one in verdicts)
            for key in ("tuned_base", "residual")
        ),
        minutes,
    ]
    return f"| {' | '.join(cells)} |"


def residual_line(name: str, out: Path) -> str:
    """Return a row with each seed's failures without its residual, and with it if it was kept."""
    befores = []
    afters = []
    for verdict in sorted((out / name).glob("*/verdict/verdict.json")):
        shipped = json.loads(verdict.read_text())["residual"]
        before = verdict.parents[1] / _BEFORE
        befores.append(_failures(json.loads(before.read_text()) if before.exists() else shipped))
        afters.append(_failures(shipped) if before.exists() else "not kept")
    return f"| {name} | {', '.join(befores)} | {', '.join(afters)} |"


def figure_lines(label: str, verdicts: list[dict[str, Any]], figures: tuple[str, ...]) -> str:
    """Return each policy's figures by seed, and the paired differences from each rival."""
    lines = [f"{label}: {'; '.join(figures)}"]
    for policy in ("base", "tuned_base", "residual"):
        cells = (", ".join(f"{one[policy][name]:.4g}" for one in verdicts) for name in figures)
        lines.append(f"  {policy}: {'; '.join(cells)}")
    for rival in ("base", "tuned_base"):
        cells = (
            "{} ({:.3g} to {:.3g})".format(one["verdict"][rival], *one["paired"][rival]["interval"])
            for one in verdicts
        )
        lines.append(f"  against {rival}: {', '.join(cells)}")
    return "\n".join(lines)


def stage_line(name: str, results: list[dict[str, Any]]) -> str:
    """Return a row with each stage's figure before and after, and how often it was kept.

    The figure is the mean of the failures, or of the objective where the row has `figures`.
    """
    cells = []
    for stages in zip(*(result["stages"] for result in results), strict=True):
        ran = [stage for stage in stages if stage["after"] is not None]
        if not ran:
            cells.append("skipped")
            continue
        means = (sum(stage[key] for stage in ran) / len(ran) for key in ("before", "after"))
        before, after = (
            f"{mean:.3f}" if ROWS[name].figures else f"{100 * (1 - mean):.1f}" for mean in means
        )
        kept = sum(stage["kept"] for stage in ran)
        cells.append(f"{before} to {after} ({kept} of {len(ran)})")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    """Measure the rows that the command line names, and print the tables of all that are done."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/recipe"))
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--minutes", help="a time limit, or null, in place of the task's own")
    arguments = parser.parse_args()
    unknown = set(arguments.rows) - set(ROWS)
    if unknown:
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")
    out = arguments.out.resolve()
    for seed in arguments.seeds:
        for name in arguments.rows:
            measure(name, seed, out, arguments.threads, arguments.minutes)
    results = {name: _read(out, name, "run/result.json") for name in ROWS}
    for name, runs in results.items():
        row = ROWS[name]
        minutes = f"{max((run['seconds'] for run in runs), default=0) / 60:.1f}"
        for judging in ("verdict", *row.transfers):
            label = name if judging == "verdict" else f"{name}, engine={judging}"
            verdicts = _read(out, name, f"{judging}/verdict.json")
            if not verdicts:
                continue
            if row.figures:
                print(figure_lines(f"{label}, {minutes} minutes", verdicts, row.figures))
            else:
                print(verdict_line(label, verdicts, minutes))
    judged = (name for name in ROWS if _read(out, name, "verdict/verdict.json"))
    print("", *(residual_line(name, out) for name in judged), sep="\n")
    print("", *(stage_line(name, runs) for name, runs in results.items() if runs), sep="\n")


if __name__ == "__main__":
    main()
