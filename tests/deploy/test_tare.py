"""A force sensor's offset is taken off at the start of each episode, for any driver."""

import pytest

from residual_rl import RobotFault, UserError
from tests.deploy.bench import Obedient
from tests.deploy.test_supervisor import own_loop


def with_sensor(bundle, force):
    robot = Obedient(bundle, trouble=lambda robot, values: values.update(force))
    robot.inputs |= dict.fromkeys(force, "N")
    return robot


def test_an_offset_and_its_drift_are_not_forces_but_a_push_is(in_arm):
    force = {"force.x": 0.0, "force.y": 30.0, "force.z": -40.0}
    bundle = in_arm / "position"
    with own_loop(bundle, with_sensor(bundle, force), force_n=20) as supervisor:
        for episode in range(3):
            force["force.y"] += 8.0
            supervisor.begin(episode)
            supervisor.observe()
            assert [supervisor.sensors.reading.values[name] for name in force] == [0, 0, 0]
        force["force.z"] += 21.0
        with pytest.raises(RobotFault, match="force reads 21 N"):
            supervisor.observe()


def test_a_robot_that_is_pressed_hard_at_rest_is_refused(in_arm):
    bundle = in_arm / "position"
    robot = with_sensor(bundle, {"force.x": 0.0, "force.y": 90.0, "force.z": 120.0})
    with pytest.raises(UserError, match="force reads 150 at rest"), own_loop(bundle, robot):
        pass
    assert not robot.sent
