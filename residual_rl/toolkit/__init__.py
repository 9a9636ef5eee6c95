"""What a task of your own is written with. docs/own-robot.md and docs/parts.md show how."""

import importlib
from typing import TYPE_CHECKING, Any

from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.toolkit.declarations import failure, measure

if TYPE_CHECKING:
    from residual_rl.toolkit.model_task import ModelTask

__all__ = ["BasePolicy", "ModelTask", "Tunable", "failure", "measure"]


def __getattr__(name: str) -> Any:
    # A base must load on a robot's computer that has no simulator, which `ModelTask` needs.
    if name == "ModelTask":
        return importlib.import_module("residual_rl.toolkit.model_task").ModelTask
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
