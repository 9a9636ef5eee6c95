"""Hardware moves only with an operator or by the user's word, and at the risks that they accept."""

import io
import sys
from types import SimpleNamespace

import pytest

from residual_rl import UserError, api
from residual_rl.deploy.consent import Consent
from residual_rl.deploy.timing import Interrupts
from tests.deploy.bench import ROOT, Obedient
from tests.deploy.pretend import Pretend

QUICK = {"episodes": 1, "guards": {"sensor_timeout_s": 2.0}}


@pytest.fixture
def typed(monkeypatch):
    """Standard input that is no terminal, and holds these lines."""

    def give(text):
        stdin = SimpleNamespace(buffer=SimpleNamespace(raw=io.BytesIO(text.encode())))
        stdin.isatty = lambda: False
        monkeypatch.setattr(sys, "stdin", stdin)

    give("")
    return give


def hardware(unit="rad", floating=False, joints=(0,), sensed="rad"):
    """As much of a supervisor as consent looks at."""
    rig = SimpleNamespace(joints=("joint",), floating=floating, sensor_inputs={"one": sensed})
    wiring = SimpleNamespace(
        rig=rig, outputs={"one": unit}, position_outputs=joints, torque_outputs=()
    )
    clock = SimpleNamespace(real_time=True)
    return SimpleNamespace(wiring=wiring, simulated=False, clock=clock, interrupts=Interrupts())


def test_with_no_terminal_nothing_moves_until_the_user_says_so(reach, tmp_path, typed):
    robot = Obedient(reach, offset=0.05)
    settings = {"bundle": reach, "robot": robot, "env": {"episode_steps": 2}, "out": tmp_path}
    with pytest.raises(UserError, match=r"no terminal.*operator=false"):
        api.rollout(**settings, **QUICK)
    assert robot.sent == []
    assert api.rollout(**settings, **QUICK, operator=False).episodes == 1  # the folder was free
    assert robot.sent


def test_finetune_asks_for_the_same_word(tmp_path, typed):
    robot = Obedient(ROOT / "tests/stored/v2/reach_bundle")
    with pytest.raises(UserError, match="operator=false"):
        api.finetune(run=ROOT / "tests/stored/v2/reach_predictor", robot=robot, out=tmp_path)
    assert robot.sent == []


def test_a_simulation_that_sets_itself_up_needs_nobody(reach, tmp_path, typed):
    robot = Obedient(reach)
    robot.reset = lambda seed, poses: True
    done = api.rollout(bundle=reach, robot=robot, env={"episode_steps": 2}, out=tmp_path, **QUICK)
    assert done.episodes == 1


def test_an_operator_must_say_yes_to_a_torque_that_outlives_the_process(arm, tmp_path, typed):
    robot = Pretend(arm / "torque")
    settings = {"bundle": arm / "torque", "project": arm, "robot": robot, "out": tmp_path}
    settings |= {"operator": True, "env": {"episode_seconds": 0.08}, **QUICK}
    typed("\n")
    with pytest.raises(UserError, match="keeps its last torque"):
        api.rollout(**settings)
    assert robot.sent == []
    typed("y\n\n\n\n")
    assert api.rollout(**settings).episodes == 1


@pytest.mark.parametrize(
    ("risk", "robot"),
    [
        ("torque_after_kill", hardware(unit="N m")),
        ("fall_on_stop", hardware(floating=True)),
        ("force_frame", hardware(sensed="N")),
        ("unchecked_links", hardware(joints=())),
    ],
)
def test_running_unattended_is_no_consent_to_a_risk(risk, robot):
    with pytest.raises(UserError, match=rf"accept=\[{risk}\]"):
        Consent("ros2", False, []).before_moving(robot, None, placed=False)
    Consent("ros2", False, [risk]).before_moving(robot, None, placed=False)
    Consent("ros2", False, []).before_moving(robot, None, placed=True)
    Consent("ros2", False, []).before_moving(hardware(), None, placed=False)


def test_lerobot_is_not_even_connected_without_consent(typed):
    with pytest.raises(UserError, match="raised arm drops"):
        Consent("lerobot", False, []).before_connecting()
    Consent("lerobot", False, ["limp_on_connect"]).before_connecting()
    with pytest.raises(UserError, match="Did you mean 'limp_on_connect'"):
        Consent("lerobot", False, ["limp_on_conect"])


def test_a_robot_that_cannot_be_held_is_a_risk_of_its_own():
    robot = hardware(unit="N m", joints=())
    with pytest.raises(UserError, match="a stop cannot hold it"):
        Consent("ros2", False, ["torque_after_kill"]).before_moving(robot, None, placed=False)


def test_a_force_limit_that_nothing_would_watch_is_refused(reach, tmp_path):
    robot, guards = Obedient(reach), {"force_n": 20}
    with pytest.raises(UserError, match="no force or torque is watched"):
        api.rollout(bundle=reach, robot=robot, operator=False, guards=guards, out=tmp_path)
    assert robot.sent == []
