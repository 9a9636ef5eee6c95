"""Frames, names and steps of the ROS 2 driver, against hand calculations."""

import itertools
import time

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from residual_rl import RobotFault, UserError
from residual_rl.config import catalog
from residual_rl.deploy.robots import robot_settings
from residual_rl.deploy.robots import ros2_messages as ros
from residual_rl.deploy.robots.ros2_frames import Frames
from residual_rl.deploy.robots.ros2_names import resolved
from residual_rl.deploy.robots.ros2_sensors import SENSOR_TOPICS
from residual_rl.deploy.robots.ros2_stream import TargetStream
from residual_rl.robot.rig import Joint, Rig

HALF = 0.5**0.5
WRENCH, IMU, ODOMETRY = SENSOR_TOPICS
UR_IGNORES_RAD = 20.0 * 0.002


def settings(name="ros2", **changes):
    return robot_settings(
        catalog.composed("rollout", [f"robot={name}"], {"robot": changes})["robot"]
    )


def header(frame):
    return ros.Header(ros.Time(0, 0), frame)


def stamped(frame, at=(1, 0, 0)):
    return ros.PoseStamped(header(frame), ros.Pose(ros.Point(*at), ros.Quaternion(0, 0, 0, 1)))


def link(parent, child, at=(0, 0, 0), turn=(0, 0, 0, 1)):
    transform = ros.Transform(ros.Vector3(*at), ros.Quaternion(*turn))
    return ros.TransformStamped(header(parent), child, transform)


def frames_with(*links, **changes):
    frames = Frames(settings(**changes))
    frames.add(ros.TFMessage(list(links)))
    return frames


@pytest.mark.parametrize(("frame", "x"), [(None, 1.0), ("table", 0.5)])
def test_a_pose_is_brought_from_its_frame_into_the_tasks(frame, x):
    frames = frames_with(
        link("world", "mast", (0, 0, 2)),
        link("mast", "camera", (1, 0, 0), (0, 0, HALF, HALF)),
        link("world", "table", (0.5, 0, 0)),
        frame=frame,
    )
    pose = frames.pose("cube", stamped("camera"))
    np.testing.assert_allclose(pose, [x, 1, 2, HALF, 0, 0, HALF], atol=1e-12)


@pytest.mark.parametrize("frame", [None, "base_link"])
def test_a_universal_robots_base_is_half_a_circle_from_its_base_link(frame):
    links = link("world", "base_link"), link("base_link", "base", turn=(0, 0, 1, 0))
    pose = frames_with(*links, frame=frame).pose("cube", stamped("base", (0.4, 0.1, 0.2)))
    np.testing.assert_allclose(np.abs(pose[3:]), [0, 0, 0, 1], atol=1e-12)
    np.testing.assert_allclose(pose[:3], [-0.4, -0.1, 0.2])


@pytest.mark.parametrize("frame", ["", "map", "odom", "base", "base_link", "fr3_link0", "broken"])
@pytest.mark.parametrize("offset", [[0, 0, 0], [0.1, 0, 0]])
def test_no_frame_is_the_tasks_by_its_name(frame, offset):
    broken = link("world", "broken", turn=(0, 0, 0, 0))
    with pytest.raises(RobotFault, match=rf"set robot\.frame={frame}"):
        frames_with(broken, pose_offset=offset).pose("cube", stamped(frame))
    assert frames_with(frame=frame).pose("cube", stamped(frame))[:3] == [1, 0, 0]


