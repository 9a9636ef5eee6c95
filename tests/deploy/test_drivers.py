"""Where the makers' software differs from the obvious, against stand-ins that behave as it does."""

import struct

import numpy as np
import pytest

from residual_rl import UserError, read_log
from residual_rl.config import catalog
from residual_rl.config.experiment import open_bundle
from residual_rl.deploy.robots import robot_settings
from residual_rl.deploy.robots import ros2_messages as ros
from residual_rl.deploy.robots.dynamixel import DynamixelRobot
from residual_rl.deploy.stand_ins.dynamixel import DynamixelServer
from residual_rl.deploy.stand_ins.dynamixel_servo import Servo
from residual_rl.deploy.stand_ins.faults import Quirks
from residual_rl.deploy.stand_ins.plant import Plant
from tests.deploy.bench import (
    ONCE,
    PATIENT,
    received,
    result,
    rig_of,
    rollout,
    served,
    servos,
    stand_in,
    start,
    wait_for_steps,
)
from tests.support import stand_in_settings, wait_until

FAR = ["goal=[1.25,0.85,0.65]", "env.episode_steps=50"]


def ros2_settings(**changes):
    return robot_settings({**catalog.read("robot", "ros2"), **changes})


def test_the_shell_names_the_domain_and_the_middleware(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "42")
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_cyclonedds_cpp")
    assert (ros2_settings().domain_id, ros2_settings().middleware) == (42, "cyclonedds")
    assert ros2_settings(domain=0).domain_id == 0
    monkeypatch.setenv("RMW_IMPLEMENTATION", "rmw_zenoh_cpp")
    with pytest.raises(UserError, match="does not speak DDS"):
        assert ros2_settings().middleware


def test_cyclonedds_uri_applies_only_once_the_network_is_allowed(reach, tmp_path, network):
    variables = {"CYCLONEDDS_URI": f"file://{tmp_path}/absent.xml"}
    place = {"cwd": tmp_path, "network": network, "variables": variables}
    words = ["robot=ros2", f"bundle={reach}", "robot.connect_s=0.1"]
    assert "nothing answers" in rollout(*words, **place)[1]
    status, text = rollout(*words, "robot.network=all", **place)
    assert status == 2 and "check CYCLONEDDS_URI" in text


def test_a_gripper_goal_has_the_bytes_that_each_middleware_expects():
    goal = bytes(range(16)) + struct.pack("<dd", 0.02, 30.0)
    fields = {"goal_id": bytes(range(16)), "command": ros.GripperCommand(0.02, 30.0)}
    for header, first in (({}, b""), ({"client": 7, "number": 9}, struct.pack("<Qq", 7, 9))):
        request = ros.service_types("GripperCommand_SendGoal", bool(header))[0](**header, **fields)
        assert request.serialize(use_version_2=False)[4:] == first + goal


def test_an_inactive_controller_is_refused_and_the_active_one_named(reach, tmp_path, network):
    robot = ["robot=ros2", f"bundle={reach}"]
    with stand_in(
        *robot, "quirks.inactive=[joint_trajectory_controller]", cwd=tmp_path, network=network
    ):
        status, text = rollout(*robot, *ONCE, cwd=tmp_path, network=network)
    assert status == 2 and "joint_trajectory_controller is not active" in text, text
    assert "Active: joint_state_broadcaster" in text and not (tmp_path / "out").exists()


def test_a_simulators_slow_clock_is_not_stale(reach, tmp_path, network):
    robot = ["robot=ros2", f"bundle={reach}"]
    with stand_in(
        *robot, "quirks.clock_rate=0.2", "randomization=none", cwd=tmp_path, network=network
    ):
        status, text = rollout(*robot, *ONCE, *FAR, cwd=tmp_path, network=network)
    assert status == 0 and result(tmp_path)["success_rate"] == 1, text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("block=[elbow_flex_joint]", "elbow_flex_joint does not follow"),
        ("freeze=true", "stale"),  # old values under new stamps, as joint_state_publisher gives
        ("shut_down=true", "is not active"),
        ("force_n=150", "force reads 150 N"),
    ],
)
def test_a_ros2_robots_fault_stops_it(reach, tmp_path, network, fault, cause):
    robot = ["robot=ros2", f"bundle={reach}", "robot.wrench=/wrench"]
    faults = [f"faults.{fault}", "faults.after_s=0.15", "randomization=none"]
    with stand_in(*robot, *faults, cwd=tmp_path, network=network):
        status, text = rollout(*robot, *ONCE, *FAR, cwd=tmp_path, network=network)
    assert status == 3 and cause in text, text


@pytest.mark.parametrize("rmw", ["fastrtps", "cyclonedds"])
def test_a_torque_policy_switches_to_efforts_and_back_to_hold(arm, tmp_path, network, rmw):
    place = {"cwd": tmp_path, "network": network, "variables": {"RESIDUAL_RL_PROJECT": str(arm)}}
    efforts = "topic:/effort_controller/commands,message:efforts,joints:[elbow,lift,turn]"
    robot = ["robot=ros2", f"bundle={arm / 'torque'}", f"robot.rmw={rmw}"]
    robot += [f"robot.controllers.effort={{{efforts}}}"]
    with stand_in(*robot, **place):
        status, text = rollout(*robot, *ONCE, "guards.speed_share=1", **place)
        assert status == 0, text
        *_, final, stop = read_log(tmp_path / "out/episode_0001.jsonl")["steps"]
        held = stop["sent"]["position.lift"]
        wait_until(lambda: received(tmp_path)[-1].get("position.lift") == held)
    first = read_log(tmp_path / "out/episode_0001.jsonl")["steps"][0]["observation"]
    distances = [
        np.linalg.norm(np.subtract(o[-3:], o[-6:-3])) for o in (first, final["observation"])
    ]
    assert distances[1] < distances[0] / 2
    assert sum("torque.lift" in command for command in received(tmp_path)) >= 40


