"""The checked form of a run's config.yaml."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from residual_rl.config.experiment import Experiment
from residual_rl.config.plan import Plan
from residual_rl.config.provenance import Provenance
from residual_rl.config.recipe import StageRecord, StageSettings
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.automatic_randomization import AdrSettings
from residual_rl.learn.cloning import USUAL_UPDATES, CloningSettings
from residual_rl.learn.collector import Penalties
from residual_rl.learn.deadline import LONGEST_DEADLINE_STEPS
from residual_rl.learn.derived_settings import (
    for_more_steps,
    over_a_good_base,
    size_penalty,
    steps_over_a_good_base,
    takes_more_steps,
)
from residual_rl.learn.learner import CollectingSettings, Learner
from residual_rl.learn.networks.actors_and_critics import ActorNetwork
from residual_rl.learn.on_policy import OnPolicySettings
from residual_rl.learn.wide_observations import fitted_to_width, is_wide
from residual_rl.task.randomization import DELAYS_IN_STEPS

FORMAT_VERSION = 3
_OPTIONAL = ("symmetry", "privileged_critic", "replay_failures")
_LONGEST_HISTORY = 100
_SLOWEST_SERVOS = 4  # times their usual lag, with soft gains and ramped targets
_LEAST_HISTORY = 3  # shows an acceleration, and so a hidden force


@dataclass(frozen=True)
class Evaluation:
    """The settings under `evaluation`. conf/train.yaml has the meanings."""

    times: int = within(1, 10_000)
    episodes: int = within(1, MAX_EPISODES)
    final_episodes: int = within(1, MAX_EPISODES)


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """conf/train.yaml has the values and meanings."""

    seed: int = within(0)
    steps: int | None = within(0)
    base: Literal["scripted", "none"]
    engine: str
    device: str
    threads: int = within(0, 4096)
    history: int = within(0, _LONGEST_HISTORY)
    symmetry: bool
    privileged_critic: bool
    normalization: Literal["running", "fixed", "none"]
    normalization_floor: float = within(1e-9)
    penalties: Penalties
    evaluation: Evaluation
    adr: AdrSettings = dataclasses.field(default_factory=AdrSettings)
    # A run that was stored without these three learned the residual alone.
    recipe: Literal["full", "residual"] = "residual"
    stages: StageSettings = dataclasses.field(default_factory=StageSettings)
    deadline: bool | None = False
    replay_failures: bool | None = False
    pixels: bool = False
    logs: str | None = None
    demos: str | None = None
    agent_demos: str | None = None
    cloning: CloningSettings = dataclasses.field(default_factory=CloningSettings)
    finetuned_from: str | None = None
    minutes: float | None = within(0.01, 1e6, default=None)

    @property
    def has_demos(self) -> bool:
        """Whether the run has demonstrations, a person's or an agent's."""
        return self.demos is not None or self.agent_demos is not None


@dataclass(frozen=True)
class RunConfig:
    """A run's settings, and `record`: what its early stages have made so far, if it has any.

    provenance: the user's code and model as they were when the run began.
    plan: the counts that it chose, if it has a time limit.
    """

    settings: TrainSettings
    algo: CollectingSettings
    experiment: Experiment
    record: StageRecord | None = dataclasses.field(default=None, compare=False)
    provenance: Provenance | None = dataclasses.field(default=None, compare=False)
    plan: Plan | None = dataclasses.field(default=None, compare=False)

    @classmethod
    def from_config(
        cls,
        config: Mapping[str, Any],
        holder: Path | None = None,
        typed: Sequence[str] | None = None,
    ) -> "RunConfig":
        """With the names that a caller `typed`, a default that is ruled out is switched off."""
        rest = dict(config)
        experiment = Experiment.from_config(
            rest.pop("env", None), rest.pop("randomization", None), holder
        )
        algo = rest.pop("algo", None)
        learner = learner_type(algo.get("name") if isinstance(algo, Mapping) else algo)
        settings = _completed(parse(TrainSettings, rest), experiment, learner)
        record = None
        if holder is not None and settings.recipe == "full":
            record = StageRecord.load(holder, experiment.spec)
        provenance = None if holder is None else Provenance.load(holder)
        plan = None if holder is None else Plan.load(holder)
        run = cls(settings, _parse_algo(learner, algo), experiment, record, provenance, plan)
        if typed is not None:
            run = run._adapted(typed)._derived(typed)
            fitted = fitted_to_width(run.algo, experiment.spec, run.settings.history, typed)
            run = dataclasses.replace(run, algo=fitted)
        run._check(learner)
        return run

    def _adapted(self, typed: Sequence[str]) -> "RunConfig":
        off = set(_OPTIONAL) & set(self.refused()) - set(typed)
        changes: dict[str, Any] = dict.fromkeys(off, False)
        for key in ("demos", "agent_demos"):  # so that a run resumes from any folder
            path = getattr(self.settings, key)
            if path is not None:
                changes[key] = str(Path(path).expanduser().absolute())
        for key in typed if not self.settings.has_demos else ():
            if key.startswith(("cloning", "algo.demo_share")):
                raise UserError(f"{key} applies only to demonstrations; give demos=PATH")
        experiment = self.experiment
        if self.settings.base == "none" and not any(key.startswith("env.bounds") for key in typed):
            experiment = experiment.with_every_action()
        run = RunConfig(dataclasses.replace(self.settings, **changes), self.algo, experiment)
        return run if experiment.spec.can_relabel else run._without_hindsight(typed)

    def _without_hindsight(self, typed: Sequence[str]) -> "RunConfig":
        if not hasattr(self.algo, "hindsight_goals") or "algo.hindsight_goals" in typed:
            return self
        algo = dataclasses.replace(self.algo, hindsight_goals=0)  # type: ignore[call-arg]
        return dataclasses.replace(self, algo=algo)

    def _derived(self, typed: Sequence[str]) -> "RunConfig":
        """Work out from the task what the caller did not type, for a residual on a tuned base."""
        settings = self.settings
        spec = self.experiment.spec
        for key in typed if settings.recipe == "residual" else ():
            if key.startswith("stages"):
                raise UserError(f"{key} applies only to recipe=full; leave one of them out")
        stages = settings.stages
        if "base_params" in typed and "stages.retune" not in typed:
            stages = dataclasses.replace(stages, retune=False)
        if "steps" in typed and "stages.enough" not in typed:
            stages = dataclasses.replace(stages, enough=1.0)
        has_length = "steps" in typed or "minutes" in typed
        derives = stages.derive and self.why_no_stages() is None
        if (has_length or not derives) and "stages.patience" not in typed:
            stages = dataclasses.replace(stages, patience=None)
        deadline = settings.deadline
        if deadline is None:
            is_short = spec.episode_steps <= LONGEST_DEADLINE_STEPS
            deadline = spec.by_success and is_short and self.why_no_stages() is None
        elif deadline and (cause := self.why_no_stages()):
            if "deadline" in typed:
                raise UserError(f"deadline=true does not apply, as {cause}; leave it out")
            deadline = False
        replays = settings.replay_failures
        if replays is None:
            replays = derives and spec.by_success and "replay_failures" not in self.refused()
        settings = dataclasses.replace(
            settings, stages=stages, deadline=deadline, replay_failures=replays
        )
        run = dataclasses.replace(self, settings=settings)
        if deadline:  # a relabelled episode would lack the cost of failing
            run = run._without_hindsight(typed)
        return run._over_a_good_base(typed) if derives else run

    def _over_a_good_base(self, typed: Sequence[str]) -> "RunConfig":
        settings = self.settings
        changes: dict[str, Any] = {}
        if "history" not in typed and not settings.pixels and not is_wide(self.experiment.spec):
            history = max(settings.history, _LEAST_HISTORY, self.longest_delay() + 1)
            changes["history"] = min(history, _LONGEST_HISTORY)
        deadline = bool(settings.deadline)
        algo = over_a_good_base(self.algo, self.experiment.spec, deadline, settings.pixels, typed)
        if not {"penalties", "penalties.size"} & set(typed):
            size = size_penalty(algo, deadline, settings.penalties.size)
            changes["penalties"] = dataclasses.replace(settings.penalties, size=size)
        defaults = self.experiment.settings.default_steps
        is_given = any(key == "steps" or key.startswith("env.default_steps") for key in typed)
        is_usual = self.steps == defaults.get(learner_type(algo.name).family) and not is_given
        if is_usual and takes_more_steps(algo, deadline) and not settings.pixels:
            usual = defaults.get("on_policy", self.steps)
            changes["steps"] = defaults.get("after_stages") or steps_over_a_good_base(usual)
            algo = for_more_steps(algo, typed)
        settings = dataclasses.replace(settings, **changes)
        return dataclasses.replace(self, settings=settings, algo=algo)

    def why_no_stages(self) -> str | None:
        """Return why the run learns a residual alone, over the base as given, if it does."""
        settings = self.settings
        if settings.recipe == "residual":
            return "the recipe is residual"
        if settings.base == "none" or self.experiment.base is NoBase:
            return "there is no base"
        if settings.logs is not None or settings.has_demos:
            return "recorded episodes are learned as corrections to the base as it is"
        if not self.steps or "steps" in learner_type(self.algo.name).lacks:
            return "the run takes no steps"
        return None

    def longest_delay(self) -> int:
        """Return the most control steps that can pass from a state to its command's effect."""
        terms = self.experiment.randomization.values()
        steps = sum(term.support[1] for term in terms if term.parameter in DELAYS_IN_STEPS)
        task = self.experiment.task
        steps += _SLOWEST_SERVOS * task.servo_lag_s / task.spec.control_period_s
        return math.ceil(steps / self.experiment.settings.action_repeat)

    def _check(self, learner: type[Learner]) -> None:
        settings = self.settings
        name = f"algo={self.algo.name}"
        for option, cause in self.refused().items():
            value = getattr(settings, option)
            if value:
                fix = f"set {option}=false" if value is True else f"leave out {option}="
                raise UserError(f"{option} does not apply with {cause}; {fix}")
        if settings.pixels and not (settings.privileged_critic or learner.sees_by_reward):
            raise UserError(
                f"{name} trains the image encoder on the true state, which a run with recorded "
                "episodes or privileged_critic=false lacks; use algo=td3, sac or ddpg"
            )
        if learner.needs_demos and not settings.has_demos:
            raise UserError(f"{name} needs demos=PATH. Record some with residual_rl.demos")
        if settings.has_demos and learner.imitates == "never" and not settings.cloning.updates:
            raise UserError(f"{name} uses demonstrations only by cloning; raise cloning.updates")
        if settings.cloning.updates and settings.pixels:
            raise UserError("cloning does not apply with pixels=true; leave out cloning.updates")
        if settings.cloning.updates and (self.algo.memory or "cloning" in learner.lacks):
            cause = "algo.recurrent" if self.algo.memory else name
            raise UserError(f"cloning does not apply with {cause}; use algo=bc or plain algo=ppo")

    def refused(self) -> dict[str, str]:
        """Return the options that cannot be on, each with what rules it out."""
        settings = self.settings
        learner = learner_type(self.algo.name)
        refused = learner.refused(self.algo)
        refused.pop("cloning", None)
        if settings.pixels and not self.experiment.settings.vision.mirrored:
            refused["symmetry"] = "a camera that is off the mirror's plane"
        if settings.logs is not None or (settings.has_demos and learner.imitates == "rewards"):
            refused["privileged_critic"] = "recorded episodes, which hold no true state"
        if settings.has_demos and learner.imitates != "rewards":
            refused["pixels"] = "demonstrations, unless the learner is td3, sac or ddpg"
        if settings.adr.enabled:
            refused["replay_failures"] = "adr, which counts how often a range's end is failed"
        return refused

    def to_config(self) -> dict[str, Any]:
        """Return the plain data of config.yaml, with every default written out."""
        return {
            **dataclasses.asdict(self.settings),
            **self.experiment.to_config(),
            "algo": dataclasses.asdict(self.algo),
        }

    @property
    def steps(self) -> int:
        """The control steps to train for, summed over all simulations."""
        return self.settings.steps or 0

    @property
    def evaluation(self) -> Evaluation:
        """The settings under `evaluation`, with the counts of any plan."""
        given = self.settings.evaluation
        plan = self.plan
        return (
            given if plan is None else Evaluation(given.times, plan.episodes, plan.final_episodes)
        )

    def fitted_to_engine(self) -> "RunConfig":
        """Use no more simulations than the engine holds, and keep the size of a rollout."""
        from residual_rl.sim.backends.engines import fitting_batch

        changes: dict[str, Any] = {"envs": fitting_batch(self.settings.engine, self.algo.envs)}
        if isinstance(self.algo, OnPolicySettings):
            changes["rollout_steps"] = self.algo.rollout_steps * self.algo.envs // changes["envs"]
        return dataclasses.replace(self, algo=dataclasses.replace(self.algo, **changes))

    def untrained_actor(self, controller_spec: ControllerSpec) -> ActorNetwork:
        """Return a new actor of the learner's kind and size for this controller."""
        floor = self.settings.normalization_floor
        return learner_type(self.algo.name).make_actor(self.algo, controller_spec, floor)

    def controller_spec(self) -> ControllerSpec:
        """Return the run's controller, with whatever its stages have changed about the base."""
        experiment = (
            self.experiment.from_scratch() if self.settings.base == "none" else self.experiment
        )
        settings = self.settings
        given = experiment.controller_spec(
            settings.history, self.algo.memory, settings.pixels, bool(settings.deadline)
        )
        return given if self.record is None else given.adapted(self.record.adaptation)


