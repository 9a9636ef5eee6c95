"""Find what would waste a training run. The exit status is 1 if there is a fault.

Examples:
  python -m residual_rl.check +env=push
  python -m residual_rl.check +env=gym env.id=Pendulum-v1 env.base=swing.py:control
"""

import sys
from dataclasses import dataclass
from typing import Any

from residual_rl.analysis.checking import Checks
from residual_rl.cli.arguments import same_task_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_experiment, without_experiment
from residual_rl.config.base_params import apply_base_params
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within


@dataclass(frozen=True, kw_only=True)
class _Settings:
    base_params: str | None
    episodes: int = within(1, MAX_EPISODES)
    engine: str
    threads: int = within(0, 4096)


def _check(config: dict[str, Any]) -> None:
    experiment = chosen_experiment(config, run=None)
    settings = parse(_Settings, without_experiment(config))
    experiment = apply_base_params(experiment, settings.base_params)
    faults = 0
    for finding in Checks(
        experiment, settings.engine, settings.threads, settings.episodes
    ).findings():
        faults += finding.status == "fault"
        status = finding.status.upper() if finding.status == "fault" else finding.status
        print(f"{status:8}{finding.topic}: {finding.message}", flush=True)
    if faults:
        sys.exit(1)
    print(f"Next: {same_task_command('train')}")


if __name__ == "__main__":
    launch("check", _check, __doc__)
