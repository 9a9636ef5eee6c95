"""The bound around a wrapped state machine, whose twin reads the raw observations."""

import dataclasses

import numpy as np
import pytest

from residual_rl.core.adaptation import Adaptation, Trim
from residual_rl.core.controller import Controller
from tests.source.support import pendulum, write

MINE = """
import enum

class Phase(enum.Enum):
    REACH, CLOSE, LIFT = range(3)

class Machine:
    def __init__(self):
        self.phase, self.seconds, self.last = Phase.REACH, 0.0, 0.0

    def __call__(self, x):
        self.seconds += 1.0
        if self.phase is Phase.REACH and x[0] > 0.45:
            self.phase, self.seconds, self.grip = Phase.CLOSE, 0.0, 1.5
        elif self.phase is Phase.CLOSE and self.seconds > 2.5:
            self.phase = Phase.LIFT
        return {Phase.REACH: 0.0, Phase.LIFT: -1.5}.get(self.phase, getattr(self, "grip", 0))

stage, waited = "reach", 0

def function(x):
    global stage, waited
    waited += 1
    if stage == "reach" and x[0] > 0.45:
        stage, waited = "close", 0
    elif stage == "close" and waited > 2:
        stage = "lift"
    return {"reach": 0.0, "close": 1.5, "lift": -1.5}[stage]

class Integrator:
    def __init__(self):
        self.target, self.is_far = 0.0, False

    def __call__(self, x):
        self.target += 0.1 * float(x[0])
        self.is_far = bool(x[0] > 0.45)
        return self.target
"""
RAMP = np.outer(0.1 * np.arange(10), np.eye(7)[0])[:, None]
# The driving instance reads 0.4 more, and so crosses 0.45 four steps sooner.
AHEAD = Adaptation({}, trim=Trim(np.ones(7), 0.4 * np.eye(7)[0], np.ones(1), np.zeros(1)))


def adapted(folder, name, **changes):
    write(folder, mine=MINE)
    spec = pendulum(folder, f"mine.py:{name}", bounds={"action": 0.1}).controller_spec(0)
    return spec.adapted(dataclasses.replace(AHEAD, **changes))


def commands(spec):
    controller = Controller(spec, 1)
    return [controller(row).command[0, 0] for row in RAMP]


@pytest.mark.parametrize("name", ["Machine", "function"])
def test_the_bound_holds_a_change_of_phase_back_for_one_step_alone(tmp_path, name):
    assert commands(adapted(tmp_path, name)) == pytest.approx([0, 0.1, 1.5, 1.5] + [-1.5] * 6)
    dragged = commands(adapted(tmp_path, name, in_step=False))
    assert dragged[5:8] == pytest.approx([1.4] * 3)


def test_a_correction_does_not_build_up_in_an_integrator(tmp_path):
    raw = 0.1 * np.cumsum(RAMP[:, 0, 0])
    assert np.abs(commands(adapted(tmp_path, "Integrator")) - raw).max() == pytest.approx(0.1, 1e-5)


@pytest.mark.parametrize("name", ["Machine", "function"])
def test_a_resumed_twin_is_in_the_same_phase(tmp_path, name):
    spec = adapted(tmp_path, name)
    controller = Controller(spec, 1)
    for row, expected in zip(RAMP, commands(spec), strict=True):
        controller.preview(row + 0.3)
        state = controller.state()
        controller = Controller(spec, 1)
        controller.load_state(state)
        assert controller(row).command[0, 0] == expected


def test_a_stored_policy_that_was_judged_without_it_stays_as_it_was(tmp_path):
    task = adapted(tmp_path, "Machine").spec
    state = AHEAD.state()
    assert Adaptation.from_state(task, state).in_step
    del state["in_step"]
    assert not Adaptation.from_state(task, state).in_step
