"""A task whose observations, rewards and ends are a Gymnasium environment's own."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import gymnasium
import numpy as np

from residual_rl.config import references
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.measures import SUCCESS, Measure
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.core.spec import TaskSpec
from residual_rl.task.task import Task
from residual_rl_envs.gym.conforming import conforming
from residual_rl_envs.gym.factories import made_by
from residual_rl_envs.gym.info import InfoObserved, info_space
from residual_rl_envs.gym.outline import Outline
from residual_rl_envs.gym.spaces import OUTCOME, SpaceCodec
from residual_rl_envs.gym.success import EndAtSuccess, ReportedSuccess, SuccessRule

RETURN = Measure("mean_return", "return", 1, ".1f")
_USUAL_PERIOD_S = 0.05


@dataclass(frozen=True)
class Gym(Task):
    """conf/env/gym.yaml has the meanings."""

    id: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    episode_steps: int | None = within(1, 100_000, default=None)
    objective: Literal["return", "success"] = "return"
    success_return: float | None = None
    success_key: str | None = None
    success_at: Literal["end", "any"] = "end"
    terminated_means: Literal["success", "failure"] | None = None
    info_keys: tuple[str, ...] | None = None

    engines = ("gymnasium",)
    unobservable = (OUTCOME.name,)

    @property
    def imports(self) -> str:
        """The id, if it names a package that Gymnasium would import, and otherwise empty."""
        return self.id if self.id and ":" in self.id and self._factory is None else ""

    @functools.cached_property
    def _factory(self) -> Any:
        """The function that makes the environment, if `id` has the form FILE.py:NAME."""
        return references.own_object(self.id or "")

    @functools.cached_property
    def env_code(self) -> list[Any]:
        """The environment's class and any function that makes it. Their numbers are not retuned."""
        with contextlib.closing(self._make_bare()) as env:
            return [one for one in (self._factory, type(env.unwrapped)) if one is not None]

    @functools.cached_property
    def env_outline(self) -> Outline:
        """What a controller gets for an `env` argument."""
        return Outline(self._make_bare)

    @functools.cached_property
    def _info_space(self) -> gymnasium.spaces.Dict:
        with contextlib.closing(self._make_bare()) as env:
            return info_space(env, self.info_keys or ())

    @functools.cached_property
    def spec(self) -> TaskSpec:
        """The layouts, limits and timing, read from one instance of the environment."""
        with contextlib.closing(self._make_own()) as env:
            codec = SpaceCodec(env.observation_space, env.action_space)
            steps = env.spec.max_episode_steps
            fps = env.metadata.get("render_fps")
            period_s = getattr(env.unwrapped, "dt", 1 / fps if fps else _USUAL_PERIOD_S)
        if not steps:
            raise UserError(f"{self.id} has no time limit; give env.episode_steps=N")
        return TaskSpec(
            observation=codec.observation,
            action=codec.action,
            action_low=codec.low,
            action_high=codec.high,
            control_period_s=float(period_s),
            episode_steps=steps,
            measures=(RETURN,) if self.objective == "return" else (),
            objective=RETURN if self.objective == "return" else SUCCESS,
            codec=codec,
        )

    def scene(self, engine: str) -> Any:
        """Return how to make the environment, and how to judge an episode's success."""
        from residual_rl.sim.backends.gymnasium_envs import GymnasiumScene

        if self.success_return is not None and self._reads_info:
            raise UserError(
                "env.success_return judges by the return, but env.success_key and "
                "env.success_at=any judge by the environment's info; give one or the other"
            )
        return GymnasiumScene(self._make, self._rule, self.spec)

    @functools.cached_property
    def success_rule(self) -> str:
        """What counts as success, in words. Raises `UserError` if that is unclear and matters."""
        spec = self.spec
        assert spec.codec is not None
        idle = spec.codec.native_action(spec.idle_action)
        with contextlib.closing(self._make_own()) as env:
            return self._rule.sentence(env, idle, spec.episode_steps)

    @functools.cached_property
    def _rule(self) -> SuccessRule:
        with contextlib.closing(self._make_own()) as env:
            threshold = env.spec.reward_threshold
        return SuccessRule(
            key=self.success_key,
            at_any_step=self.success_at == "any",
            success_return=self.success_return,
            threshold=threshold,
            terminated_means=self.terminated_means,
            must_be_known=self.objective == "success",
        )

    def reset(
        self, engine: Any, ids: Array, draws: Draws, variables: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Reset the environments `ids`, each with a seed drawn from its episode's."""
        if hasattr(engine, "begin"):  # a robot starts its episodes itself
            engine.begin(ids, (2**52 * draws.uniform("gymnasium")[:, 0]).astype(np.int64))
        return {}

    def apply(self, engine: Any, command: Array, memory: Mapping[str, Array]) -> None:
        """Hand the commands, shape (batch, action entries), to the engine for its next step."""
        engine.commands[...] = command

    def observe(self, engine: Any, memory: Mapping[str, Array]) -> Array:
        """Return the newest observations, each followed by its step's reward, ends and success."""
        return engine.readings.copy()

    def reward_of(self, truth: Array) -> Array:
        """Return the environment's reward for the last step, shape (batch,)."""
        return self._outcome(truth, "reward")

    def measure(self, truth: Array, memory: Mapping[str, Array]) -> dict[str, Array]:
        """Return the last step's reward as its share of the return, if that is the objective."""
        return {measure.name: self.reward_of(truth) for measure in self.spec.measures}

    def succeeded(self, truth: Array) -> Array:
        """Return whether each episode would count as a success now, shape (batch,)."""
        return self._outcome(truth, "success") > 0.5

    def terminated(self, truth: Array) -> Array:
        """Return the environment's own `terminated`, shape (batch,)."""
        return self._outcome(truth, "terminated") > 0.5

    def truncated(self, truth: Array) -> Array:
        """Return the environment's own `truncated`, shape (batch,)."""
        return self._outcome(truth, "truncated") > 0.5

    def _outcome(self, truth: Array, name: str) -> Array:
        return truth[:, OUTCOME.components.index(name) - len(OUTCOME.components)]

    @property
    def _reads_info(self) -> bool:
        return self.success_key is not None or self.success_at == "any"

    def _make(self, **more: Any) -> Any:
        """Return the environment, wrapped to report success as the settings define it."""
        env = self._make_own(**more)
        if self._reads_info:
            env = ReportedSuccess(env, self.success_key, latch=self.success_at == "any")
        if self.success_at == "any" and self.objective == "success":
            env = EndAtSuccess(env, self.spec.episode_steps)  # no later step changes the result
        return env

    def _make_own(self, **more: Any) -> Any:
        env = self._make_bare(**more)
        return InfoObserved(env, self._info_space) if self.info_keys else env

    def _make_bare(self, **more: Any) -> Any:
        if self.id is None:
            raise UserError("+env=gym needs the environment's name, as in env.id=Pendulum-v1")
        if self._factory is not None:
            return made_by(self._factory, self.episode_steps, self.options, **more)
        options = {"max_episode_steps": self.episode_steps, **self.options, **more}
        try:
            env = gymnasium.make(self.id, disable_env_checker=True, **options)
        except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
            raise UserError(
                f"cannot make {self.id}: {str(error).splitlines()[0].rstrip('.')}. Check env.id "
                "and env.options; one from another package is named as in PACKAGE:NAME-v0"
            ) from None
        return conforming(env)
