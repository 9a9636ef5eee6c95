"""Keep your scripted controller, and learn a small, bounded correction on top of it.

Importing this package registers its Gymnasium ids. It imports neither torch nor a simulator.
"""

from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.core.policy import Policy
from residual_rl.runs.registration import register_environments

__all__ = ["Policy", "UserError", "load"]

register_environments()


def load(path: str | Path, checkpoint: str | int = "best") -> Policy:
    """Return the policy of a run folder. `checkpoint` is "best", "latest" or a step."""
    from residual_rl.runs.folder import Run

    design, actor, _ = Run.open(path).policy(checkpoint)
    return Policy(design, actor)
