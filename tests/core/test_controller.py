from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from residual_rl import Policy, UserError
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.layout import Field, Layout
from residual_rl.core.spec import TaskSpec

SPEC = TaskSpec(
    observation=Layout([Field("position"), Field("secret")]),
    action=Layout([Field("arm", ("a", "b")), Field("gripper")]),
    action_low=np.array([-1.0, -1.0, 0.0]),
    action_high=np.ones(3),
    control_period_s=0.1,
    episode_steps=5,
)


class Counting(BasePolicy):
    memory: ClassVar = {"calls": ()}

    def act(self, observation):
        self.state["calls"] += 1
        return np.tile(0.1 * self.state["calls"][:, None], (1, 3))


def controller_spec(**options):
    return ControllerSpec(SPEC, Counting, {}, **{"bounds": {"arm": 0.5, "gripper": 0.2}, **options})


def test_command_is_base_plus_bounded_residual_within_limits():
    command = controller_spec().command(np.array([0.2, 0.8, 0.1]), np.array([7.0, 1.0, -1.0]))
    np.testing.assert_allclose(command, [0.7, 1.0, 0.0])


@given(arrays(float, 3, elements=st.floats(0, 1)), arrays(float, 3, elements=st.floats(-1e6, 1e6)))
def test_no_residual_escapes_its_bound_or_the_limits(base, residual):
    command = controller_spec().command(base, residual)
    assert (np.abs(command - base) <= np.array([0.5, 0.5, 0.2]) + 1e-12).all()
    assert (command >= SPEC.action_low).all() and (command <= SPEC.action_high).all()


def test_features_hold_history_commands_and_base_but_nothing_hidden():
    controller = Controller(controller_spec(history=2, hidden=["secret"]), 1)
    controller(np.array([[1.0, 99.0]]))
    features = controller(np.array([[3.0, 77.0]])).features[0]
    np.testing.assert_allclose(features, [3, -2, -2, *[0.1] * 3, *[0] * 3, *[0.2] * 3, 1])


def test_base_advances_once_for_each_observation_and_not_for_a_preview():
    controller = Controller(controller_spec(), 2)
    controller(np.zeros((2, 2)))
    controller.preview(np.zeros((2, 2)))
    controller.reset(np.array([True, False]))
    np.testing.assert_allclose(controller(np.zeros((2, 2))).command[:, 0], [0.1, 0.2])


def test_jerk_is_the_second_difference_in_half_ranges():
    controller = Controller(controller_spec(), 1)
    jerks = [controller(np.zeros((1, 2))).jerk[0] for _ in range(3)]
    np.testing.assert_allclose(jerks, [(0.01 + 0.01 + 0.04) / 3, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("observation", "message"),
    [([1.0], "expects 2"), ([0.0, np.nan], "'secret' is not finite"), ({"a": 1}, "flat vector")],
)
def test_policy_refuses_a_bad_observation(observation, message):
    with pytest.raises(UserError, match=message):
        Policy(controller_spec(), None)(observation)
