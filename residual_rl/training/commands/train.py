"""The work of `residual_rl.train` and `api.train`."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from residual_rl.analysis.phase_check import require_known_phases
from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.shipped import shipped_sentence
from residual_rl.config import catalog
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.experiment import parse_terms
from residual_rl.config.plan import Plan
from residual_rl.config.provenance import Provenance
from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say, warn
from residual_rl.core.settings import convert, parse
from residual_rl.storage.outputs import dated, holding, refuse_if_used
from residual_rl.training.cluster.workers import ClusterSettings, connected
from residual_rl.training.recipe.summary import bound_advice, retuning_lines

if TYPE_CHECKING:
    from residual_rl.config.run import Run
    from residual_rl.config.run_config import RunConfig

_MAY_CHANGE_ON_RESUME = ("steps", "threads", "device")
_MINUTES_FOR_AN_OWN_TASK = 10.0


def train(request: Request, callback: Callable[[dict[str, Any]], object] | None = None) -> Outcome:
    """Train or resume a run, and return the figures of its result.json.

    Args:
        request: the settings of conf/train.yaml.
        callback: gets each evaluation's row of metrics.csv. Training stops if it returns False.
    """
    began = time.monotonic()
    config = dict(request.config)
    out = config.pop("out")
    resume = config.pop("resume")
    cluster = parse(ClusterSettings, config.pop("cluster"), "cluster")
    if resume is None and "env" not in request.typed:
        raise UserError(f"choose a task with +env=NAME. Tasks: {', '.join(catalog.choices('env'))}")
    # These are slow, so they come only once the arguments look right.
    from residual_rl.training.cluster.placement import OnCluster
    from residual_rl.training.history import merit
    from residual_rl.training.trainer import Training

    if resume is None:
        run = _new_run(request, config, out)
        limits_note = _derive_limits(run)
    else:
        run = _resumed_run(request, config, resume, out)
        limits_note = None
    placement = OnCluster(cluster, run.config.settings.threads)
    with connected(cluster), placement.pool:
        training = Training(run, placement, request.typed, time.monotonic() - began)
        experiment = run.config.experiment
        observations = require_repeatable(experiment, run.config.settings.engine)
        require_known_phases(experiment, run.config.settings.engine)
        notes = [limits_note, experiment.settings.note, experiment.task.success_rule]
        if resume is None:
            provenance = Provenance.of(experiment, observations)
            run.config = dataclasses.replace(run.config, provenance=provenance)
        with holding(run.path):
            if resume is None:
                _refuse_if_used(run.path)
            else:
                training.restore()
            say(f"Run folder: {run.path}")
            for line in filter(None, notes):
                say(line)
            try:
                result = training.finish(callback)
            except KeyboardInterrupt:
                if (run.path / "config.yaml").exists():  # a plan is made before it is written
                    warn(f"To continue: {next_command('train', resume=run.path)}")
                raise
    shipped = next(row for row in training.history.rows if row["steps"] == result["best_steps"])
    subject = {"run": run.path} if request.job is None else {"runs": run.path.parent}
    following = next_command("compare", **subject)
    return Outcome(run.path, result, _summary(run, result), following, merit=merit(shipped))


def _summary(run: "Run", result: dict[str, Any]) -> str:
    from residual_rl.training.timing.planning import is_shrunk

    objective = run.config.experiment.spec.objective
    base, learned = (objective.show(result[key][objective.name]) for key in ("base", "residual"))
    scores = f"base {base}"
    lines = []
    label = "from scratch" if run.config.settings.base == "none" else "shipped"
    if run.config.why_no_stages() is None:
        lines = [shipped_sentence(result["stages"])]
        lines += retuning_lines(run.config.experiment, result, run.path)
    if "tuned_params" in result:
        scores += f", retuned base {objective.show(result['tuned_base'][objective.name])}"
    steps = sum(stage["steps"] for stage in result["stages"])
    lines.append(
        f"{objective.label.capitalize()} on {result['base']['episodes']} held-out episodes: "
        f"{scores}, {label} {learned} ({steps:,} steps, {result['seconds']:.0f} s)"
    )
    if run.config.why_no_stages() is None:
        lines += bound_advice(result["residual"])
    if "joined_errors" in result:
        lines.append(
            f"These errors joined the randomization: {'; '.join(result['joined_errors'])}."
        )
    for name, (low, high) in result.get("reached_ranges", {}).items():
        lines.append(f"  {name} reached {low:.3g} to {high:.3g} in training")
    plan = run.config.plan
    if (
        plan is not None
        and plan.is_final
        and (plan.cuts or plan.skipped or is_shrunk(run.config, plan))
    ):
        lines.append(
            f"The clock chose this run's counts. To repeat it exactly, add plan={run.path}"
        )
    if result["diverged"]:
        lines.append(
            f"{result['diverged']} training episodes ended early: their simulation diverged, "
            "or the controller raised an error."
        )
    return "\n".join(filter(None, [*lines, run.config.experiment.task.success_rule]))


def _new_run(request: Request, config: dict[str, Any], out: str | None) -> "Run":
    from residual_rl.config.run import Run
    from residual_rl.config.run_config import with_task_defaults

    params_file = config.pop("base_params")
    parsed = _with_time_limit(with_task_defaults(config, request.typed), config, request.typed)
    if "algo.envs" not in request.typed:
        parsed = parsed.fitted_to_engine()
    parsed = dataclasses.replace(
        parsed, experiment=apply_base_params(parsed.experiment, params_file)
    )
    if parsed.settings.base != "none":
        parsed.experiment.require_bounds_apply(request.typed)
    name = parsed.experiment.settings.name
    path = dated("runs", name) if out is None else Path(out).expanduser()
    if request.job is not None:
        path /= f"{request.job}_{name}_{parsed.algo.name}_seed{parsed.settings.seed}"
    _refuse_if_used(path)
    return Run(path, parsed)


def _with_time_limit(
    parsed: "RunConfig", config: dict[str, Any], typed: Sequence[str]
) -> "RunConfig":
    """Settle `minutes`, and take the plan of the run that `plan` names."""
    minutes = parsed.settings.minutes
    if config["steps"] is not None and "minutes" in typed and minutes is not None:
        if "steps" in typed:
            raise UserError("steps and minutes both set the run's length; leave one of them out")
    elif config["steps"] is not None:
        minutes = None
    elif "minutes" not in typed and parsed.steps and parsed.experiment.is_users_own:
        minutes = minutes or _MINUTES_FOR_AN_OWN_TASK
    plan = None
    if config["plan"] is not None:
        if "steps" in typed:
            raise UserError("steps and plan both set the run's length; leave one of them out")
        plan = Plan.to_repeat(Path(convert(str, config["plan"], "plan")).expanduser())
        if plan.open_ended and len(plan.cuts) not in (0, parsed.settings.evaluation.times):
            raise UserError(
                f"the plan of {config['plan']} has {len(plan.cuts)} evaluations; repeat that "
                "run's settings, or leave out plan="
            )
    settings = dataclasses.replace(parsed.settings, minutes=minutes)
    return dataclasses.replace(parsed, settings=settings, plan=plan)


def _derive_limits(run: "Run") -> str | None:
    """Give a new run the limits that its base needs, and return a sentence about them."""
    from residual_rl.analysis.base_demands import BaseDemands

    settings = run.config.settings
    experiment = run.config.experiment
    if settings.base == "none":
        return None
    demands = BaseDemands.of(experiment, settings.engine, settings.threads)
    if demands is None:
        return None
    run.config = dataclasses.replace(run.config, experiment=demands.applied_to(experiment))
    return f"{demands.sentence()}."


def _refuse_if_used(path: Path) -> None:
    refuse_if_used(path, ", or continue it with resume=")


def _resumed_run(request: Request, config: dict[str, Any], resume: str, out: str | None) -> "Run":
    from residual_rl.config.run import Run
    from residual_rl.config.run_config import RunConfig

    run = Run.open(resume)
    if out is not None and Path(out).expanduser().resolve() != run.path.resolve():
        raise UserError("a run resumes in its own folder; leave out out=, or copy the folder first")
    if run.config.settings.finetuned_from is not None:
        more = next_command("finetune", run=run.path, logs=run.path / "rollout")
        raise UserError(f"{run.path} learned on a robot. To go on, run: {more}")
    run.require_unedited()
    stored = run.config.to_config()
    for key in request.typed:
        if key in _MAY_CHANGE_ON_RESUME:
            stored[key] = config[key]
            if key == "steps" and "stages.patience" not in request.typed:
                stored["stages"]["patience"] = None  # steps that are asked for are taken
        elif key.partition(".")[0] not in ("resume", "out", "cluster") and not _repeats(
            key, config, run
        ):
            raise UserError(
                f"a resumed run keeps its settings, so leave out {key}=. "
                f"Only {', '.join(_MAY_CHANGE_ON_RESUME)} may change"
            )
    if "steps" in request.typed:
        stored["minutes"] = None
    resumed = RunConfig.from_config(stored, run.path)
    if "steps" in request.typed and resumed.plan is not None:
        by_steps = dataclasses.replace(resumed.plan, open_ended=False, cuts=(), is_final=True)
        resumed = dataclasses.replace(resumed, plan=by_steps)
    if resumed.steps > run.config.steps and resumed.record and resumed.record.is_complete:
        warn(
            "More steps go to the residual alone. The stages before it keep the size that they "
            f"had at steps={run.config.steps}; for longer ones, start a new run."
        )
    return Run(run.path, resumed)


def _repeats(key: str, config: dict[str, Any], run: "Run") -> bool:
    """Whether the caller's setting is what the run already has, as in a repeated command."""
    experiment = run.config.experiment
    if key == "base_params":
        return apply_base_params(experiment, config[key]) == experiment
    if key in ("demos", "agent_demos") and config[key] is not None:
        return str(Path(config[key]).expanduser().absolute()) == getattr(run.config.settings, key)
    if key == "randomization":
        return parse_terms(config[key]) == experiment.randomization
    path = [key, "name"] if key in ("env", "algo") else key.split(".")
    return _value_at(config, path) == _value_at(run.config.to_config(), path)


def _value_at(node: Any, path: list[str]) -> Any:
    for key in path:
        node = node.get(key) if isinstance(node, dict) else None
    return list(node) if isinstance(node, tuple) else node
