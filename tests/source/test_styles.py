"""Controllers in the styles in which people write them: what is judged is what the patch gives."""

import contextlib
import importlib
import subprocess
import sys
import textwrap

import pytest

from residual_rl import UserError
from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.config.tunables import numbers_of
from residual_rl.config.tuned_patch import source_changes, tuned_patch
from residual_rl.source.loops import MOST_TURNS, EndlessLoop
from tests.source.support import OBSERVATIONS, pendulum

# For each style, the values that are searched, and its files. The controller is `mine.control`.
STYLES = {
    "partial": (
        [0.4, 1.0],
        """
        from functools import partial
        def pd(x, kp=1.0):
            return kp * x[0]
        control = partial(pd, kp=0.4)
        """,
    ),
    "object with an argument": (
        [0.5, 0.1],
        """
        class Loop:
            def __init__(self, gain=0.1):
                self.bias = gain
            def __call__(self, x, gain=0.5):
                return gain * x[0] + self.bias
        control = Loop()
        """,
    ),
    "defaults from constants": (
        [0.1, 0.3, 0.25, 0.6, 0.7, 0.5, 0.15],
        """
        import settings
        KP = 0.5
        KD = 0.2 * KP
        A, B = 0.3, 0.15
        HELD = 0.9  # fixed
        TABLE = {"w": 0.25, "v": 0.35}
        class control:
            OWN = 0.6
            def __init__(self, kd=KD, a=A, w=TABLE["w"], own=OWN, ki=settings.KI, held=HELD):
                self.sum = kd + a * a + w * own + ki * held
            def __call__(self, x):
                return KP * x[0] + self.sum * x[1] + B
        """,
        ("settings", "KI = 0.7"),
    ),
    "defaults beside other numbers": (
        [0.5, 0.1, 0.3, 0.2],
        """
        KP = 0.5
        def control(x, kp=KP, kd=KP / 5, weights=(0.3, 0.2)):
            return kp * x[0] + kd * x[1] + weights @ x[:2]
        """,
    ),
    "methods by name": (
        [0.5, 0.3, 0.8],
        """
        class control:
            state = "reach"
            def __call__(self, x):
                return getattr(self, f"do_{self.state}")(x)
            def do_reach(self, x):
                self.state = "hold" if x[1] > 0.5 else "reach"
                return 0.3 * x[0]
            def do_hold(self, x):
                return 0.8 * x[2]
        """,
    ),
    "tables that are filled later": (
        [0.3, 0.4],
        """
        TERMS = []
        def term(function):
            TERMS.append(function)
        @term
        def spring(x):
            return 0.3 * x[0]
        def damper(x):
            return 0.4 * x[2]
        TERMS.append(damper)
        def control(x):
            return sum(one(x) for one in TERMS)
        """,
    ),
    "decorator and operator": (
        [0.9, 0.6],
        """
        class Vector(float):
            def __neg__(self):
                return self * 0.9
        def clipped(most):
            return lambda function: lambda x: min(most, function(x))
        @clipped(0.6)
        def control(x):
            return -Vector(x[0])
        """,
    ),
    "package": (
        [0.2, 0.4, 0.05, 0.07],
        """
        import loops.outer
        from loops import inner
        def control(x):
            from loops.late import BIAS
            return loops.outer.step(x) + inner.K + loops.spring(x) + BIAS
        """,
        ("loops/__init__", "from .inner import spring"),
        ("loops/inner", "K = 0.2\ndef spring(x):\n    return 0.4 * x[1]"),
        ("loops/outer", "from . import inner\ndef step(x):\n    return inner.K * x[0] + 0.05"),
        ("loops/late", "BIAS = 0.07"),
    ),
    "generator in another file": (
        [0.5, 0.3, -0.4],
        "from script import control",
        (
            "script",
            """
            def run():
                x = yield
                while x[1] < 0.5:
                    x = yield 0.3 * x[0]
                while True:
                    x = yield -0.4
            SCRIPT = run()
            next(SCRIPT)
            def control(x):
                return SCRIPT.send(x)
            """,
        ),
    ),
}
# The controllers of these are passed from Python, so their files never run again.
SCRIPTS = {
    "lambda": (
        [0.4, 1.0, 0.2],
        """
        GAIN = 0.4
        soft = lambda u, most=1.0: max(-most, min(most, u))
        control = lambda x: soft(GAIN * x[0] - 0.2 * x[2])
        """,
    ),
    "object in a variable": (
        [0.7, 0.9],
        """
        KP = 0.4
        GAIN = 0.7
        class Loop:
            def __init__(self, kp):
                self.kp, self.total = kp, 0.0
            def update(self, error):
                self.total = 0.9 * self.total + error
                return self.kp * self.total
        PID = Loop(KP)
        def control(x):
            return GAIN * PID.update(x[0]) + KP * x[1]
        """,
    ),
    "instance": (
        [0.3, 0.5, 0.2],
        """
        import enum
        KP = 0.4
        class Phase(enum.Enum):
            REACH, HOLD = "reach", "hold"
        class Spring:
            def pull(self, x):
                return 0.3 * x
        class Machine:
            def __init__(self):
                self.phase, self.gain, self.spring = Phase.REACH, 2 * KP, Spring()
            def __call__(self, x):
                if self.phase is Phase.REACH and x[1] > 0.5:
                    self.phase = Phase.HOLD
                push = 0.2 if self.phase is Phase.REACH else KP
                return push * self.gain + self.spring.pull(x[0])
        control = Machine()
        """,
    ),
    "wrapped afterwards": (
        [0.5, 0.01],
        """
        import functools
        steps = 0
        def safely(function):
            @functools.wraps(function)
            def limited(x):
                return min(0.1, function(x))
            return limited
        def raw(x):
            global steps
            steps += 1
            return 0.5 * x[0] + 0.01 * steps
        control = safely(raw)
        """,
    ),
    "helper with a closure": (
        [0.5],
        """
        def counter():
            calls = 0
            def count():
                nonlocal calls
                calls += 1
            return count
        count = counter()
        def control(x):
            count()
            return 0.5 * x[0]
        """,
    ),
}


