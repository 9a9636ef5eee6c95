"""The Gymnasium face of a batched environment, single and vector."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL
from residual_rl.core.vision import IMAGE
from residual_rl.sim.batch_env import LARGEST_OBSERVATION, BatchEnv


class Form(NamedTuple):
    """How observations and actions look from outside. `image` is a shape, if there is one."""

    flatten: bool
    rescale: bool
    image: tuple[int, ...]


class _Face:
    """What the single and the vector environment share."""

    def __init__(self, env: BatchEnv, form: Form, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown_name("render_mode", render_mode, ["rgb_array"])
        self.env = env
        self._form = form
        self._keys = {} if form.flatten else env.spec.keys
        if form.image:
            self._keys = self._keys or {"observation": slice(0, env.spec.observation.size)}
        self._renderer: Any = None
        self.metadata = {
            "render_modes": ["rgb_array"],
            "render_fps": round(1 / env.spec.control_period_s),
        }
        spec = env.spec
        bound = LARGEST_OBSERVATION
        sizes = {key: part.stop - part.start for key, part in self._keys.items()}
        self.observation_space: spaces.Space = (
            spaces.Dict({k: spaces.Box(-bound, bound, (n,), np.float64) for k, n in sizes.items()})
            if sizes
            else spaces.Box(-bound, bound, (spec.observation.size,), np.float64)
        )
        if isinstance(self.observation_space, spaces.Dict) and form.image:
            self.observation_space[IMAGE] = spaces.Box(0, 255, form.image, np.uint8)
        low = spec.action_low.astype(np.float32)
        high = spec.action_high.astype(np.float32)
        self.action_space = (
            spaces.Box(-1.0, 1.0, low.shape) if form.rescale else spaces.Box(low, high)
        )

    def observation(self, rows: int | slice) -> Any:
        vectors = self.env.observation[rows]
        parts = {key: vectors[..., part].copy() for key, part in self._keys.items()}
        if self._form.image:
            parts[IMAGE] = self.env.image()[rows].copy()
        return parts or vectors.copy()

    def commands(self, actions: Any, shape: tuple[int, ...]) -> Array:
        commands = np.asarray(actions, dtype=float)
        if commands.shape != shape or not np.isfinite(commands).all():
            raise UserError(f"an action must be finite numbers of shape {shape}, not {actions!r}")
        if self._form.rescale:
            commands = self.env.spec.action_low + (commands + 1) * self.env.spec.action_half_range
        return commands.reshape(self.env.count, -1)

    def render(self, index: int) -> Array:
        if self._renderer is None:
            from residual_rl.sim.rendering import Renderer

            self._renderer = Renderer(self.env, width=480, height=480)
        return self._renderer.frame(index)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


class SingleEnv(gymnasium.Env):
    """One simulation, as a `gymnasium.Env`."""

    def __init__(self, env: BatchEnv, form: Form, render_mode: str | None) -> None:
        self._face = face = _Face(env, form, render_mode)
        self.metadata = face.metadata
        self.render_mode = render_mode
        self.observation_space = face.observation_space
        self.action_space = face.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Return its first observation, and an empty info."""
        super().reset(seed=seed)
        self._face.env.reset(np.ones(1, dtype=bool), _next_seeds(self.np_random, 1))
        return self._face.observation(0), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one control step. The info has `is_success` and `diverged`."""
        face = self._face
        if not face.env.running[0]:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        outcome = face.env.step(face.commands(action, face.action_space.shape))
        info = {"is_success": bool(outcome.success[0]), "diverged": bool(outcome.diverged[0])}
        ended = bool(outcome.terminated[0]), bool(outcome.truncated[0])
        return face.observation(0), float(outcome.reward[0]), *ended, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any = None) -> Any:
        """The reward for other goals, as hindsight replay in other libraries asks for it."""
        env = self._face.env
        if DESIRED_GOAL not in env.spec.keys:
            raise UserError("this task's reward does not follow from a goal alone")
        goals = {
            ACHIEVED_GOAL: np.atleast_2d(achieved_goal),
            DESIRED_GOAL: np.atleast_2d(desired_goal),
        }
        rewards = env.reward(env.spec.observation.pack(len(goals[ACHIEVED_GOAL]), **goals))
        return rewards if np.ndim(achieved_goal) > 1 else float(rewards[0])

    def render(self) -> Any:
        """Return a frame of (height, width, 3) bytes, or None without a `render_mode`."""
        return self._face.render(0) if self.render_mode else None

    def close(self) -> None:
        """Free the renderer, if one was opened."""
        self._face.close()


class VectorEnv(gymnasium.vector.VectorEnv):
    """An episode that ends is reset by the next `step`, as is Gymnasium's default."""

    def __init__(self, env: BatchEnv, form: Form, render_mode: str | None) -> None:
        self._face = face = _Face(env, form, render_mode)
        self.num_envs = env.count
        self.render_mode = render_mode
        self.metadata = {
            **face.metadata,
            "autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP,
        }
        self.single_observation_space = face.observation_space
        self.single_action_space = face.action_space
        self.observation_space = batch_space(face.observation_space, env.count)
        self.action_space = batch_space(face.action_space, env.count)
        self._own_random: dict[int, np.random.Generator] = {}

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start every episode, or those of `options["reset_mask"]`. Return all observations.

        With a seed for each simulation, each gets the episodes of a single environment so seeded.
        """
        if isinstance(seed, Sequence):
            if len(seed) != self.num_envs:
                raise ValueError(f"{self.num_envs} simulations need as many seeds, not {len(seed)}")
            given = {row: one for row, one in enumerate(seed) if one is not None}
            self._own_random |= {row: np.random.default_rng(one) for row, one in given.items()}
        elif seed is not None:
            self._own_random = {}
            super().reset(seed=seed)
        self._restart((options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        return self._face.observation(slice(None)), {}

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Take one control step. An episode that ended in the step before is reset instead."""
        face = self._face
        stepped = face.env.running.copy()
        outcome = face.env.step(face.commands(actions, (self.num_envs, *face.action_space.shape)))
        self._restart(~stepped)
        info = {"is_success": outcome.success, "diverged": outcome.diverged}
        info |= {f"_{key}": stepped.copy() for key in info}
        return (
            face.observation(slice(None)),
            outcome.reward,
            outcome.terminated,
            outcome.truncated,
            info,
        )

    def _restart(self, mask: Array) -> None:
        seeds = _next_seeds(self.np_random, int(mask.sum()))
        for place, row in enumerate(np.flatnonzero(mask).tolist() if self._own_random else []):
            if row in self._own_random:
                seeds[place] = _next_seeds(self._own_random[row], 1)[0]
        self._face.env.reset(mask, seeds)

    def render(self) -> Any:
        """Return a frame for each simulation, or None without a `render_mode`."""
        return tuple(map(self._face.render, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        """Free the renderer, if one was opened."""
        self._face.close()


def _next_seeds(random: np.random.Generator, count: int) -> Array:
    return episode_seeds("gymnasium", 0, random.integers(2**62, size=count))
