"""The hazards of docs/safety.md, through the command, with its default guards and mode."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from residual_rl import read_log
from residual_rl.robot.limits import MOST_LEAD_RAD
from tests.deploy.bench import ROOT, wait_for_steps

NARROW = "guards.joint_limits.turn=[-0.2,0.2]"
AHEAD = "goal=[0.3,0.25,0.35]"  # most of a radian round, for the arm's first joint


@pytest.fixture
def launch(request, arm, tmp_path):
    def start(bundle, *words, env=None, **options):
        bundle = arm / bundle if (arm / bundle).exists() else request.getfixturevalue(bundle)
        options = {"bundle": bundle, "trace": "trace", **options}
        line = [sys.executable, "-m", "residual_rl.rollout", f"bundle={bundle}", "robot=custom"]
        line += ["robot.driver=tests.deploy.pretend:Pretend", "episodes=2", "out=out"]
        line += words if "operator=true" in words else ["operator=false", *words]
        line += [f"robot.options.{key}={value}" for key, value in options.items()]
        path = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
        env = {**os.environ, "PYTHONPATH": path, "RESIDUAL_RL_PROJECT": str(arm), **(env or {})}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(line, cwd=tmp_path, env=env, text=True, **pipes)
        request.addfinalizer(process.kill)
        return process

    return start


def ending(process):
    error = process.communicate(timeout=60)[1]
    assert error.count("\n") == 1, error
    return process.returncode, error


def trace(folder):
    rows = [json.loads(line) for line in (folder / "trace").read_text().splitlines()]
    commands = [row for row in rows if "targets" in row]
    columns = {key: np.array([row[key] for row in commands]) for key in commands[0]}
    return columns, rows[-1]


def assert_stopped(process, folder, cause):
    status, error = ending(process)
    # Where two guards answer one fault, timing decides which is first.
    cause = next((one for one in cause.split("|") if one in error), cause)
    assert status == 3 and cause in error, error
    assert cause in json.loads((folder / "out/result.json").read_text())["stopped"]
    (log,) = (folder / "out").glob("*.jsonl")
    assert cause in read_log(log)["end"]["stopped"]
    sent, last = trace(folder)
    assert "stopped" in last
    assert np.abs(sent["targets"][-1] - sent["angles"][-1]).max() <= 0.1
    return sent, last


@pytest.mark.parametrize(
    ("bundle", "words", "options", "cause"),
    [
        ("position", [AHEAD], {"fault": "block"}, "position.turn does not follow"),
        ("position", [AHEAD], {"fault": "emergency_stop"}, "does not follow"),
        ("reach", [], {"fault": "emergency_stop", "after_s": 0.05}, "does not follow"),
        ("position", [], {"fault": "block", "joint": 1, "offset": 0.6}, "lift does not follow"),
        ("position", [AHEAD], {"fault": "freeze"}, "reading is frozen"),
        ("torque", [AHEAD], {"fault": "freeze"}, "reading is frozen"),
        ("torque", [AHEAD], {"fault": "emergency_stop"}, "stopped dead|does not follow"),
        ("reach", [], {"fault": "degrees"}, "Check its unit"),
        ("reach", [], {"fault": "gain_a_turn", "joint": 6}, "wrist_roll_joint jumped"),
        ("push", [], {"fault": "lost_object"}, "object_position"),
        ("position", [], {"fault": "force"}, "force reads 150 N"),
        ("baseless", ["guards.residual_deadline=0.01"], {}, "no base to take over"),
        ("position", [], {"fault": "quit_in_read"}, "read failed: it called sys.exit(0)"),
        ("position", [], {"fault": "hang_in_read"}, "read hung"),
        ("position", [], {"fault": "hang_in_write"}, "write hung"),
        ("position", [], {"fault": "deaf_hang_in_read"}, "read hung"),
        ("position", [], {"fault": "deaf_hang_in_write"}, "write hung"),
    ],
)
def test_a_fault_of_the_robot_ends_in_a_stop(launch, tmp_path, bundle, words, options, cause):
    if bundle == "baseless":  # a network that takes 10 ms
        slow = "import onnxruntime as o, time\nrun = o.InferenceSession.run\n"
        slow += "o.InferenceSession.run = lambda *a: time.sleep(0.01) or run(*a)\n"
        (tmp_path / "slow.py").write_text(f"{slow}from tests.deploy.pretend import Pretend\n")
        words = [*words, "robot.driver=slow:Pretend"]
    sent, _ = assert_stopped(launch(bundle, *words, **options), tmp_path, cause)
    assert np.nanmax(np.abs(sent["targets"] - sent["angles"])) < MOST_LEAD_RAD + 0.1


@pytest.mark.parametrize(("trouble", "cause"), [("hang", "controller hung"), ("quit", "sys.exit")])
def test_a_base_that_hangs_or_quits_ends_in_a_stop(launch, tmp_path, trouble, cause):
    assert_stopped(launch("position", env={"BASE_TROUBLE": trouble}), tmp_path, cause)


@pytest.mark.skipif(sys.platform != "linux", reason="the watchdog's last stage needs /proc")
def test_a_hang_that_freezes_the_interpreter_still_ends_the_process(launch, tmp_path):
    status, error = ending(launch("position", fault="locked_hang_in_read"))
    assert status == 3 and "froze the whole process" in error
    assert len(read_log(tmp_path / "out/episode_0001.jsonl")["steps"]) == len(
        trace(tmp_path)[0]["at"]
    )


@pytest.mark.parametrize("fault", ["pause_in_read", "none"])
def test_after_a_pause_the_only_commands_are_those_of_the_stop(launch, tmp_path, fault):
    process = launch("position", AHEAD, fault=fault)
    wait_for_steps(tmp_path / "out", 4)
    if fault == "none":
        process.send_signal(signal.SIGSTOP)
    time.sleep(2.0)
    resumed_at = time.monotonic()
    process.send_signal(signal.SIGCONT)
    assert_stopped(process, tmp_path, "paused")
    steps = read_log(tmp_path / "out/episode_0001.jsonl")["steps"]
    assert {step["stage"] for step in steps if step["sent_at"] > resumed_at} == {"stop"}


def test_torque_control_stops_at_a_position_limit_and_holds_there(launch, tmp_path):
    process = launch("torque", AHEAD, NARROW)
    sent, last = assert_stopped(process, tmp_path, "turn is running past its limit of 0.2")
    assert 0.05 < last["furthest"][0] <= 0.2 and not sent["torques"][-1].any()


def test_torque_control_stops_at_a_speed_limit(launch, tmp_path):
    assert_stopped(launch("torque", AHEAD, "guards.speed_share=0.1"), tmp_path, "limit of 0.3")


@pytest.mark.parametrize(
    ("bundle", "words", "fault", "cause"),
    [
        ("reach", ["goal=[1.3,0.75,0.1]"], "none", "(1.3, 0.75, 0.1) is outside the workspace"),
        ("position", [], "raise_in_enter", "could not connect: OSError: the bus is down"),
        ("position", [], "quit_in_enter", "sys.exit(0)"),
    ],
)
def test_a_refusal_comes_before_any_motion(launch, tmp_path, bundle, words, fault, cause):
    status, error = ending(launch(bundle, *words, fault=fault))
    assert status == 2 and cause in error, error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["raise_in_exit", "quit_in_exit"])
def test_a_driver_that_fails_to_close_is_reported(launch, tmp_path, fault):
    status, error = ending(launch("position", "env.episode_seconds=0.1", fault=fault))
    assert status == 3 and "__exit__ failed" in error
    assert json.loads((tmp_path / "out/result.json").read_text())["episodes"] == 2


@pytest.mark.parametrize("prompt", [0, 1])
def test_an_arm_moved_at_a_prompt_goes_slowly_from_where_it_is(launch, tmp_path, prompt):
    words = ["operator=true", "episodes=1", "env.episode_seconds=0.1", "guards.homing_share=0.25"]
    process = launch("position", *words, fault="moved", joint=1)
    for number in range(3):
        asked = ""
        while not asked.endswith(("when ready. ", "or Enter] ")):
            asked += process.stdout.read(1) or pytest.fail(process.stderr.read())
        if number == prompt:
            (tmp_path / "move").touch()
        print(file=process.stdin, flush=True)
    assert process.wait(60) == 0
    sent, _ = trace(tmp_path)
    assert sent["angles"][0, 1] == pytest.approx(sent["angles"][-1, 1] + 1.0, abs=0.2)
    assert np.abs(sent["targets"] - sent["angles"]).max() < 0.11
    assert np.abs(np.diff(sent["targets"][:30, 1])).max() <= 0.25 * 3.0 * 0.04 + 1e-9
