"""Keep your scripted controller, and learn a small, bounded correction on top of it.

Importing this package registers its Gymnasium ids. It imports neither torch nor a simulator.
"""

import importlib.util
from pathlib import Path

from residual_rl.core import aliases
from residual_rl.core.errors import UserError
from residual_rl.core.policy import Policy
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.storage.log import read_log

__all__ = ["Policy", "Reading", "Robot", "UserError", "load", "read_log"]

aliases.install()

if all(map(importlib.util.find_spec, ("gymnasium", "yaml"))):  # a robot's computer needs neither
    from residual_rl.config.registration import register_environments

    register_environments()


def load(path: str | Path, checkpoint: str | int = "best") -> Policy:
    """Return the policy of a bundle, or of a run's "best", "latest" or numbered checkpoint."""
    from residual_rl.config.experiment import open_bundle
    from residual_rl.storage.bundle import is_bundle

    if is_bundle(path):
        if checkpoint != "best":
            raise UserError(f"{path} is a bundle, which holds one checkpoint; leave out checkpoint")
        bundle, _ = open_bundle(path)
        return Policy(bundle.controller_spec, bundle.actor)
    if not importlib.util.find_spec("torch"):
        raise UserError(f"{path} is not a bundle, and a run needs torch; export the run first")
    from residual_rl.config.run import Run

    controller_spec, actor, _ = Run.open(path).policy(checkpoint)
    return Policy(controller_spec, actor)
