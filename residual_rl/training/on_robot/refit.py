"""The first challenger: the simulator is fitted to the robot, and the recipe is run in it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from residual_rl.analysis.identification import summary
from residual_rl.analysis.identification.procedure import Identification
from residual_rl.analysis.identification.settings import FitSettings
from residual_rl.analysis.scoring import score
from residual_rl.analysis.verdict import paired_test
from residual_rl.config import catalog
from residual_rl.config.randomization_file import read_randomization
from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.core.episode import Recording
from residual_rl.core.progress import say
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.settings import parse
from residual_rl.learn.algorithms import learner_type
from residual_rl.task.randomization import Randomization
from residual_rl.training.on_robot.policies import Policy
from residual_rl.training.trainer import Training


def fitted_randomization(
    folder: Path, config: RunConfig, recordings: Sequence[Recording], threads: int
) -> Randomization:
    """Return what `identify` makes of the recordings. Its files go into `folder`, once."""
    if not (folder / "fit.json").is_file():
        defaults = catalog.composed("identify", [])
        defaults.pop("randomization", None)
        given = {"engine": config.settings.engine, "threads": threads}
        work = Identification(parse(FitSettings, defaults | given), config.experiment, recordings)
        folder.mkdir(exist_ok=True)
        say("\n".join(summary.lines(work.write(folder))))
    return read_randomization(folder / "randomization.yaml")


def retrained(
    folder: Path, start: Run, terms: Randomization, steps: int | None, seed: int, threads: int
) -> Policy:
    """Return the policy of a whole `train` under the fitted terms. A stopped one resumes."""
    if not (folder / "result.json").is_file():
        folder.mkdir(exist_ok=True)
        has_begun = Policy.exists(folder)
        config = Run.open(folder).config if has_begun else _config(start, terms, steps, seed)
        settings = dataclasses.replace(config.settings, threads=threads)
        training = Training(Run(folder, dataclasses.replace(config, settings=settings)))
        if has_begun:
            training.restore()
        training.finish()
    return Policy(folder)


def is_worse_in_simulation(challenger: Policy, incumbent: Policy, threads: int) -> bool:
    """Return whether a challenger loses under its own randomization. A robot is then spared it."""
    config = challenger.run.config
    episodes = config.settings.evaluation.episodes
    settings = config.settings
    env = config.experiment.simulate_for_scoring(episodes, settings.engine, threads)
    seeds = episode_seeds("choose", settings.seed + 1, np.arange(episodes))
    new, held = (score(env, *one.run.policy()[:2], seeds) for one in (challenger, incumbent))
    return paired_test(new, held, env.spec.objective).verdict == "worse"


def _config(start: Run, terms: Randomization, steps: int | None, seed: int) -> RunConfig:
    """Return the start's settings, but for any that would not train well from the beginning."""
    given = start.config
    usual = catalog.composed("train", [])
    config = (
        given.to_config() | dataclasses.replace(given.experiment, randomization=terms).to_config()
    )
    config |= {"recipe": "full", "seed": seed, "logs": None, "finetuned_from": None}
    config["steps"] = steps or given.steps or None
    config["minutes"] = None if steps else given.settings.minutes
    config["evaluation"]["final_episodes"] = given.settings.evaluation.episodes
    if given.settings.recipe == "residual":
        config["stages"] = usual["stages"]
    learned_on_a_robot = given.algo.envs == 1
    if learned_on_a_robot or "steps" in learner_type(given.algo.name).lacks:
        config |= {"algo": usual["algo"], "steps": steps, "normalization": usual["normalization"]}
    return dataclasses.replace(RunConfig.from_config(config, start.path), record=None, plan=None)
