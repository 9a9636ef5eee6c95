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
    target = 0.0

    def __init__(self):
        self.is_far = False

    def __call__(self, x):
        self.target += 0.1 * float(x[0])
        self.is_far = bool(x[0] > 0.45)
        return self.target
"""
# Each of these is `function` in another style.
STYLES = """
import dataclasses, functools
import helper

ACTIONS = {"reach": 0.0, "close": 1.5, "lift": -1.5}

def advanced(stage, waited, x):
    if stage == "reach" and x[0] > 0.45:
        return "close", 0
    return "lift" if stage == "close" and waited > 1 else stage, waited + 1

def machine():
    stage, waited = "reach", 0
    def step(x):
        nonlocal stage, waited
        stage, waited = advanced(stage, waited, x)
        return ACTIONS[stage]
    return step

closure = machine()

def remembering(x, memory):
    memory[:] = advanced(*memory, x)
    return ACTIONS[memory[0]]

partial = functools.partial(remembering, memory=["reach", 0])

def elsewhere(x):
    helper.stage, helper.waited = advanced(helper.stage, helper.waited, x)
    return ACTIONS[helper.stage]

@dataclasses.dataclass(slots=True)
class Slotted:
    stage: str = "reach"
    waited: int = 0

    def __call__(self, x):
        self.stage, self.waited = advanced(self.stage, self.waited, x)
        return ACTIONS[self.stage]

class Arms:
    def __init__(self):
        self.arms = [Slotted(), machine()]

    def __call__(self, x):
        return sum(arm(x) for arm in self.arms) / 2

class Reach:
    action = 0.0
    def after(self, x):
        return Close() if x[0] > 0.45 else self

class Close:
    action, seconds = 1.5, 0.0
    def after(self, x):
        self.seconds += 1.0
        return Lift() if self.seconds > 2.5 else self

class Lift:
    action = -1.5
    def after(self, x):
        return self

class Objects:
    def __init__(self):
        self.now = Reach()

    def __call__(self, x):
        self.now = self.now.after(x)
        return self.now.action

class Script:
    def __init__(self):
        self.script = self.run()
        self.script.send(None)

    def run(self):
        x = yield
        while x[0] <= 0.45:
            x = yield 0.0
        for _ in range(3):
            yield 1.5
        while True:
            yield -1.5

    def __call__(self, x):
        return self.script.send(x)

class Tick:
    def __init__(self, action):
        self.action = action

    def __await__(self):
        return (yield self.action)

class Coroutine(Script):
    async def run(self):
        x = await Tick(None)
        for action, most in [(0.0, 99), (1.5, 3), (-1.5, 99)]:
            x = await self.hold(x, action, most)

    async def hold(self, x, action, most):
        for _ in range(most):
            if not action and x[0] > 0.45:
                break
            x = await Tick(action)
        return x

SUMS = [0.0, 0.0]

def listed_sums(x):
    global is_far
    SUMS[1] += 0.1 * float(x[0])
    is_far = bool(x[0] > 0.45)
    return SUMS[1]

class Summing(Script):
    def run(self):
        x = yield
        target = 0.0
        while x[0] <= 0.85:
            target += 0.3 * float(x[0])
            x = yield target
        while True:
            x = yield target
"""
MACHINES = ["Machine", "function", "closure", "partial", "elsewhere", "Slotted", "Arms", "Objects"]
MACHINES += ["Script", "Coroutine"]
RAMP = np.outer(0.1 * np.arange(10), np.eye(7)[0])[:, None]
# The driving instance reads 0.4 more, and so crosses 0.45 four steps sooner.
AHEAD = Adaptation({}, trim=Trim(np.ones(7), 0.4 * np.eye(7)[0], np.ones(1), np.zeros(1)))


def adapted(folder, name, **changes):
    write(folder, mine=MINE + STYLES, helper='stage, waited = "reach", 0')
    spec = pendulum(folder, f"mine.py:{name}", bounds={"action": 0.1}).controller_spec(0)
    return spec.adapted(dataclasses.replace(AHEAD, **changes))


def commands(spec):
    controller = Controller(spec, 1)
    return [controller(row).command[0, 0] for row in RAMP]


@pytest.mark.parametrize("name", MACHINES)
def test_the_bound_holds_a_change_of_phase_back_for_one_step_alone(tmp_path, name):
    assert commands(adapted(tmp_path, name)) == pytest.approx([0, 0.1, 1.5, 1.5] + [-1.5] * 6)
    dragged = commands(adapted(tmp_path, name, in_step=False))
    assert dragged[5:8] == pytest.approx([1.4] * 3)


@pytest.mark.parametrize("name", MACHINES)
def test_a_twin_that_runs_ahead_is_brought_back(tmp_path, name):
    behind = dataclasses.replace(AHEAD.trim, reading_offset=-0.3 * np.eye(7)[0])
    # In each step in which the raw reading alone crosses the threshold, the bound follows that.
    expected = [0] * 5 + [1.4] * 3 + [1.5] * 2
    assert commands(adapted(tmp_path, name, trim=behind)) == pytest.approx(expected)


def test_a_generator_that_takes_over_keeps_the_sums_of_the_raw_readings(tmp_path):
    raw_sum = 0.3 * RAMP[:5, 0, 0].sum()
    assert commands(adapted(tmp_path, "Summing"))[-1] == pytest.approx(raw_sum + 0.1)


@pytest.mark.parametrize("name", ["Integrator", "listed_sums"])
def test_a_correction_does_not_build_up_in_an_integrator(tmp_path, name):
    raw = 0.1 * np.cumsum(RAMP[:, 0, 0])
    assert np.abs(commands(adapted(tmp_path, name)) - raw).max() == pytest.approx(0.1, 1e-5)


@pytest.mark.parametrize("name", MACHINES)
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
