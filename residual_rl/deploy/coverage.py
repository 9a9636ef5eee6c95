"""Tells whether a rollout's limits are those under which its policy was judged."""

import numpy as np

from residual_rl.deploy.supervisor import Supervisor
from residual_rl.robot.limits import LATENCY_S


def acting_limits(supervisor: Supervisor) -> str:
    """Return a sentence on the joints' speed limit, if the user did not choose it."""
    wiring = supervisor.wiring
    if supervisor.simulated or not _is_servoed(supervisor) or supervisor.guards.speed_share:
        return ""
    speed = f"The joints move at up to {wiring.speed_share:.0%} of their speed limits"
    if wiring.run_limits is None:
        return f"{speed}. Raise guards.speed_share once the robot behaves"
    return f"{speed}, as they did in training"


def unjudged(supervisor: Supervisor) -> list[str]:
    """Return a sentence for each way in which simulation's verdict does not cover this rollout."""
    wiring = supervisor.wiring
    if wiring.run_limits is None and _is_servoed(supervisor):
        if not wiring.task.has_servos:
            return [
                "This policy never trained on an arm with joints, so its verdict does not cover "
                "this robot. Train it again with env.arm=servos."
            ]
        return [
            "This policy trained with no limits on its joints' targets, so its verdict does not "
            "cover these guards. Train it again."
        ]
    changed = _changed_limits(supervisor)
    if not changed:
        return []
    return [
        f"The verdict from simulation does not cover this rollout, whose limits are not the "
        f"run's: {'; '.join(changed)}."
    ]


def _is_servoed(supervisor: Supervisor) -> bool:
    return bool(supervisor.wiring.driving[supervisor.wiring.position_outputs].any())


def _changed_limits(supervisor: Supervisor) -> list[str]:
    wiring = supervisor.wiring
    guards = supervisor.guards
    changed = [
        f"guards.{name} is {getattr(guards, name):g}"
        for name in ("rate_share", "torque_share")
        if getattr(guards, name) < 1.0
    ]
    changed += [f"guards.joint_limits narrows {name}" for name in guards.joint_limits]
    own = {**guards.workspace.boxes, **guards.workspace.planes}
    changed += [f"guards.workspace has the limit '{name}'" for name in own]
    if wiring.run_limits is None or not _is_servoed(supervisor):
        return changed
    trained = {
        "speed_share": wiring.run_limits.speed_share or 1.0,
        "tracking_rad": wiring.run_limits.lead_rad(wiring.rig),
    }
    for name, value in trained.items():
        given = getattr(guards, name)
        if given is not None and not np.isclose(given, value):
            changed.append(f"guards.{name} is {given:g}, and training had {value:g}")
    if guards.latency_s < LATENCY_S:
        changed.append(f"guards.latency_s is {guards.latency_s:g}, and training had {LATENCY_S:g}")
    return changed
