"""Success that an environment reports in its `info`, under any key and at any step."""

from typing import Any

import gymnasium

from residual_rl.core.errors import UserError

USUAL_KEYS = ("is_success", "success")


class ReportedSuccess(gymnasium.Wrapper):
    """Puts the verdict on the episode so far in `info["is_success"]`.

    Args:
        env: an environment that reports success at some step of every episode.
        key: where in `info` it does so; None for one of `USUAL_KEYS`.
        latch: whether a success counts for the rest of the episode.
    """

    def __init__(self, env: gymnasium.Env, key: str | None, latch: bool) -> None:
        super().__init__(env)
        self._keys, self._latch = (key,) if key else USUAL_KEYS, latch
        self._reported = self._success = False

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Start an episode, with no success yet."""
        self._reported = self._success = False
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the environment. Raises UserError if an episode ends and never had the key."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        said = next((info[key] for key in self._keys if key in info), None)
        self._reported |= said is not None
        if (terminated or truncated) and not self._reported:
            raise UserError(
                f"the environment's info never had '{self._keys[0]}'. Set env.success_key to one "
                f"of its keys ({', '.join(map(str, info)) or 'it has none'}), "
                "or use env.success_return instead"
            )
        self._success = bool(said) or (self._latch and self._success)
        return observation, reward, terminated, truncated, {**info, "is_success": self._success}


class EndAtSuccess(gymnasium.Wrapper):
    """Ends an episode at its first success, and rewards -1 for each step that it falls short.

    The environment's own rewards are dropped: if they are positive, they would pay a learner to
    put success off. An early failure is charged for the steps left of `episode_steps`, or it would
    pay to fail quickly.
    """

    def __init__(self, env: ReportedSuccess, episode_steps: int) -> None:
        super().__init__(env)
        self._episode_steps = self._steps_left = episode_steps

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Start an episode, with all its steps left."""
        self._steps_left = self._episode_steps
        return self.env.reset(**arguments)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step the environment, and put the sparse reward in place of its own."""
        observation, _, terminated, truncated, info = self.env.step(action)
        self._steps_left -= 1
        if info["is_success"]:
            return observation, 0.0, True, False, info
        reward = -1.0 - (self._steps_left if terminated else 0)
        return observation, reward, terminated, truncated, info
