"""Behaviour cloning alone. `cloning.py` does the work, before any step of a simulation."""

from dataclasses import dataclass

from residual_rl.core.settings import within
from residual_rl.learn.learner import CollectingSettings
from residual_rl.learn.on_policy import OnPolicyLearner


@dataclass(frozen=True, kw_only=True)
class BCSettings(CollectingSettings):
    """conf/algo/bc.yaml has the meanings."""

    hidden: tuple[int, ...] = within(1, 8192)
    layer_norm: bool


class BC(OnPolicyLearner):
    """An actor that only cloning trains."""

    settings_type = BCSettings
    lacks = ("pixels", "privileged_critic", "steps")
    needs_demos = True

    def build(self) -> None:
        """It has no critic."""


LEARNER = BC