def test_sensors_are_brought_into_the_frame_in_which_the_task_has_them():
    # The sensor is 0.1 m along the flange's z, and its x points along the flange's y.
    frames = frames_with(link("flange", "sensor", (0, 0, 0.1), (0, 0, HALF, HALF)))
    transform = frames.between("sensor", "flange", "", "")
    along_x = ros.Vector3(10, 0, 0)
    none = ros.Vector3(0, 0, 0)

    wrench = ros.WrenchStamped(header("sensor"), ros.Wrench(along_x, none))
    assert list(WRENCH.values(wrench, transform).values()) == pytest.approx([0, 10, 0, -1, 0, 0])

    # Spinning about the flange's y, a point 0.1 m below the still sensor moves along -x.
    twist = ros.TwistWithCovariance(ros.Twist(none, along_x), [0] * 36)
    odometry = ros.Odometry(header("odom"), "sensor", None, twist)
    assert list(ODOMETRY.values(odometry, transform).values()) == pytest.approx([-1, 0, 0])

    flange = Rotation.from_rotvec([0.3, -0.2, 0.5])
    turn = ros.Quaternion(*(flange * Rotation.from_rotvec([0, 0, np.pi / 2])).as_quat())
    imu = ros.Imu(header("sensor"), turn, [0] * 9, along_x, [0] * 9, none, [-1] * 9)
    expected = [*flange.as_quat(scalar_first=True), 0, 10, 0]
    assert list(IMU.values(imu, transform).values()) == pytest.approx(expected)


def rig_with(*names):
    ends = {"low": -1, "high": 1, "start": 0, "max_speed": 1}
    return Rig(joints=tuple(Joint(name=name, simulated=name, **ends) for name in names))


PANDA = [f"panda_joint{number}" for number in range(1, 8)]


@pytest.mark.parametrize("prefix", [None, "fr3_"])
def test_a_preset_takes_a_namespace_and_the_robots_prefix(prefix):
    rig = rig_with("panda_finger_joint1", *PANDA)
    whole = resolved(settings("franka", namespace="/left/", prefix=prefix), rig)
    start = prefix or "panda_"
    arm, hand = whole.groups(rig)
    assert arm.topic == f"/left/{start}arm_controller/joint_trajectory"
    assert arm.joints[6] == whole.ros_names(rig)["panda_joint7"] == f"{start}joint7"
    assert (hand.topic, hand.joints) == ("/left/franka_gripper", (f"{start}finger_joint1",))
    assert (whole.frame, whole.controller_manager) == (f"{start}link0", "/left/controller_manager")
    assert list(resolved(settings("franka"), rig_with(*PANDA)).controllers) == ["arm"]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ur", {}, r"robot\.joint_names\.panda_joint1=shoulder_pan_joint"),
        ("franka", {"address": '"/><x'}, "host name"),
        ("franka", {"sensor_frames": {"wrenhc": "a"}}, "Did you mean 'wrench'"),
        ("franka", {"wrench_sign": 2}, "Valid: 1, -1"),
        ("ur", {"controllers": {"arm": {"rate_hz": 1}}}, "from 100 to 1000"),
    ],
)
def test_a_presets_bad_settings_are_refused(name, changes, message):
    with pytest.raises(UserError, match=message):
        resolved(settings(name, **changes), rig_with(*PANDA))


def test_a_joint_that_no_controller_drives_is_refused():
    rig = rig_with(*PANDA, "jaw")
    with pytest.raises(UserError, match="takes positions for 'jaw'"):
        resolved(settings("franka"), rig).groups(rig)


def test_a_stream_reaches_any_target_in_small_steps_and_then_falls_silent():
    sent = [[0.0] * 3]
    stream = TargetStream(sent.append, 1000, 0.01)
    for target in np.random.default_rng(0).uniform(-0.3, 0.3, (8, 3)).tolist():
        stream.follow(target, [0.0] * 3)
        time.sleep(0.005)
    stream.finish()
    count = len(sent)
    time.sleep(0.02)
    stream.close()
    assert len(sent) == count and sent[-1] == target
    assert (
        max(np.abs(np.subtract(*pair)).max() for pair in itertools.pairwise(sent)) < UR_IGNORES_RAD
    )


def test_a_stream_does_not_send_a_joint_back_that_was_moved_at_rest():
    sent = []
    stream = TargetStream(sent.append, 1000, 0.01)
    stream.follow([0.0, 0.0], [0.0, 0.0])
    stream.finish()
    sent.clear()
    stream.follow([1.01, 0.0], [1.0, -0.05])  # the second only sags under its load
    stream.close()
    assert all(first >= 1.0 and second == 0.0 for first, second in sent) and sent
