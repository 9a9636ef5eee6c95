"""A base with found numbers does just what the patched files do on their own."""

import dataclasses
import importlib
import os
import sys

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.config.tunables import numbers_of
from tests.source.support import apply_patch, commands, pendulum, plain_commands, write

HELPER = """
BIAS = [0.0, 0.3]
total = 0.0

def leaky(x):
    global total
    total = 0.9 * total + x
    return total
"""
MINE = """
import dataclasses
import helper
from helper import BIAS

KP = 0.7
KD = 0.1

@dataclasses.dataclass
class Gains:
    ki: float = 0.2

class Loop:
    PUSH = 0.15

    def __init__(self, kp=KP, kd=2 * KD, wait=3):
        self.kp, self.kd, self.wait, self.steps, self.gains = kp, kd, wait, 0, Gains()

    def __call__(self, x):
        self.steps += 1
        push = self.PUSH if self.steps > self.wait else KD  # größer: 2 * 0.15
        return push - self.kp * x[0] - self.kd * x[1] + self.gains.ki * helper.leaky(x[2]) + BIAS[0]
"""


@pytest.mark.parametrize(
    "params",
    [
        {"kp": 1.3, "wait": 6.0},
        {"KD": 0.3, "PUSH": 0.4},
        {"kd": 0.35, "ki": 0.05, "BIAS_1": -0.02, "total_2": 0.5},
    ],
)
def test_the_patched_files_give_the_commands_that_were_judged(tmp_path, params):
    write(tmp_path, mine=MINE, helper=HELPER)
    experiment = pendulum(tmp_path, "mine.py:Loop")
    as_written = plain_commands(tmp_path, "mine.Loop()")
    judged = commands(experiment, **params)
    assert commands(experiment) == commands(experiment) == pytest.approx(as_written)
    assert (tmp_path / "mine.py").read_text() == MINE and judged != pytest.approx(as_written)
    apply_patch(tmp_path, experiment, **params)
    assert plain_commands(tmp_path, "mine.Loop()") == pytest.approx(judged)
    assert "# größer: 2 * 0.15" in (tmp_path / "mine.py").read_text()


@pytest.mark.parametrize(
    ("start", "encoding", "ending", "last"),
    [
        ("", "utf-8", "\r\n", "\r\n"),
        ("", "utf-8-sig", "\n", ""),
        ("# coding: cp1252\n\x0c\n", "cp1252", "\n", "\n"),
    ],
)
def test_a_patch_changes_nothing_but_the_number(tmp_path, start, encoding, ending, last):
    text = start + "def control(x):\n\tnote = 'größer';  return -( 0.50 )*x[0]  +  0.0"
    (tmp_path / "my loop.py").write_bytes((text.replace("\n", ending) + last).encode(encoding))
    before = (tmp_path / "my loop.py").read_bytes()
    apply_patch(tmp_path, pendulum(tmp_path, "my loop.py:control"), control_2=-0.02)
    assert (tmp_path / "my loop.py").read_bytes() == before.replace(b"  0.0", b"  -0.02")


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.floats(0.2, 2), st.floats(-0.5, 0.5))
def test_a_stored_base_and_its_digest_outlast_the_patch(tmp_path_factory, gain, offset):
    folder = tmp_path_factory.mktemp("mine")
    write(folder, mine="def control(x):\n    u = 0.5 * x[0] + 0.0\n    return u\n")
    experiment = pendulum(folder)
    found = {"u_1": gain, "u_2": offset}
    with Project(folder).active():
        digests = experiment.source_digests()
    apply_patch(folder, experiment, **found)
    text = (folder / "mine.py").read_text().replace("u =", "# mine\n    v =").replace("n u", "n v")
    (folder / "mine.py").write_text(text)
    with Project(folder).active():
        stored = Experiment.from_config(experiment.to_config()["env"], {}, folder)
        assert not stored.edited_sources(digests) and not stored.edited_numbers([found])
    assert stored.edited_numbers([]) == ([] if (gain, offset) == (0.5, 0) else ["mine.py"])
    assert commands(stored) == commands(experiment)
    assert commands(stored, **found) == commands(experiment, **found)


