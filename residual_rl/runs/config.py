"""The checked form of a run's config.yaml."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from residual_rl.analysis.scoring import MAX_EPISODES
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import Design
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.collector import Penalties
from residual_rl.learn.learner import LearnerSettings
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


@dataclass(frozen=True)
class RunConfig:
    settings: TrainSettings
    algo: LearnerSettings
    problem: Problem

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "RunConfig":
        rest = dict(config)
        problem = Problem.from_config(rest.pop("env", None), rest.pop("randomization", None))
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

    def design(self) -> Design:
        problem, spec = self.problem, self.problem.task.spec
        base, params, bounds = problem.base, problem.settings.base_params, problem.settings.bounds
        if self.settings.base == "none":
            # From scratch, the network has the whole range of each group that it may move.
            base, params = NoBase, {}
            bounds = {
                group: float(spec.action_half_range[spec.action.indices([group])].max())
                for group, bound in bounds.items()
                if bound
            }
        design = Design(spec, base, params, bounds, self.settings.history, problem.settings.hidden)
        if not design.residual_size:
            raise UserError("every entry of env.bounds is 0, so nothing can be learned; raise one")
        return design
