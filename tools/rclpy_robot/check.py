"""Takes bundles onto the rclpy robot, and checks what each end saw. tools/test_with_rclpy runs it.

Usage: check.py PYTHON_WITH_RCLPY FOLDER
"""

import contextlib
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl import api, read_log

# A shared machine stalls, and speed is not what is checked here.
PATIENT = ["guards.sensor_timeout_s=1", "guards.pose_timeout_s=1.5", "guards.latency_s=0.6"]
DOOR = ["env.hinge=right", "env.opening=push", "env.episode_steps=60", "guards.speed_share=1"]
FINGERS = ["fr3_finger_joint1", "fr3_finger_joint2"]
# The peers that Fast DDS asks are on this machine, and it uses no multicast.
LOCAL = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp"}


def bring_up_loopback() -> None:
    """Refuse to go on in any network that has more than that."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("error: this network has more than loopback; run tools/test_with_rclpy")
    set_flags = 0x8914
    up_and_running = 0x41
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH22x", b"lo", up_and_running))


def bundle_of(task: str) -> tuple[str, dict[str, Any]]:
    """Return an untrained bundle's folder, and its rig."""
    few = {"episodes": 2, "final_episodes": 2}
    run = api.train(env=task, steps=0, evaluation=few, threads=1, out=f"{task}_run")
    api.export(run=run, episodes=16, threads=1, out=task)
    return task, json.loads(Path(task, "manifest.json").read_text())["rig"]


@contextlib.contextmanager
def robot(python: str, **description: Any) -> Iterator[dict[str, int]]:
    """Run the node. Yield a dictionary that holds its counts once the block has ended.

    The description has the node's `namespace`, its `joint_states` and `wrench` topics, the arm's
    `controller`, the task's `frame`, the start of all `joints`, the names in the `arm` and of the
    `fingers`, and the places of the `objects`.
    """
    Path("robot.json").write_text(json.dumps(description))
    words = [
        python,
        str(Path(__file__).resolve().with_name("robot.py")),
        "robot.json",
        "report.json",
    ]
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd()), **LOCAL}
    environment["AMENT_PREFIX_PATH"] = str(Path(python).parents[1])
    report: dict[str, int] = {}
    with subprocess.Popen(words, env=environment, stdout=subprocess.PIPE, text=True) as node:
        try:
            expect("the node starts", any("Ready" in line for line in node.stdout or ()))
            yield report
        finally:
            node.terminate()
    report |= json.loads(Path("report.json").read_text())
    print(f"The node received: {report}")


