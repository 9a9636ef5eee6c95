"""The checked form of a run's config.yaml."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from residual_rl.analysis.scoring import MAX_EPISODES
from residual_rl.core.controller import Design
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.collector import Penalties
from residual_rl.learn.learner import LearnerSettings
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
    logs: str | None = None
    finetuned_from: str | None = None


@dataclass(frozen=True)
class RunConfig:
    settings: TrainSettings
    algo: LearnerSettings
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
        return cls(settings, parse(learner.settings_type, algo, "algo"), problem)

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
        return problem.design(self.settings.history)