def write_style(folder, mine, *others):
    for name, text in (("mine", mine), *others):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text(textwrap.dedent(text))


@contextlib.contextmanager
def imported(folder):
    """Give `mine.control` as a program of the user's would get it."""
    before = set(sys.modules)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.syspath_prepend(folder)
        try:
            yield importlib.import_module("mine").control
        finally:
            for name in set(sys.modules) - before:
                if str(folder) in str(getattr(sys.modules[name], "__file__", "")):
                    del sys.modules[name]


def plain_actions(folder):
    with imported(folder) as control:
        step = control() if isinstance(control, type) else control
        return [step(row) for row in OBSERVATIONS]


def actions(experiment, params):
    """Two episodes take turns, so that any state which they share would show."""
    first, second = (experiment.base.make(**params) for _ in range(2))
    pairs = [(first(row), second(row)) for row in OBSERVATIONS]
    assert all(one == other for one, other in pairs)
    return [one for one, _ in pairs]


@pytest.mark.parametrize("style", [*STYLES, *SCRIPTS])
@pytest.mark.parametrize("which", [slice(0, None, 2), slice(1, None, 2), slice(-2, None)])
def test_the_patch_gives_what_was_judged_and_the_stored_base_outlasts_it(tmp_path, style, which):
    values, *files = (STYLES | SCRIPTS)[style]
    write_style(tmp_path, *files)
    as_written = plain_actions(tmp_path)
    base = "objects.py:it" if style in SCRIPTS else "mine.py:control"
    with imported(tmp_path) as control, Project(tmp_path, {"it": control}).active():
        experiment = pendulum(tmp_path, base, {"it": control})
        given = experiment.settings.base_params
        searched = [one.name for one in numbers_of(experiment.base).numbers if one.role.tunable]
        assert sorted(given[name] for name in searched) == sorted(values)
        found = given | {name: given[name] / 2 for name in searched[which]}
        assert actions(experiment, given) == as_written
        judged = actions(experiment, found)
        digests = experiment.source_digests()
        patch = tuned_patch(experiment, found)
    if patch.content:
        subprocess.run(["git", "apply"], input=patch.content, cwd=tmp_path, check=True)
    assert plain_actions(tmp_path) == judged
    with imported(tmp_path) as control, Project(tmp_path, {"it": control}).active():
        stored = Experiment.from_config(experiment.to_config()["env"], {}, tmp_path)
        assert not stored.edited_sources(digests) and not stored.edited_numbers([found])
        assert actions(stored, found) == judged and actions(stored, given) == as_written


def test_a_default_is_patched_in_the_constant_that_it_names(tmp_path):
    write_style(tmp_path, *STYLES["defaults from constants"][1:])
    experiment = pendulum(tmp_path)
    with Project(tmp_path).active():
        patch = tuned_patch(experiment, {"ki": 0.8, "a": 0.4}).content.decode()
    added = [line for line in patch.splitlines() if line.startswith("+") and line[1] != "+"]
    assert sorted(added) == ["+A, B = 0.4, 0.15", "+KI = 0.8"]


def test_a_changed_line_is_shown_as_it_was_written(tmp_path):
    write_style(tmp_path, "KD = 0.2\ndef control(x, kd=2 * KD):\n    return kd * x[2]")
    (line,) = source_changes(pendulum(tmp_path), {"kd": 1.4})
    assert line["before"] == "def control(x, kd=2 * KD):"
    assert line["after"] == "def control(x, kd=1.4):"


def test_an_instance_that_cannot_be_copied_is_refused(tmp_path):
    text = """
    class Script:
        def __init__(self):
            self.script = (0.3 for _ in range(99))
        def __call__(self, x):
            return next(self.script)
    control = Script()
    """
    write_style(tmp_path, text)
    with imported(tmp_path) as control, pytest.raises(UserError, match="pass a class"):
        pendulum(tmp_path, "objects.py:it", {"it": control}).base.make()


def test_a_loop_that_other_numbers_make_endless_is_ended(tmp_path):
    text = """
    def control(x):
        turns = 0
        while turns < x[0] or x[1] > 0.5:
            turns += 1
        return turns
    """
    write_style(tmp_path, text)
    base = pendulum(tmp_path).base
    assert base.make(control=0.5)([2 * MOST_TURNS, 0.4]) == 2 * MOST_TURNS
    changed = base.make(control=0.3)
    assert [changed([MOST_TURNS // 2, 0]) for _ in range(3)] == [MOST_TURNS // 2] * 3
    with pytest.raises(EndlessLoop):
        changed([0, 0.4])