def rollout(out: str, *words: str, status: int = 0) -> str:
    """Run the command, and return what it printed."""
    command = [sys.executable, "-m", "residual_rl.rollout", "operator=false", *PATIENT, *words]
    command += ["robot.rmw=fastrtps", "robot.domain=0", f"out={out}"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    expect(f"{out} exits with {status}", done.returncode == status, done.stdout)
    return done.stdout


def expect(claim: str, holds: object, detail: object = "") -> None:
    """Print a check, and end the program if it fails."""
    if not holds:
        sys.exit(f"FAILED: {claim}\n{detail}")
    print(f"ok: {claim}", flush=True)


def first_reading(out: str, *names: str) -> list[float]:
    """Return these inputs at the first step of the first episode."""
    steps = read_log(Path(out, "episode_0001.jsonl"))["steps"]
    sensors = next(step["sensors"] for step in steps if step["stage"] == "run")
    return [sensors[name] for name in names]


def where_the_handle_starts(bundle: str) -> list[float]:
    """Return its place in a simulated episode, so that the base goes for it and grips."""
    options = {"hinge": "right", "opening": "push", "episode_steps": 1}
    api.rollout(bundle=bundle, env=options, episodes=1, randomization="none", out="simulated")
    log = read_log(Path("simulated", "episode_0001.jsonl"))
    seen = dict(zip(log["observation_units"], log["steps"][0]["observation"], strict=True))
    return [seen[f"handle_position.{axis}"] for axis in "xyz"]


def check_franka(python: str) -> None:
    """The door through all three stages, then with the other gripper actions."""
    bundle, rig = bundle_of("door")
    handle = where_the_handle_starts(bundle)
    description = {
        "namespace": "cell",
        "joint_states": "franka/joint_states",
        "wrench": "franka_robot_state_broadcaster/external_wrench_in_stiffness_frame",
        "controller": "fr3_arm_controller",
        "frame": "fr3_link0",
        "joints": {j["name"].replace("panda_", "fr3_"): j["start"] for j in rig["joints"]},
        "arm": [f"fr3_joint{number}" for number in range(1, 8)],
        "fingers": FINGERS,
        "objects": {"handle": handle},
    }
    franka = [
        f"bundle={bundle}",
        "robot=franka",
        "robot.namespace=cell",
        "robot.prefix=fr3_",
        *DOOR,
    ]
    with robot(python, **description) as report:
        text = rollout("shadow", *franka, "mode=shadow", "episodes=1")
        text += rollout("ramp", *franka, "mode=ramp", "episodes=1", "ramp_seconds=1")
        text += rollout("ab", *franka, "mode=ab", "episodes=2")
    expect("the A/B test has a verdict", Path("ab", "verdict.json").is_file())
    expect("every trajectory is taken", report["trajectories"] > 200 and "dropped" not in report)
    expect("each episode's grasp holds", report["grasp succeeded"] >= 4 and "failed" not in text)
    seen = first_reading("shadow", "handle.x", "handle.y", "handle.z", "handle.qw", "force.z")
    expect("a pose comes through /tf_static", np.allclose(np.abs(seen[3]), 1), seen)
    expect("its place is the true one", np.allclose(seen[:3], handle), seen)
    expect("the wrench is tared", abs(seen[4]) < 1e-6, seen)

    hand = "robot.controllers.hand"
    once = [*franka, "mode=shadow", "episodes=1"]
    command = [f"{hand}.topic=franka_gripper/gripper_action", f"{hand}.message=gripper"]
    parallel = [f"{hand}.topic=parallel/gripper_cmd", f"{hand}.message=parallel_gripper"]
    efforts = "{topic:effort_controller/commands,message:efforts,joints:[fr3_joint1]}"
    with robot(python, **description) as report:
        text = rollout("gripper_command", *once, *command)
        expect("a failed GripperCommand is reported", "gripper_action failed" in text, text)
        text = rollout("parallel", *once, *parallel, f"robot.controllers.effort={efforts}")
        expect("a ParallelGripperCommand that stalls is a grip", "failed" not in text, text)
        names = (
            f"robot.joint_names.{j['name']}={j['name'].replace('panda_', 'fr3_')}"
            for j in rig["joints"]
        )
        plain = ["robot=ros2", "robot.namespace=cell", "robot.joint_states=franka/joint_states"]
        plain += ["robot.controllers.arm.topic=fr3_arm_controller/joint_trajectory", *names]
        text = rollout("fingers_in_the_arm", f"bundle={bundle}", *plain, status=2)
        expect("fingers are kept out of the arm's trajectory", "If it does own" not in text, text)
        expect("the refusal names them", ",".join(FINGERS) in text, text)
    expect("the parallel gripper stalled", report["parallel aborted"] >= 1)
    expect("switch_controller is served", report["switches"] == 1)


def check_ur(python: str) -> None:
    """The insertion, in small steps to a forward controller."""
    bundle, rig = bundle_of("insert")
    joints = {joint["name"]: joint["start"] for joint in rig["joints"]}
    description = {
        "namespace": "",
        "joint_states": "joint_states",
        "wrench": "force_torque_sensor_broadcaster/wrench",
        "controller": "forward_position_controller",
        "frame": "base_link",
        "joints": joints | {"wrist_3_joint": joints["wrist_3_joint"] + 0.6},
        "arm": list(joints),
        "fingers": [],
        "objects": {},
    }
    ur = [
        f"bundle={bundle}",
        "robot=ur",
        "robot.address=127.0.0.1",
        "robot.sensor_frames.wrench=tool",
    ]
    quick = [
        "guards.speed_share=1",
        "guards.homing_share=0.25",
        "env.episode_seconds=1",
        "episodes=1",
    ]
    with robot(python, **description) as report:
        efforts = "{topic:effort_controller/commands,message:efforts,joints:[elbow_joint]}"
        rollout("ur", *ur, *quick, f"robot.controllers.effort={efforts}")
    expect("a service answers soon after connecting", report["switches"] == 1)
    steps = read_log(Path("ur", "episode_0001.jsonl"))["steps"]
    sent = [list(step["sent"].values()) for step in steps if "sent" in step]
    expect("it ignores none of the driver's steps", "dropped" not in report, report)
    expect("those are finer than the loop's", report["positions"] > 2 * len(sent), report)


if __name__ == "__main__":
    bring_up_loopback()
    os.chdir(sys.argv[2])
    check_franka(sys.argv[1])
    check_ur(sys.argv[1])
    print("All checks passed.")
