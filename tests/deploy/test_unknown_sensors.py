"""A sensor that the robot lacks never passes for one that reads zero."""

import functools

import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.wiring import JointWiring
from residual_rl.toolkit import parts
from tests.toolkit.support import gantry

SIMULATOR_ONLY = functools.partial(parts.ContactForce, "push", "ball", "plate")


class Unlisted(parts.ContactForce):
    """Reads a sensor of the model's that it neither lists nor marks as the simulator's alone."""

    def attach(self, robot, period_s):
        super().attach(robot, period_s)
        self.simulator_only = ()


def observed(folder, *more_parts):
    task = gantry(folder, *more_parts)
    rig = task.rig()
    wiring = JointWiring(task, rig, None, np.ones(task.spec.action.size), GuardSettings())
    wiring.begin(0)
    return wiring.observe(dict.fromkeys(wiring.inputs, 0.0), 0.04)[0], task.spec.observation


@pytest.mark.parametrize("others", [[], [SIMULATOR_ONLY]])
def test_a_field_that_needs_a_sensor_which_the_rig_lacks_is_refused(tmp_path, others):
    with pytest.raises(UserError, match=r"sensor .*touching"):
        observed(tmp_path, functools.partial(Unlisted, "touching", "ball"), *others)


def test_a_field_that_only_the_simulator_has_reads_zero(tmp_path):
    observation, layout = observed(tmp_path, SIMULATOR_ONLY)
    assert observation[layout["push"]].tolist() == [0, 0, 0]