def test_a_servo_counts_turns_until_its_torque_comes_on_and_halts_on_silence():
    servo = Servo(stand_in_settings(Quirks, "quirks", turns=1, homing_offset=100))
    servo.measure(150, 0)
    assert struct.unpack_from("<i", servo.table, 132) == (4246,)
    assert servo.write(116, struct.pack("<i", 4246)) == 0x06  # beyond its position limit
    servo.write(116, struct.pack("<i", 900)), servo.write(98, b"\x05"), servo.write(64, b"\x01")
    assert struct.unpack_from("<i", servo.table, 132) == (150,) and servo.goal == 900
    assert not servo.watch(0.09) and servo.watch(0.11) and servo.goal == 150
    assert servo.write(116, struct.pack("<i", 900)) == 0x04


@pytest.mark.parametrize(
    "quirks", [["quirks.turns=-1", "quirks.homing_offset=300"], ["quirks.operating_mode=5"]]
)
def test_no_servo_swings_at_its_first_goal(reach, tmp_path, quirks):
    robot = [*servos(reach), f"bundle={reach}"]
    with stand_in(*robot, *quirks, "randomization=none", cwd=tmp_path):
        status, text = rollout(*robot, *ONCE, *FAR, cwd=tmp_path)
    assert status == 0 and result(tmp_path)["success_rate"] == 1, text
    for joint in rig_of(reach)["joints"]:
        assert abs(received(tmp_path)[0][f"position.{joint['name']}"] - joint["start"]) < 0.07
    assert ("homing offset of 300" in text) == (len(quirks) == 2)


def test_a_servos_alert_stops_the_robot_and_refuses_the_next_run(reach, tmp_path):
    robot = [*servos(reach), f"bundle={reach}"]
    with stand_in(*robot, "faults.shut_down=true", "faults.after_s=0.2", cwd=tmp_path):
        for expected in (3, 2):
            status, text = rollout(*robot, *FAR, f"out={expected}", cwd=tmp_path)
            assert status == expected and "hardware error (overload)" in text, text


def test_the_driver_sets_each_servos_watchdog_to_the_stated_silence(reach, tmp_path):
    bundle, experiment = open_bundle(reach)
    rig = bundle.manifest.rig
    ids = {joint.name: number for number, joint in enumerate(rig.driven, 1)}
    bus = {"port": str(tmp_path / "bus"), "ids": ids}
    settings = robot_settings(catalog.read("robot", "dynamixel") | bus)
    quirks = stand_in_settings(Quirks, "quirks")
    server = DynamixelServer(Plant(experiment, rig, "mujoco"), settings, quirks)
    with served(server), DynamixelRobot(settings, 0.04) as robot:
        values = robot.read().values
        robot.write({name: values[name] for name in robot.outputs})
        robot.read()  # the bus answers in order, so the write has arrived
        registers = {servo.table[98] for servo in server._servos.values()}
    assert registers == {15}  # 0.3 s, in the maker's units of 20 ms


def has_halted(commands):
    """Whether the servos took new goals after a silence, which is timed on the plant's clock."""
    *_, last, halt = commands
    return halt.pop("seconds") - last.pop("seconds") >= 0.29 and halt != last


def test_the_servos_halt_by_themselves_when_the_process_is_killed(reach, tmp_path):
    robot = [*servos(reach), f"bundle={reach}"]
    with stand_in(*robot, "quirks.servo_lag_s=0.2", "randomization=none", cwd=tmp_path):
        with start(
            "rollout", *robot, *ONCE, *FAR, *PATIENT, "operator=false", cwd=tmp_path
        ) as process:
            wait_for_steps(tmp_path / "out")
            process.kill()
        wait_until(lambda: has_halted(received(tmp_path)))
        status, text = rollout(*robot, *FAR, "episodes=1", "out=again", cwd=tmp_path)
    assert status == 0 and "base: success" in text, text  # it clears their error


def test_trifinger_keeps_the_last_sure_pose_and_stops_when_that_is_old(trifinger, tmp_path):
    robot = ["robot=trifinger", f"bundle={trifinger}"]
    faults = ["faults.lose_objects=true", "faults.after_s=0.1", "randomization=none"]
    with stand_in(*robot, *faults, cwd=tmp_path):
        words = ["robot.frontend=stand_in", "guards.pose_timeout_s=0.4"]
        status, text = rollout(*robot, *words, *ONCE, cwd=tmp_path)
    assert status == 3 and "poses are stale" in text, text
    steps = read_log(tmp_path / "out/episode_0001.jsonl")["steps"]
    assert min(step["sensors"]["cube.z"] for step in steps if "sensors" in step) > 0.02
