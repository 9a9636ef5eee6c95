"""The checked form of a run's config.yaml."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from residual_rl.analysis.scoring import MAX_EPISODES
from residual_rl.core.controller import Design
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.settings import parse, within
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.collector import Penalties
from residual_rl.learn.learner import CollectingSettings, Learner
from residual_rl.learn.on_policy import OnPolicySettings
from residual_rl.learn.widening import WideningSettings
from residual_rl.runs.problem import Problem

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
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
    history: int = within(0, 100)
    symmetry: bool
    privileged_critic: bool
    normalization: Literal["running", "fixed", "none"]
    normalization_floor: float = within(1e-9)
    penalties: Penalties
    evaluation: Evaluation
    widening: WideningSettings = dataclasses.field(default_factory=WideningSettings)
    pixels: bool = False
    logs: str | None = None
    finetuned_from: str | None = None


@dataclass(frozen=True)
class RunConfig:
    settings: TrainSettings
    algo: CollectingSettings
    problem: Problem

    @classmethod
    def from_config(cls, config: Mapping[str, Any], holder: Path | None = None) -> "RunConfig":
        rest = dict(config)
        problem = Problem.from_config(
            rest.pop("env", None), rest.pop("randomization", None), holder
        )
        algo = rest.pop("algo", None)
        learner = learner_type(algo.get("name") if isinstance(algo, Mapping) else algo)
        settings = parse(TrainSettings, rest)
        if settings.steps is None:
            steps = problem.settings.default_steps.get(learner.family)
            if steps is None:
                raise UserError(f"env.default_steps has no {learner.family}; give steps=N")
            settings = dataclasses.replace(settings, steps=steps)
        run = cls(settings, _parse_algo(learner, algo), problem)
        for option, cause in run.refused().items():
            if getattr(settings, option):
                raise UserError(f"{option} does not apply with {cause}; set {option}=false")
        if settings.pixels and not settings.privileged_critic:
            raise UserError(
                "with pixels=true the truth teaches the eyes; set privileged_critic=true"
            )
        return run

    def refused(self) -> dict[str, str]:
        """Return the options that cannot be on, each with what rules it out."""
        refused = learner_type(self.algo.name).refused(self.algo)
        if self.settings.pixels and not self.problem.settings.vision.mirrored:
            refused["symmetry"] = "a camera that is off the mirror's plane"
        if self.settings.logs is not None:
            refused["privileged_critic"] = "logs, which hold no true state"
        return refused

    def to_config(self) -> dict[str, Any]:
        return {
            **dataclasses.asdict(self.settings),
            **self.problem.to_config(),
            "algo": dataclasses.asdict(self.algo),
        }

    @property
    def steps(self) -> int:
        return self.settings.steps or 0

    def fitted_to_engine(self) -> "RunConfig":
        """Use no more simulations than the engine holds, and keep the size of a rollout."""
        from residual_rl.sim.engines import fitting_batch

        changes: dict[str, Any] = {"envs": fitting_batch(self.settings.engine, self.algo.envs)}
        if isinstance(self.algo, OnPolicySettings):
            changes["rollout_steps"] = self.algo.rollout_steps * self.algo.envs // changes["envs"]
        return dataclasses.replace(self, algo=dataclasses.replace(self.algo, **changes))

    def design(self) -> Design:
        problem = self.problem.from_scratch() if self.settings.base == "none" else self.problem
        return problem.design(self.settings.history, self.algo.memory, self.settings.pixels)


def _parse_algo(learner: type[Learner], config: Any) -> CollectingSettings:
    given = dict(config)
    if (share := given.pop("final_learning_rate_share", None)) is not None:  # short for a schedule
        given["schedules"] = {**given.get("schedules", {}), "learning_rate": {"end": share}}
    valid = [field.name for field in dataclasses.fields(learner.settings_type)]
    for name in given:
        if name not in valid:
            raise unknown_name(
                f"setting for algo={given['name']}",
                f"algo.{name}",
                (f"algo.{one}" for one in valid),
            )
    return parse(learner.settings_type, given, "algo")


def with_advice(config: Mapping[str, Any], typed: Sequence[str]) -> dict[str, Any]:
    """Return a composed config with the task's advice taken, unless the caller typed otherwise.

    Advice for a setting that the learner lacks is dropped, and so is a default that is ruled out.
    """
    result = {key: value for key, value in config.items() if key != "algo_defaults"}
    algo, advice = dict(config["algo"]), config.get("algo_defaults", {})
    for key, value in advice.get(algo["name"], {}).items():
        if not any(f"{word}.".startswith(f"algo.{key}.") for word in typed):
            algo[key] = value
    valid = {field.name for field in dataclasses.fields(learner_type(algo["name"]).settings_type)}
    result["algo"] = {k: v for k, v in algo.items() if k in valid or f"algo.{k}" in typed}
    optional = ("symmetry", "privileged_critic")
    bare = RunConfig.from_config(result | dict.fromkeys((*optional, "pixels"), False))
    seeing = dataclasses.replace(bare.settings, pixels=result["pixels"] is True)
    refused = dataclasses.replace(bare, settings=seeing).refused()
    return result | {key: False for key in optional if key in refused and key not in typed}
