"""The tracking guard on fingers that squeeze an object, fed by hand."""

import numpy as np
import pytest

from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.deploy.tracking import TrackingGuard
from residual_rl.deploy.wiring import JointWiring
from residual_rl.robot.limits import RunLimits
from residual_rl.storage.manifest import Experience
from residual_rl_envs.trifinger import TriFinger


def seconds_until_stopped(deflection, tremor):
    """The last joint stands still, with its target 0.42 rad ahead."""
    task = TriFinger(action_type="position")
    limits = RunLimits(speed_share=1.0, tracking_rad=0.45)
    guards = GuardSettings()
    wiring = JointWiring(task, task.rig(), limits, task.spec.action_half_range, guards)
    seen = Experience((), (), (), dict.fromkeys(wiring.limiter.names, deflection))
    guard = TrackingGuard(wiring, seen, guards)
    guard.restart(homing=False)
    last = np.eye(9)[-1]
    for step in range(200):
        now = step * task.spec.control_period_s
        positions = wiring.start + tremor * (step % 2) * last
        try:
            guard.check(positions, now)
        except MotionFault:
            return now
        guard.note(wiring.start + 0.42 * last, positions, now)
    return None


@pytest.mark.parametrize(
    ("deflection", "tremor", "seconds"),
    [(0.3, 0.001, 1.24), (0.3, 0.0, 0.24), (0.1, 0.001, 0.24)],
    ids=["it squeezed as hard in simulation", "its reading is frozen", "it never squeezed so"],
)
def test_only_a_finger_that_may_be_squeezing_gets_time_to_let_go(deflection, tremor, seconds):
    assert seconds_until_stopped(deflection, tremor) == pytest.approx(seconds, abs=0.025)
