"""Which batches of episodes may be divided among workers, and for which that pays."""

from residual_rl.config.experiment import Experiment
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.chunked_base import ChunkedBase
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.wrapped_base import WrappedBase

_ONE_AT_A_TIME = ("gymnasium", "bullet")  # engines with a Python call for each simulation


def stays_here(base: type[BasePolicy]) -> bool:
    """Return whether no worker may hold the base.

    A frozen policy may fill a GPU, and has threads or a process of its own.
    """
    return issubclass(base, ChunkedBase)


def has_separate_rows(base: type[BasePolicy]) -> bool:
    """Return whether the base's state and its errors belong to single rows of its batch."""
    return issubclass(base, WrappedBase) or base.snapshot is BasePolicy.snapshot


def is_divisible(
    experiment: Experiment, engine: str, controller_spec: ControllerSpec, is_local: bool
) -> bool:
    """Return whether some rows take less time than the whole batch, and give the same results.

    Every process does the whole batch's array work. So a division pays where each episode costs
    Python calls of its own, or where the physics can go to other machines.
    """
    base = controller_spec.base
    if not has_separate_rows(base):
        return False
    if not is_local:
        return True
    if experiment.settings.vision.estimator or controller_spec.image:
        return False  # a pixel may round differently beside other images
    return issubclass(base, WrappedBase) or engine in _ONE_AT_A_TIME
