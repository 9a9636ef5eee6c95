"""What success means on a Gymnasium task, and what its delays, noise and ended episodes do."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from residual_rl import UserError
from residual_rl.analysis.scoring import score
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.wrapped_base import WrappedBase
from tests.support import constant, experiment, read, seeds, started


class Clock(gymnasium.Env):
    """Observes its last action. It pays 2 a step, and is on target at step 3 alone."""

    observation_space = action_space = spaces.Box(-9, 9, (1,))

    def __init__(self, key="on_target", falls_at=0):
        self.key, self.falls_at = key, falls_at

    def reset(self, *, seed=None, options=None):
        self.steps, self.last = 0, self.falls_at if self.falls_at >= 0 else 1 + seed % 5
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        return action, 2.0, self.steps == self.last, False, {self.key: self.steps == 3}


gymnasium.register("Clock-v0", Clock, max_episode_steps=6)
ANY = {"success_key": "on_target", "success_at": "any"}


def played(**options):
    one = experiment("gym", {}, id="Clock-v0", **options)
    return score(one.simulate(1, "gymnasium", 1), one.base_controller_spec(), None, seeds(2))


@pytest.mark.parametrize(
    ("options", "success", "earned"),
    [
        ({"success_key": "on_target"}, False, 12),
        ({"success_key": "on_target", "episode_steps": 3}, True, 6),
        (ANY, True, 12),
        ({"success_at": "any", "options": {"key": "success"}}, True, 12),
        ({**ANY, "objective": "success"}, True, -2),
        ({**ANY, "objective": "success", "episode_steps": 2}, False, -2),
        ({**ANY, "objective": "success", "options": {"falls_at": 2}}, False, -6),
        ({"success_return": 12}, True, 12),
        ({"success_return": 12.5}, False, 12),
    ],
)
def test_success_is_what_the_settings_say(options, success, earned):
    scores = played(**options)
    assert (scores.success.tolist(), scores.returns.tolist()) == ([success] * 2, [earned] * 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"success_key": "on_taget"}, r"never had 'on_taget'.*\(on_target\)"),
        ({"success_at": "any"}, "never had 'is_success'"),
        ({**ANY, "success_return": 1}, "one or the other"),
    ],
)
def test_a_success_that_cannot_be_read_is_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        played(**options)


def test_actions_arrive_late_and_readings_are_noisy():
    terms = {
        "delay": constant("action_delay", 2),
        "noise": constant("sensor_noise", 0.1, "observation"),
    }
    env = started(experiment("gym", terms, id="Clock-v0"), 64, "gymnasium")
    arrived, errors = [], []
    for command in range(1, 6):
        env.step(np.full((64, 1), float(command)))
        arrived.append(read(env, "observation")[0, 0])
        errors.append(read(env, "observation", "observation") - read(env, "observation"))
    assert arrived == [0, 0, 1, 2, 3]
    assert np.std(errors) == pytest.approx(0.1, rel=0.15)


def test_an_ended_episode_costs_no_call_of_the_controller():
    calls = []

    class Counted(WrappedBase):
        label = "counted"

        def make():
            return lambda observation: calls.append(observation) or [0.0]

    one = experiment("gym", {}, id="Clock-v0", options={"falls_at": -1})
    controller_spec = ControllerSpec(one.spec, Counted, {}, {})
    scores = score(one.simulate(8, "gymnasium", 1), controller_spec, None, seeds(13))
    assert len(set(scores.returns)) > 2
    assert len(calls) == scores.returns.sum() / 2