def test_a_run_outlasts_the_patch_of_a_number_in_a_bare_call(tmp_path):
    source = "def control(x):\n    u = []\n    u.append(0.5 * x[0])\n    return u\n"
    write(tmp_path, mine=source)
    experiment = pendulum(tmp_path)
    with Project(tmp_path).active():
        digests = experiment.source_digests()
    (name,) = experiment.settings.base_params
    apply_patch(tmp_path, experiment, **{name: 0.8})
    with Project(tmp_path).active():
        stored = Experiment.from_config(experiment.to_config()["env"], {}, tmp_path)
        assert not stored.edited_sources(digests)


def test_a_stored_number_never_lands_in_another_statement(tmp_path):
    write(tmp_path, mine="def control(x):\n    return 0.5 * x[0]\n")
    stored = pendulum(tmp_path).to_config()["env"]
    write(tmp_path, mine="def control(x):\n    return x[1] - 0.25\n")
    with Project(tmp_path).active():
        edited = Experiment.from_config(stored, {}, tmp_path)
    assert commands(edited, control=2.0) == pytest.approx(plain_commands(tmp_path))
    assert edited.edited_numbers([]) == ["mine.py"]


@pytest.fixture
def package(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    (site / "maker").mkdir(parents=True)
    policy = """
    from maker.tools import soften
    GAIN = 0.8

    def make():
        calls = 0
        def act(x):
            nonlocal calls
            calls += 1
            return GAIN * x[0] - 0.3 * x[1]
        return act

    class Policy:
        def act(self, x):
            from .tools import SHIFT
            return soften(GAIN * x[0] - 0.3 * x[1]) + SHIFT
    """
    tools = "SHIFT = 0.1\n\ndef soften(u):\n    return 0.6 * u\n"
    write(site / "maker", __init__="from maker.policy import Policy", policy=policy, tools=tools)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield site
    for name in [name for name in sys.modules if name.partition(".")[0] == "maker"]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("text", "base", "made"),
    [
        ("import maker\nMine = maker.Policy", "Mine.act", "mine.Mine().act"),
        ("from maker.policy import make\ncontrol = make()", "control", "mine.control"),
        ("from maker import Policy\nclass Mine(Policy):\n    pass", "Mine.act", "mine.Mine().act"),
        (
            "from maker import Policy\nINNER = Policy()\ndef control(x):\n    return INNER.act(x)",
            "control",
            "mine.control",
        ),
    ],
)
def test_an_installed_controller_is_tuned_in_a_copy_of_its_own(tmp_path, package, text, base, made):
    write(tmp_path, mine=text)
    experiment = pendulum(tmp_path, f"mine.py:{base}")
    assert experiment.settings.base_params == {"GAIN": 0.8, "act": 0.3}
    judged = commands(experiment, GAIN=1.5, act=0.1)
    assert commands(experiment) == pytest.approx(plain_commands(tmp_path, made))
    patch = apply_patch(tmp_path, experiment, GAIN=1.5, act=0.1)
    assert b"site-packages" not in patch.content
    assert plain_commands(tmp_path, made) == pytest.approx(judged)


def test_a_library_that_the_controller_only_uses_is_not_followed(tmp_path, package):
    text = "from maker.tools import soften\ndef control(x):\n    return 2.0 * soften(x[0])"
    write(tmp_path, mine=text)
    assert pendulum(tmp_path).settings.base_params == {"control": 2.0}


