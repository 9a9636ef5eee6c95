"""The command, against robots in other processes."""

import json
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
from rosbags.typesys import Stores, get_typestore

from residual_rl import UserError, read_log
from residual_rl.deploy.robots import ros2
from residual_rl.deploy.robots import ros2_messages as ours
from residual_rl.deploy.stand_ins.dynamixel import crc
from residual_rl.deploy.timing import SimulatedClock
from tests.deploy.bench import (
    ONCE,
    PATIENT,
    ROOT,
    assert_within_limits,
    random_bundle,
    received,
    result,
    rig_of,
    rollout,
    servos,
    stand_in,
    start,
    wait_for_steps,
)
from tests.support import command


def test_ab_says_within_a_few_trials_that_a_residual_is_worse_and_stops(tmp_path, page):
    options = {"episode_steps": 10, "bounds": {"hand": 2.0}}
    bundle = random_bundle(tmp_path, "reach", options, bias=3.0)
    words = [f"bundle={bundle}", "mode=ab", "randomization=none", "guards.residual_deadline=0.9"]
    status, text = rollout(*words, "out=out", cwd=tmp_path)
    assert status == 0 and "worse than the base" in text, text
    logs = [read_log(path) for path in sorted((tmp_path / "out").glob("*.jsonl"))]
    pairs = list(zip(logs[0::2], logs[1::2], strict=True))
    assert 8 <= len(pairs) <= 16 and all(one["seed"] == other["seed"] for one, other in pairs)
    orders = {(one["policy"], other["policy"]) for one, other in pairs}
    assert orders == {("base", "residual"), ("residual", "base")}
    assert json.loads((tmp_path / "out" / "verdict.json").read_text())["verdict"] == {
        "base": "worse"
    }
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert page.inner_text("#verdict") in text and "robot=sim" in page.inner_text("#subject")


def test_the_operator_confirms_the_set_up_and_has_the_last_word_on_success(reach, tmp_path):
    words = [sys.executable, "-m", "residual_rl.rollout", f"bundle={reach}", "operator=true", *ONCE]
    words += ["robot.engine=bullet", "randomization=none", *PATIENT]
    done = subprocess.run(words, cwd=tmp_path, input="\nmaybe\nN\n", capture_output=True, text=True)
    assert "Set up goal" in done.stdout and done.stdout.count("sensors say yes") == 2, done.stderr
    assert result(tmp_path)["success_rate"] == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_readable_log_and_if_it_can_a_holding_robot(reach, tmp_path, ending):
    (tmp_path / "mine.py").write_text(MY_ROBOT)
    words = ["robot=custom", "robot.driver=mine:Mine", f"robot.options.bundle={reach}", "out=out"]
    words += ["operator=false"]
    with start(
        "rollout", f"bundle={reach}", *words, "env.episode_steps=5000", cwd=tmp_path
    ) as process:
        wait_for_steps(tmp_path / "out")
        process.send_signal(ending)
        assert "Traceback" not in process.communicate()[1]
    log = read_log(tmp_path / "out" / "episode_0001.jsonl")
    sent = [json.loads(line) for line in (tmp_path / "sent").read_text().splitlines()]
    assert log["mode"] == "shadow" and len(log["steps"]) >= max(len(sent) - 1, 5)
    assert (tmp_path / "stopped").exists() == (ending != signal.SIGKILL)
    if ending == signal.SIGKILL:
        assert log["end"] is None
    else:
        assert process.returncode == 128 + ending and log["end"] == {"stopped": ending.name}
        assert sent[-1] == sent[-2] == log["steps"][-1]["sent"]


MY_ROBOT = """
import json, pathlib, residual_rl
class Mine(residual_rl.Robot):
    def __init__(self, bundle):
        joints = json.loads(pathlib.Path(bundle, "manifest.json").read_text())["rig"]["joints"]
        self.at = {"position." + joint["name"]: joint["start"] for joint in joints}
        self.inputs = self.outputs = dict.fromkeys(self.at, "rad")
        self.file = open("sent", "w", buffering=1)
    def read(self):
        return residual_rl.Reading(self.at)
    def write(self, command):
        self.at = command
        self.file.write(json.dumps(command) + "\\n")
        return command
    def stop(self):
        pathlib.Path("stopped").touch()
"""


