"""One file for each update rule. `algo.name` is the file's name, and `LEARNER` is its class."""

import importlib
import pkgutil

from residual_rl.core.errors import unknown_name
from residual_rl.learn.learner import Learner


def learner_type(name: object) -> type[Learner]:
    """Return the learner that `algo.name` names."""
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in names:
        raise unknown_name("algo", name, names)
    return importlib.import_module(f"{__name__}.{name}").LEARNER