SCRIPT = """
import pathlib
GAIN = 0.5
LIVE = 0.25
count = 0
LOG = ["start"]
pathlib.Path(__file__).with_suffix(".ran").open("a").write("once")

def control(x):
    global count
    count += 1
    LOG.append(x)
    return GAIN * x[0] + LIVE * x[1] + 0.01 * count

class Loop:
    def __init__(self, size):
        self.size = size

    def __call__(self, x):
        return self.size * x[0] + 0.3
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    write(tmp_path, a_script=SCRIPT)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("a_script")
    del sys.modules["a_script"]


def test_a_function_from_a_script_gets_its_own_state_and_the_script_never_runs_again(
    tmp_path, script
):
    script.LIVE = 1.0
    experiment = pendulum(tmp_path, "objects.py:control", {"control": script.control})
    assert experiment.settings.base_params == {"GAIN": 0.5, "control": 0.01}
    rows = np.random.default_rng(0).uniform(-1, 1, (12, 3))
    expected = np.clip(rows @ [0.9, 1.0, 0] + 0.01 * np.arange(1, 13), -2, 2)
    for _ in range(2):
        assert commands(experiment, GAIN=0.9) == pytest.approx(expected, abs=1e-6)
    assert len(script.LOG) == 25
    assert script.count == 0 and (tmp_path / "a_script.ran").read_text() == "once"


def test_an_instance_keeps_what_it_was_given(tmp_path, script):
    experiment = pendulum(tmp_path, "objects.py:base", {"base": script.Loop(0.0)})
    assert commands(experiment, Loop=0.7) == pytest.approx([0.7] * 12)


def test_a_controller_with_no_source_says_so_and_keeps_its_arguments(tmp_path):
    typed = {}
    exec("def control(x, gain=2.0):\n    return 0.5 * gain * x[0]", typed)
    base = pendulum(tmp_path, "objects.py:control", {"control": typed["control"]}).base
    assert list(base.tunables) == ["gain"] and "no source" in numbers_of(base).reach.trouble


BATCHED = """
from residual_rl.core.base_policy import BasePolicy, Tunable

class Mine(BasePolicy):
    tunables = {"kp": Tunable(2.0, 0.1, 9.0), "kd": Tunable(0.5, 0.1, 9.0)}
"""


@pytest.mark.parametrize(
    "given", ["base_params: {kd: 0.4}  # mine", "base_params:\n    kd: 0.4  # mine"]
)
def test_a_declared_parameter_is_patched_where_its_value_is_written(tmp_path, given):
    write(tmp_path, mine=BATCHED)
    experiment = pendulum(tmp_path, "mine.py:Mine", base_params={"kd": 0.4})
    noted = dataclasses.replace(experiment.settings, written_params={"config": {"kd": 0.4}})
    config = tmp_path / "conf/env/gym.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(f"env:\n  base: mine.py:Mine\n  {given}\n")
    apply_patch(tmp_path, dataclasses.replace(experiment, settings=noted), kp=3.5, kd=2e-05)
    assert (tmp_path / "mine.py").read_text() == BATCHED.replace("2.0", "3.5")
    assert yaml.safe_load(config.read_text())["env"]["base_params"] == {"kd": 2e-05}
    assert "# mine" in config.read_text()


@pytest.mark.parametrize(
    "given", ["", "  base_params: {}\n", "  base_params:\n", "  base_params:\n    gain: 3.0\n"]
)
def test_an_inherited_parameter_goes_into_the_tasks_config(tmp_path, given):
    write(
        tmp_path, mine="from residual_rl_envs.fetch import PushBase\nclass Mine(PushBase):\n  pass"
    )
    experiment = pendulum(tmp_path, "mine.py:Mine")
    config = tmp_path / "conf/env/gym.yaml"
    config.parent.mkdir(parents=True)
    config.write_text(f"env:\n  base: mine.py:Mine\n{given}  note: mine\n")
    apply_patch(tmp_path, experiment, hover=0.07)
    env = yaml.safe_load(config.read_text())["env"]
    assert env["base_params"]["hover"] == 0.07 and env["note"] == "mine"