def test_a_log_cut_at_any_byte_gives_its_whole_lines(tmp_path):
    whole = (ROOT / "tests" / "stored" / "v1" / "reach.jsonl").read_bytes()
    for size in range(whole.index(b"\n") + 1, len(whole) - 2, 97):
        (tmp_path / "cut").write_bytes(whole[:size])
        assert len(read_log(tmp_path / "cut")["steps"]) in np.add(
            whole[:size].count(b"\n"), [-1, 0]
        )
    (tmp_path / "cut").write_bytes(whole.replace(b'"stage"', b"\0", 1))
    with pytest.raises(UserError, match="line 2, is damaged"):
        read_log(tmp_path / "cut")


def test_our_ros_messages_have_the_bytes_of_the_real_definitions():
    store, header = get_typestore(Stores.ROS2_JAZZY), ours.Header(ours.Time(7, 9), "world")
    pose = ours.Pose(ours.Point(1, 2, 3), ours.Quaternion(4, 5, 6, 7))
    point = ours.JointTrajectoryPoint([0.5], [], [], [2.0], ours.Duration(1, 2))
    layout = ours.MultiArrayLayout([ours.MultiArrayDimension("q", 2, 3)], 1)

    def same(mine, theirs):
        if isinstance(mine, list):
            return len(mine) == len(theirs) and all(map(same, mine, theirs))
        fields = getattr(mine, "__dataclass_fields__", None)
        return (
            all(same(getattr(mine, f), getattr(theirs, f)) for f in fields)
            if fields
            else mine == theirs
        )

    for message in (
        ours.JointState(header, ["a", "bc"], [1.5, 2.5], [], [3.0, 4.0]),
        ours.PoseStamped(header, pose),
        ours.JointTrajectory(header, ["a"], [point]),
        ours.Float64MultiArray(layout, [1.0, 2.0]),
        ours.String("12"),
        ours.WrenchStamped(header, ours.Wrench(ours.Vector3(1, 2, 3), ours.Vector3(4, 5, 6))),
        ours.TFMessage(
            [
                ours.TransformStamped(
                    header, "camera", ours.Transform(ours.Vector3(1, 2, 3), pose.orientation)
                )
            ]
        ),
        ours.Clock(ours.Time(3, 4)),
        ours.State(3, "active"),
    ):
        name = message.__idl_typename__.replace("::dds_", "").replace("::", "/").rstrip("_")
        assert same(message, store.deserialize_cdr(message.serialize(use_version_2=False), name))


def test_ros2_matches_joints_by_name_whatever_their_order(reach, tmp_path, network):
    names = [joint["name"] for joint in rig_of(reach)["joints"]]
    wrist = "robot.controllers.wrist"
    robot = ["robot=ros2", f"bundle={reach}", "robot.joint_names.shoulder_pan_joint=z_pan"]
    robot += [f"{wrist}.topic=/wrist/commands", f"{wrist}.message=positions"]
    robot += [f"{wrist}.joints=[{names[6]},{names[5]}]"]
    with stand_in(*robot, "randomization=none", cwd=tmp_path, network=network):
        misnamed = [word.replace("z_pan", "pan") for word in robot]
        status, text = rollout(*misnamed, *ONCE, cwd=tmp_path, network=network)
        assert status == 2 and "reads no position.shoulder_pan_joint" in text and "z_pan" in text
        assert received(tmp_path) == []
        status, text = rollout(*robot, *ONCE, "env.episode_steps=50", cwd=tmp_path, network=network)
    assert status == 0 and result(tmp_path)["success_rate"] == 1, text


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (["faults.drop=0.5", "faults.reorder=0.5"], None),
        (["faults.drop=1"], "stale"),
        (["faults.late_s=2"], "stale"),
        (["faults.nan=0.5"], "not finite"),
        ([], "stale"),  # the robot's process is killed
    ],
)
def test_no_fault_on_the_wire_takes_a_command_out_of_its_limits(
    push, tmp_path, network, isolated, faults, message
):
    robot = ["robot=ros2", f"bundle={push}"]
    with (
        stand_in(*robot, *faults, "faults.after_s=0.2", cwd=tmp_path, network=network) as plant,
        start("rollout", *robot, *ONCE, *PATIENT, cwd=tmp_path, prefix=isolated) as process,
    ):
        if not faults:
            wait_for_steps(tmp_path / "out")
            plant.kill()
        error = process.communicate()[1]
    assert process.returncode == (3 if message else 0) and (message or "") in error, error
    steps = read_log(tmp_path / "out" / "episode_0001.jsonl")["steps"]
    assert steps[-1]["stage"] == "stop"
    assert_within_limits(push, received(tmp_path))
    assert_within_limits(push, [step["sent"] for step in steps if "sent" in step])


