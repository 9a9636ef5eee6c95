"""What a task of your own is written with. docs/own-robot.md shows how."""

from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.toolkit.model_task import ModelTask

__all__ = ["BasePolicy", "ModelTask", "Tunable"]
