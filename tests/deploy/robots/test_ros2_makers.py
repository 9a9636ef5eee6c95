"""The ROS 2 driver and its presets, against stand-ins that behave as each maker's robot does."""

import subprocess
import sys

import numpy as np
import pytest

from residual_rl import read_log
from tests.deploy.bench import ONCE, random_bundle, received, result, rig_of, rollout, stand_in

UR_JOINTS = [f"{name}_joint" for name in ("shoulder_pan", "shoulder_lift", "elbow")]
UR_JOINTS += [f"wrist_{number}_joint" for number in (1, 2, 3)]
FINGERS = "joints:[panda_finger_joint1,panda_finger_joint2]"
DOOR = ["env.hinge=right", "env.opening=push", "env.episode_steps=150"]


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    return random_bundle(tmp_path_factory.mktemp("door"), "door", {"episode_steps": 110}, 16)


@pytest.fixture(scope="module")
def insertion(tmp_path_factory):
    return random_bundle(tmp_path_factory.mktemp("insertion"), "insert", episodes=16)


@pytest.fixture
def place(tmp_path, network):
    return {"cwd": tmp_path, "network": network}


def readings(folder, *names):
    steps = read_log(folder / "episode_0001.jsonl")["steps"]
    return np.array([[s["sensors"][n] for n in names] for s in steps if s["stage"] == "run"])


def as_a_ur(bundle):
    """Give six of the Fetch's joints a UR's names, and the seventh a controller of its own."""
    ours = [joint["name"] for joint in rig_of(bundle)["joints"]]
    names = [f"robot.joint_names.{a}={b}" for a, b in zip(ours, UR_JOINTS, strict=False)]
    return ["robot=ur", *names, "robot.controllers.rest.topic=rest/joint_trajectory"]


def test_a_ur_has_its_poses_turned_and_its_currents_left_unwatched(push, tmp_path, place):
    robot = [f"bundle={push}", *as_a_ur(push), "robot.namespace=cell"]
    words = [*robot, *ONCE, "env.episode_steps=5"]
    with stand_in(*robot, "randomization=none", **place):
        status, text = rollout(*words, "guards.torque_nm.shoulder_lift_joint=1", **place)
        assert status == 2 and "no torque of shoulder_lift_joint in N m" in text, text
        status, text = rollout(*words, **place)
        assert status == 0, text
    x, y = readings(tmp_path / "out", "object.x", "object.y")[0]
    assert 1.1 < x < 1.6 and 0.5 < y < 1.0  # on the table, and not mirrored through the origin


def test_a_forward_controller_follows_small_steps_and_ignores_jumps(arm, tmp_path, network):
    place = {"cwd": tmp_path, "network": network, "variables": {"RESIDUAL_RL_PROJECT": str(arm)}}
    forward = "topic:/forward/commands,message:positions,joints:[elbow,lift,turn]"
    robot = ["robot=ros2", f"bundle={arm / 'position'}", f"robot.controllers.arm={{{forward}}}"]
    words = [*robot, *ONCE, "guards.speed_share=1"]
    with stand_in(*robot, "randomization=none", **place):
        status, text = rollout(*words, **place)
        assert status == 0 and result(tmp_path)["success_rate"] == 1, text
        steps = read_log(tmp_path / "out/episode_0001.jsonl")["steps"]
        sent = [list(step["sent"].values()) for step in steps if "sent" in step]
        assert np.abs(np.diff(sent, axis=0)).max() > 0.04
        assert received(tmp_path)[-1]["position.lift"] == steps[-1]["sent"]["position.lift"]
        assert "no force or torque is watched" in text
        status, text = rollout(*words, "robot.controllers.arm.rate_hz=0", "out=jumps", **place)
    assert status == 3 and "does not follow" in text, text


