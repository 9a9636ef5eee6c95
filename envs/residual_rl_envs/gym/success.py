"""What counts as success: a key of `info`, the return, or how an episode ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium

from residual_rl.core.errors import UserError

USUAL_KEYS = ("is_success", "success")


@dataclass(frozen=True)
class SuccessRule:
    """The first of these that exists decides, but a `success_return` comes before all.

    Attributes:
        key: the key of `info` that was asked for, if not one of `USUAL_KEYS`.
        at_any_step: whether success at one step is enough.
        success_return: the return that the user calls a success.
        threshold: the environment's own such return.
        terminated_means: "success" or "failure".
        must_be_known: whether policies are judged by success, so that no guess will do.
    """

    key: str | None
    at_any_step: bool
    success_return: float | None
    threshold: float | None
    terminated_means: str | None
    must_be_known: bool

    def __call__(self, info: Mapping[str, Any], earned: float, terminated: bool) -> bool:
        """Return whether an episode that ended with this step and this return is a success."""
        if self.success_return is not None:
            return earned >= self.success_return
        said = info.get("is_success", info.get("success"))
        if said is not None:
            return bool(said)
        if self.threshold is not None:
            return earned >= self.threshold
        if terminated:
            self._require_meaning()
        return terminated == (self.terminated_means == "success")

    def sentence(self, env: gymnasium.Env, action: Any, steps: int) -> str:
        """Say which rule is in use. To see the keys of `info`, it plays one action throughout."""
        if self.success_return is not None:
            return f"An episode succeeds if its return is at least {self.success_return:g}."
        key = self.key or _reported_key(env, action, steps)
        if key is not None or self.at_any_step:
            when = "any step" if self.at_any_step else "its last step"
            return f"An episode succeeds if info['{key or USUAL_KEYS[0]}'] is true at {when}."
        if self.threshold is not None:
            return (
                f"An episode succeeds if its return is at least {self.threshold:g}, "
                "the environment's reward_threshold."
            )
        self._require_meaning()
        if self.terminated_means == "success":
            return "An episode succeeds if it terminates before its time limit."
        rule = "An episode succeeds if it lasts to its time limit."
        if self.terminated_means is None:
            rule += (
                " Policies are judged by return, not by that. If the environment terminates at its "
                "goal, give env.terminated_means=success."
            )
        return rule

    def _require_meaning(self) -> None:
        if self.must_be_known and self.terminated_means is None:
            raise UserError(
                "is an episode that terminates a success or a failure? The environment's info has "
                "no is_success, and it has no reward_threshold. Give env.terminated_means=success "
                "if it ends at its goal, or =failure if it ends by a fall; or give env.success_key "
                "or env.success_return"
            )


def _reported_key(env: gymnasium.Env, action: Any, steps: int) -> str | None:
    env.reset(seed=0)
    for _ in range(steps):
        _, _, terminated, truncated, info = env.step(action)
        for key in USUAL_KEYS:
            if info.get(key) is not None:
                return key
        if terminated or truncated:
            break
    return None


class ReportedSuccess(gymnasium.Wrapper):
    """Puts the verdict on the episode so far in `info["is_success"]`.

    Args:
        env: an environment that reports success at some step of every episode.
        key: where in `info` it does so; None for one of `USUAL_KEYS`.
        latch: whether a success counts for the rest of the episode.
    """

    def __init__(self, env: gymnasium.Env, key: str | None, latch: bool) -> None:
        super().__init__(env)
        self._keys = (key,) if key else USUAL_KEYS
        self._latch = latch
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
