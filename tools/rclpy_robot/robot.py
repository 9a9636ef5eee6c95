"""A robot as a plain rclpy node, which shares no code with residual_rl.

Its joints go to their targets with a short lag, and nothing else moves. It reads what it is to be
from a JSON file, and writes what it received to another when it is ended.

Usage: robot.py DESCRIPTION REPORT
"""

import collections
import json
import signal
import sys
from pathlib import Path
from typing import Any

import rclpy
from control_msgs.action import GripperCommand, ParallelGripperCommand
from control_msgs.msg import JointTrajectoryControllerState
from controller_manager_msgs.srv import SwitchController
from franka_msgs.action import Grasp, Move
from geometry_msgs.msg import PoseStamped, TransformStamped, WrenchStamped
from rclpy.action import ActionServer
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory

TICK_S = 0.01
OBJECT_HALF_WIDTH_M = 0.012
IGNORED_STEP_RAD = 0.04


class Robot(Node):
    """The description's keys are listed in check.py."""

    def __init__(self, about: dict[str, Any]) -> None:
        super().__init__("robot", namespace=about["namespace"])
        self.about = about
        self.positions = dict(about["joints"])
        self.targets = dict(about["joints"])
        self.report = collections.Counter[str]()
        self.states = self.create_publisher(JointState, about["joint_states"], 10)
        self.wrench = self.create_publisher(WrenchStamped, about["wrench"], qos_profile_sensor_data)
        self.poses = {
            name: self.create_publisher(PoseStamped, f"/{name}/pose", qos_profile_sensor_data)
            for name in about["objects"]
        }
        self.publish_transform()
        controller = about["controller"]
        self.description = None
        if controller == "forward_position_controller":
            self.create_subscription(Float64MultiArray, f"{controller}/commands", self.step, 1000)
        else:
            self.create_subscription(
                JointTrajectory, f"{controller}/joint_trajectory", self.follow, 10
            )
            self.description = self.create_publisher(
                JointTrajectoryControllerState, f"{controller}/controller_state", 10
            )
        self.create_subscription(Float64MultiArray, "effort_controller/commands", print, 10)
        self.create_service(SwitchController, "controller_manager/switch_controller", self.switch)
        self.actions = [
            ActionServer(self, Move, "franka_gripper/move", self.move),
            ActionServer(self, Grasp, "franka_gripper/grasp", self.grasp),
            ActionServer(self, GripperCommand, "franka_gripper/gripper_action", self.command),
            ActionServer(self, ParallelGripperCommand, "parallel/gripper_cmd", self.parallel),
        ]
        self.create_timer(TICK_S, self.tick)

    def publish_transform(self) -> None:
        """The frame `base` is half a circle about z from the task's."""
        link = TransformStamped(child_frame_id="base")
        link.header.frame_id = self.about["frame"]
        link.transform.rotation.z = 1.0
        link.transform.rotation.w = 0.0
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_publisher(TFMessage, "/tf_static", latched).publish(
            TFMessage(transforms=[link])
        )

    def tick(self) -> None:
        """Move the joints, and publish everything."""
        for name, target in self.targets.items():
            self.positions[name] += 0.6 * (target - self.positions[name])
        names = sorted(self.positions)
        state = JointState(name=names, position=[self.positions[name] for name in names])
        state.header.stamp = self.get_clock().now().to_msg()
        self.states.publish(state)

        wrench = WrenchStamped()
        wrench.header.stamp = state.header.stamp
        wrench.header.frame_id = "tool"
        wrench.wrench.force.z = 30.0  # its offset
        self.wrench.publish(wrench)

        for name, (x, y, z) in self.about["objects"].items():
            seen = PoseStamped()
            seen.header.stamp = state.header.stamp
            seen.header.frame_id = "base"
            seen.pose.position.x = -x
            seen.pose.position.y = -y
            seen.pose.position.z = z
            seen.pose.orientation.z = -1.0
            seen.pose.orientation.w = 0.0
            self.poses[name].publish(seen)
        if self.description:
            own = JointTrajectoryControllerState(joint_names=self.about["arm"])
            own.reference.positions = [self.targets[name] for name in self.about["arm"]]
            self.description.publish(own)

    def follow(self, message: Any) -> None:
        """Take a trajectory's last point, unless joint_trajectory_controller would drop it."""
        point = message.points[-1]
        if sorted(message.joint_names) != sorted(self.about["arm"]) or any(point.velocities):
            self.report["dropped"] += 1
            return
        self.targets.update(zip(message.joint_names, point.positions, strict=True))
        self.report["trajectories"] += 1

    def step(self, message: Any) -> None:
        """Take positions, unless a Universal Robots arm would ignore them."""
        wanted = dict(zip(self.about["arm"], message.data, strict=True))
        step = max(abs(wanted[name] - self.targets[name]) for name in wanted)
        if step > IGNORED_STEP_RAD:
            self.report["dropped"] += 1
            return
        self.targets.update(wanted)
        self.report["positions"] += 1

    def switch(self, request: Any, response: Any) -> Any:
        """Agree to a request that asks for the arm's controller."""
        response.ok = list(request.activate_controllers) == [self.about["controller"]]
        response.message = "as asked"
        self.report["switches"] += response.ok
        return response

    def close_to(self, position: float) -> float:
        """Send the fingers there, and return where the object between them lets them go."""
        reached = max(position, OBJECT_HALF_WIDTH_M)
        self.targets.update(dict.fromkeys(self.about["fingers"], reached))
        self.positions.update(dict.fromkeys(self.about["fingers"], reached))
        self.tick()
        return reached

    def end(self, goal: Any, name: str, succeeded: bool) -> bool:
        """Count a goal, and give it its status."""
        self.report[f"{name} {'succeeded' if succeeded else 'aborted'}"] += 1
        (goal.succeed if succeeded else goal.abort)()
        return succeeded

    def move(self, goal: Any) -> Any:
        """franka_msgs/Move."""
        wanted = goal.request.width / 2
        return Move.Result(success=self.end(goal, "move", self.close_to(wanted) == wanted))

    def grasp(self, goal: Any) -> Any:
        """franka_msgs/Grasp."""
        asked = goal.request
        width = 2 * self.close_to(0.0)
        held = asked.width - asked.epsilon.inner < width < asked.width + asked.epsilon.outer
        return Grasp.Result(success=self.end(goal, "grasp", held and asked.force > 0))

    def command(self, goal: Any) -> Any:
        """control_msgs/GripperCommand, with Franka's tolerance."""
        wanted = goal.request.command.position
        held = 2 * abs(self.close_to(wanted) - wanted) < 0.005
        return GripperCommand.Result(reached_goal=self.end(goal, "command", held))

    def parallel(self, goal: Any) -> Any:
        """control_msgs/ParallelGripperCommand, which aborts when it stalls."""
        (wanted,) = goal.request.command.position
        reached = self.close_to(wanted)
        arrived = self.end(goal, "parallel", reached == wanted)
        state = JointState(position=[reached], effort=[1.0])
        return ParallelGripperCommand.Result(state=state, stalled=not arrived, reached_goal=arrived)


def main(description: str, report: str) -> None:
    """Serve until SIGTERM."""
    ended: list[bool] = []
    signal.signal(signal.SIGTERM, lambda *_: ended.append(True))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    robot = Robot(json.loads(Path(description).read_text()))
    executor = rclpy.get_global_executor()
    executor.add_node(robot)
    print("Ready", flush=True)
    while not ended:
        executor.spin_once(timeout_sec=0.1)
    Path(report).write_text(json.dumps(robot.report))


if __name__ == "__main__":
    main(*sys.argv[1:])