def test_a_wrench_has_the_same_sign_and_zero_on_every_robot(insertion, tmp_path, network):
    names = [f"robot.joint_names.{name}=fr3_joint{n}" for n, name in enumerate(UR_JOINTS, 1)]
    six = ",".join(f"fr3_joint{number}" for number in range(1, 7))
    franka = ["robot=franka", *names, f"robot.controllers.arm.joints=[{six}]", "robot.prefix=fr3_"]
    franka += ["robot.controllers.hand.joints=[]", "robot.controllers.hand.message=trajectory"]
    for frame, robot in (("tool0_controller", ["robot=ur"]), ("fr3_hand_tcp", franka)):
        place = {"cwd": tmp_path / frame, "network": network}
        place["cwd"].mkdir()
        robot = [*robot, f"bundle={insertion}"]
        words = [*robot, *ONCE, "env.episode_seconds=0.6"]
        with stand_in(
            *robot, "faults.force_n=6", "faults.after_s=0.1", "randomization=none", **place
        ):
            if "robot=ur" in robot:
                status, text = rollout(*words, **place)
                assert status == 2 and f"robot.sensor_frames.wrench={frame}" in text, text
            status, text = rollout(*words, f"robot.sensor_frames.wrench={frame}", **place)
        assert status == 0, text
        force = readings(place["cwd"] / "out", "force.x", "force.y", "force.z")
        np.testing.assert_allclose(force[0], 0, atol=1)
        np.testing.assert_allclose(np.median(force, axis=0), [0, 0, 6], atol=1)


def finger_goals(folder):
    name = "position.panda_finger_joint1"
    return [command[name] for command in received(folder) if name in command]


def test_frankas_hand_holds_a_handle_of_any_width(door, tmp_path, place):
    robot = ["robot=franka", f"bundle={door}", "robot.prefix=fr3_", *DOOR]
    quirks = ["quirks.camera_frame=true", "quirks.open_loop=true", "randomization=none"]
    with stand_in(*robot, *quirks, **place):
        status, text = rollout(*robot, *ONCE, "guards.speed_share=1", **place)
    assert status == 0 and result(tmp_path)["success_rate"] == 1 and "failed" not in text, text
    goals = finger_goals(tmp_path)
    assert goals[-1] == 0 and len(goals) < 10  # it still grips, and its goals were not streamed


@pytest.mark.parametrize(("kind", "fails"), [("gripper", True), ("parallel_gripper", False)])
def test_a_gripper_actions_result_is_read(door, tmp_path, place, kind, fails):
    robot = ["robot=ros2", f"bundle={door}", *DOOR, "env.episode_steps=70"]
    robot += [f"robot.controllers.hand={{topic:/hand/command,message:{kind},{FINGERS}}}"]
    with stand_in(*robot, "quirks.open_loop=true", "randomization=none", **place):
        status, text = rollout(*robot, *ONCE, "guards.speed_share=1", **place)
    assert status == 0 and text.count("A goal of the gripper /hand/command failed") == fails, text
    assert finger_goals(tmp_path)[-1] == 0


def test_fingers_go_in_a_trajectory_only_if_its_controller_owns_them(door, tmp_path, place):
    robot = ["robot=ros2", f"bundle={door}"]
    with stand_in(*robot, "quirks.fingers_apart=true", **place):
        status, text = rollout(*robot, *ONCE, **place)
    assert status == 2 and "does not list panda_finger_joint1,panda_finger_joint2" in text, text
    assert received(tmp_path) == []


# A node with no port that a peer could guess, as Cyclone DDS makes by default.
UNLISTED_NODE = """
import sys, time
from residual_rl.deploy.robots import ros2_node
ros2_node._PEER = "<Discovery><ParticipantIndex>none</ParticipantIndex></Discovery>"
from residual_rl import api
api.stand_in(bundle=sys.argv[1], robot="ros2", progress=True)
"""


def test_a_robot_that_loopback_cannot_find_is_not_just_called_absent(reach, isolated, place):
    words = [*isolated, sys.executable, "-c", UNLISTED_NODE, reach]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as node:
        try:
            assert any("Ready" in line for line in node.stdout)
            status, text = rollout("robot=ros2", f"bundle={reach}", "robot.connect_s=0.5", **place)
        finally:
            node.kill()
    assert status == 2 and "ROS_LOCALHOST_ONLY=1" in text and "robot.network=all" in text, text
