"""Searches the swept settings of `train` with Optuna. Swept seeds are averaged, never chosen."""

from pathlib import Path
from typing import Any

import optuna
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobStatus

from residual_rl.config.request import next_command
from residual_rl.core.errors import UserError
from residual_rl.storage.files import write_json

FORMAT_VERSION = 1


def _distribution(override: Any) -> Any:
    if not override.is_interval_sweep():
        return optuna.distributions.CategoricalDistribution(list(override.sweep_string_iterator()))
    sweep = override.value()
    if not sweep.start < sweep.end or ("log" in sweep.tags and sweep.start <= 0):
        raise UserError(
            f"{override.key_or_group} needs an interval that rises, from above 0 if log"
        )
    return optuna.distributions.FloatDistribution(sweep.start, sweep.end, log="log" in sweep.tags)


def search(launcher: Any, arguments: list[str], trials: int, at_once: int, seed: int) -> None:
    """Run the search, write search.json, and print the best settings.

    Args:
        launcher: Hydra's, which runs the jobs.
        arguments: the command's overrides. Those that sweep span the space.
        trials: how many settings to try.
        at_once: how many of them go to the launcher together.
        seed: of the sampler.
    """
    fixed = []
    space = {}
    out = Path(launcher.config.hydra.sweep.dir)
    seeds: list[list[str]] = [[]]
    for override in OverridesParser.create().parse_overrides(arguments):
        key = override.get_key_element()
        if not override.is_sweep_override():
            fixed.append(override.input_line)
        elif override.key_or_group == "seed" and not override.is_interval_sweep():
            seeds = [[f"{key}={one}"] for one in override.sweep_string_iterator()]
        else:
            space[key] = _distribution(override)
    if not space or min(trials, at_once) < 1:
        raise UserError(
            "a search needs hydra.sweeper.trials and at_once above 0, and something to search, as "
            "in algo.epochs=2,4 or 'algo.actor_learning_rate=tag(log,interval(1e-4,3e-3))'"
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    failure = None
    for first in range(0, trials, at_once):
        asked = [study.ask(space) for _ in range(min(at_once, trials - first))]
        words = [[f"{key}={value}" for key, value in trial.params.items()] for trial in asked]
        jobs = [[*fixed, *own, *one_seed] for own in words for one_seed in seeds]
        results = iter(launcher.launch(jobs, initial_job_idx=first * len(seeds)))
        for trial in asked:
            own = [next(results) for _ in seeds]
            failed = [one for one in own if one.status != JobStatus.COMPLETED]
            if failed:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                failure = failed[0]
            else:
                study.tell(trial, sum(one.return_value for one in own) / len(seeds))
        rows = [{"settings": _plain(one.params), "merit": one.value} for one in study.trials]
        if any(row["merit"] is not None for row in rows):
            best = _plain(study.best_params)
            figures = {"format_version": FORMAT_VERSION, "best": best, "trials": rows}
            write_json(out.expanduser() / "search.json", figures)
    if failure is not None and all(trial.value is None for trial in study.trials):
        raise failure.return_value  # reading it raises the job's own error
    chosen = " ".join(f"{key}={value}" for key, value in best.items())
    print(
        f"Best of {trials} trials, with {study.best_value:.4g} on its selection episodes: {chosen}"
    )
    print(f"Next: {next_command('compare', runs=out)}")


def _plain(params: dict[str, Any]) -> dict[str, Any]:
    return {key.lstrip("+"): value for key, value in params.items()}
