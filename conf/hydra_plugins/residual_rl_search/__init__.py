"""`hydra/sweeper=optuna`. Hydra takes a sweeper only from this namespace.

Hydra imports it into every program that uses Hydra, so it does nothing until it is registered.
"""

from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper


@dataclass
class _Settings:
    _target_: str = f"{__name__}.SearchSweeper"
    trials: int = 20
    at_once: int = 1  # trials that go to the launcher together
    seed: int = 0


class SearchSweeper(Sweeper):
    def __init__(self, trials: int, at_once: int, seed: int) -> None:
        self._settings = trials, at_once, seed

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.config = config
        self.hydra_context = hydra_context
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> None:
        from residual_rl.cli.search import search

        search(self.launcher, arguments, *self._settings)


def register() -> None:
    Plugins.instance().register(SearchSweeper)
    ConfigStore.instance().store("optuna", _Settings, group="hydra/sweeper", provider="residual_rl")
