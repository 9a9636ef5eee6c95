"""The work of `residual_rl.rollout` and `api.rollout`."""

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_bundle
from residual_rl.core.errors import UserError, needed
from residual_rl.core.progress import say, warn
from residual_rl.core.settings import parse
from residual_rl.deploy.coverage import acting_limits, unjudged
from residual_rl.deploy.edited_base import with_edited_base
from residual_rl.deploy.robots import make_robot, robot_settings
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.supervisor import Supervisor
from residual_rl.deploy.trials import RolloutSettings, Trials
from residual_rl.storage.files import read_json
from residual_rl.storage.outputs import dated, holding, refuse_if_used

_NEXT_STAGE = {"shadow": "ramp", "ramp": "ab"}


def rollout(request: Request) -> Outcome:
    """Do what the settings of conf/rollout.yaml ask for, and return what was done."""
    settings = parse(RolloutSettings, request.own_settings())
    driver = chosen_driver(request, settings.robot)
    bundle, experiment = chosen_bundle(request)
    bundle = with_edited_base(bundle, policy_drives=settings.stage != "shadow")
    if settings.stage == "ab":
        needed("residual_rl.analysis.report", "mode=ab", "Run: pip install jinja2 matplotlib")
        if settings.most_episodes < 2:
            raise UserError("mode=ab plays episodes in pairs; give episodes=2 or more")
    name = experiment.settings.name
    out = dated("rollouts", name) if settings.out is None else Path(settings.out).expanduser()
    refuse_if_used(out)

    robot = make_robot(driver, bundle.manifest, experiment.plant().to_config())
    settings.consent.before_connecting()
    with supervised(robot, bundle, experiment.task, settings.guards) as supervisor:
        runtime = Runtime(supervisor, bundle)
        trials = Trials(settings, bundle, runtime)
        with holding(out):
            refuse_if_used(out)
            say(f"Pre-flight passed. mode={settings.stage}, logging to {out}")
            describe_guards(supervisor, request)
            with frozen_heap():
                trials.run(out)
    lines = [trials.summary()]
    overruns = runtime.statistics.guards["overrun"]
    if overruns:
        lines.append(
            f"{overruns} of {len(runtime.statistics.late_s)} steps began over half a period late."
        )
    lines += unjudged(supervisor)
    figures: dict[str, Any] = {"not_covered": unjudged(supervisor)}
    for file in filter(Path.exists, (out / "verdict.json", out / "result.json")):
        figures |= read_json(file)
    stage = _NEXT_STAGE.get(settings.stage)
    following = stage and f"the same command with mode={stage}"
    return Outcome(out, figures, "\n".join([*lines, f"Wrote to {out}"]), following)


def chosen_driver(request: Request, robot: dict[str, Any]) -> Any:
    """Return the checked settings of the driver that the `robot` group describes."""
    driver = robot_settings(robot)
    if driver.name != "sim" and any(key.startswith("randomization") for key in request.typed):
        raise UserError("only robot=sim takes a randomization; give it to the stand-in instead")
    return driver


def describe_guards(supervisor: Supervisor, request: Request) -> None:
    """Tell the user of a limit that was not asked for. Refuse one that cannot be kept."""
    limits_acting = acting_limits(supervisor)
    if limits_acting:
        say(limits_acting)
    for caveat in unjudged(supervisor):
        say(caveat)
    asked = any(key.startswith(("guards.force_n", "guards.torque_nm")) for key in request.typed)
    if asked and not supervisor.force.inputs:
        unwatched = "reports no input in N or N m, so no force or torque is watched"
        if not supervisor.simulated:
            raise UserError(
                f"this robot {unwatched}. Connect its sensor, or leave out guards.force_n and "
                "guards.torque_nm"
            )
        warn(f"This robot {unwatched}")
    elif not supervisor.force.inputs and not supervisor.simulated:
        say("This robot reports no input in N or N m, so no force or torque is watched")


@contextlib.contextmanager
def frozen_heap() -> Iterator[None]:
    """Spare the control loop's garbage collections a walk through all that start-up made."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
