"""Run a bundle on a robot, real or simulated, behind guards that cannot be skipped.

Examples:
  python -m residual_rl.rollout bundle=bundles/push robot=sim
  python -m residual_rl.rollout bundle=bundles/push robot=ros2 mode=shadow
  python -m residual_rl.rollout bundle=bundles/push robot=ros2 mode=ab out=rollouts/ab
"""

import gc
from pathlib import Path
from typing import Any

from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_bundle, chosen_driver, without_experiment
from residual_rl.core.errors import UserError, needed
from residual_rl.core.settings import parse
from residual_rl.deploy.operator import Operator
from residual_rl.deploy.robots import make_robot
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.timing import Interrupts
from residual_rl.deploy.trials import RolloutSettings, Trials
from residual_rl.storage.outputs import dated, holding, refuse_if_used

_NEXT_STAGE = {"shadow": "ramp", "ramp": "ab"}


def _rollout(config: dict[str, Any]) -> None:
    settings = parse(RolloutSettings, without_experiment(config))
    driver = chosen_driver(settings.robot)
    bundle, experiment = chosen_bundle(config)
    if settings.stage == "ab":
        needed("residual_rl.analysis.report", "mode=ab", "Run: pip install jinja2 matplotlib")
        if settings.most_episodes < 2:
            raise UserError("mode=ab plays episodes in pairs; give episodes=2 or more")
    name = experiment.settings.name
    out = dated("rollouts", name) if settings.out is None else Path(settings.out).expanduser()
    refuse_if_used(out)

    with (
        make_robot(driver, bundle.manifest, experiment.plant().to_config()) as robot,
        Interrupts() as interrupts,
    ):
        runtime = Runtime(robot, bundle, experiment.task, settings.guards, interrupts)
        operator = Operator(interrupts) if settings.attended else None
        trials = Trials(settings, bundle, runtime, operator)
        with holding(out):
            refuse_if_used(out)
            print(f"Pre-flight passed. mode={settings.stage}, logging to {out}", flush=True)
            gc.freeze()  # so that no collection in the loop has to walk all that start-up made
            trials.run(out)
    print(trials.summary())
    if overruns := runtime.statistics.guards["overrun"]:
        print(
            f"{overruns} of {len(runtime.statistics.late_s)} steps began over half a period late."
        )
    print(f"Wrote to {out}")
    if stage := _NEXT_STAGE.get(settings.stage):
        print(f"Next: the same command with mode={stage}")


if __name__ == "__main__":
    launch("rollout", _rollout, __doc__)