def _completed(
    settings: TrainSettings, experiment: Experiment, learner: type[Learner]
) -> TrainSettings:
    """Fill in the defaults that depend on the task or the learner."""
    steps = settings.steps
    updates = settings.cloning.updates
    if steps is None:
        steps = (
            0 if "steps" in learner.lacks else experiment.settings.default_steps.get(learner.family)
        )
        if steps is None:
            raise UserError(f"env.default_steps has no {learner.family}; give steps=N")
    if updates is None:
        updates = USUAL_UPDATES * (settings.has_demos and learner.imitates == "never")
    cloning = dataclasses.replace(settings.cloning, updates=updates)
    return dataclasses.replace(settings, steps=steps, cloning=cloning)


def _parse_algo(learner: type[Learner], given: Any) -> CollectingSettings:
    valid = [field.name for field in dataclasses.fields(learner.settings_type)]
    for name in given:
        if name not in valid:
            raise unknown_name(
                f"setting for algo={given['name']}",
                f"algo.{name}",
                (f"algo.{one}" for one in valid),
            )
    return parse(learner.settings_type, given, "algo")


def with_task_defaults(config: Mapping[str, Any], typed: Sequence[str]) -> RunConfig:
    """Check a composed config, and take the task's defaults unless the caller typed otherwise.

    A default for a setting that the learner lacks is dropped.
    """
    result = {key: value for key, value in config.items() if key not in ("algo_defaults", "plan")}
    algo = dict(config["algo"])
    task_defaults = config.get("algo_defaults", {})
    for key, value in task_defaults.get(algo["name"], {}).items():
        if not any(f"{word}.".startswith(f"algo.{key}.") for word in typed):
            algo[key] = value
    valid = {field.name for field in dataclasses.fields(learner_type(algo["name"]).settings_type)}
    result["algo"] = {k: v for k, v in algo.items() if k in valid or f"algo.{k}" in typed}
    return RunConfig.from_config(result, typed=typed)