def test_a_message_that_is_overtaken_is_ignored_and_a_late_one_is_old(monkeypatch):
    def stamped(seconds):
        return ours.PoseStamped(ours.Header(ours.Time(seconds, 0), ""), None)

    clock = SimulatedClock()
    monkeypatch.setattr(ros2, "time", types.SimpleNamespace(monotonic=clock.now))
    freshness = ros2._Freshness()
    assert [freshness.accepts(stamped(s)) for s in (5, 7, 6, 7)] == [True, True, False, False]
    clock.sleep(3.0)
    assert freshness.accepts(stamped(8))
    assert freshness.age_s(False) == pytest.approx(2.0, abs=0.01)


def test_trifinger_lifts_the_cube_and_holds_it_when_the_episode_ends(trifinger, tmp_path):
    robot = ["robot=trifinger", f"bundle={trifinger}"]
    with stand_in(*robot, "randomization=none", cwd=tmp_path):
        status, text = rollout(*robot, "robot.frontend=stand_in", *ONCE, cwd=tmp_path)
    assert status == 0, text
    *running, holding = received(tmp_path)
    assert "position.lower_0" not in running[-1] and "position.lower_0" in holding
    assert holding["torque.middle_0"] == running[-1]["torque.middle_0"] != 0
    assert_within_limits(trifinger, received(tmp_path))
    steps = read_log(tmp_path / "out" / "episode_0001.jsonl")["steps"]
    assert max(step["sensors"]["cube.z"] for step in steps if "sensors" in step) > 0.05


def test_trifinger_drives_the_makers_own_simulation(trifinger, tmp_path):
    pytest.importorskip("trifinger_simulation")
    words = ["robot=trifinger", "robot.frontend=simulation", f"bundle={trifinger}"]
    status, text = rollout(*words, *ONCE, cwd=tmp_path)
    assert status == 0, text
    steps = [s for s in read_log(tmp_path / "out" / "episode_0001.jsonl")["steps"] if "phase" in s]
    assert max(step["sensors"]["cube.z"] for step in steps) > 0.06


def test_dynamixel_servos_reach_the_goal_and_get_no_torque_before_a_goal(reach, tmp_path):
    robot = [*servos(reach), f"bundle={reach}"]
    with stand_in(*robot, "randomization=none", cwd=tmp_path):
        status, text = rollout(*robot, "robot.ids.wrist_roll_joint=9", *ONCE, cwd=tmp_path)
        assert status == 2 and "servo 9 of wrist_roll_joint does not answer" in text
        words = ["goal=[1.4,0.8,0.6]", "env.episode_steps=50"]
        status, text = rollout(*robot, *ONCE, *words, cwd=tmp_path)
    assert status == 0 and result(tmp_path)["success_rate"] == 1, text
    starts = {f"position.{joint['name']}": joint["start"] for joint in rig_of(reach)["joints"]}
    assert_within_limits(reach, [starts, *received(tmp_path)], slack=0.002)


def test_the_stand_ins_checksum_is_that_of_the_protocols_example():
    assert crc(bytes.fromhex("fffffd0001030001")).to_bytes(2, "little").hex() == "194e"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["robot=ros"], "Did you mean 'ros2'"),
        (["robot=dynamixel"], "robot.port=DEVICE"),
        (["robot=trifinger"], "needs robot_fingers"),
        (["robot=custom", "robot.driver=nothing:Here"], "No module named 'nothing'"),
        (["guards.sensor_timeout_s=1000"], "between 0.001 and 2"),
        (["robot.engine=ode"], "Valid: mujoco, reference, bullet"),
    ],
)
def test_bad_input_gets_one_line(reach, tmp_path, words, message):
    done = command("rollout", f"bundle={reach}", *words, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())
