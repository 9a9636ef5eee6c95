"""The TriFinger platform, through the front end of robot_interfaces."""

import math
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np

from residual_rl.core.errors import RobotFault, UserError, needed
from residual_rl.core.settings import within
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.link import Link
from residual_rl.robot.rig import Rig, joint_channels, pose_channels

TICK_S = 0.001
# The front end's arrays carry no names. This is their documented order.
JOINTS = [f"{link}_{finger}" for finger in (0, 120, 240) for link in ("upper", "middle", "lower")]


@dataclass(frozen=True)
class Settings:
    """conf/robot/trifinger.yaml has the values and meanings."""

    name: str
    frontend: Literal["real", "simulation", "stand_in"]
    socket: str
    gains: Literal["trained", "platform"] = "trained"
    min_confidence: float = within(0.0, 1.0, default=0.75)


class TriFingerRobot(Robot):
    """The real back end repeats an action until the next. The simulated one steps once for each."""

    fastest_hz = 1.0 / TICK_S

    def __init__(
        self, settings: Settings, rig: Rig, period_s: float, commands: Sequence[str]
    ) -> None:
        self._settings = settings
        self._gains = {}
        # The platform's own gains are much softer than those of its simulator and of training.
        by_position = f"position.{JOINTS[0]}" in commands
        if by_position and settings.gains == "trained" and settings.frontend != "simulation":
            stiffness, damping = np.array([joint.servo for joint in rig.joints]).T
            self._gains = {"position_kp": stiffness, "position_kd": damping}
        self._repeats = round(period_s / TICK_S) if settings.frontend == "simulation" else 1
        self.inputs = pose_channels("cube")
        for joint in JOINTS:
            self.inputs |= joint_channels(joint, "rad")
        units = {"position": "rad", "torque": "N m"}
        self.outputs = {f"{kind}.{joint}": unit for kind, unit in units.items() for joint in JOINTS}
        self._changed_at: dict[str, tuple[float, float]] = {}

    def __enter__(self) -> Self:
        self._connect()
        return self

    def read(self) -> Reading:
        """Return the joints, and the cube's last pose of which the tracker was sure."""
        index = self._frontend.get_current_timeindex()
        joints = self._frontend.get_robot_observation(index)
        camera = self._frontend.get_camera_observation(index)
        cube = camera.object_pose
        # While the tracker is unsure, its filtered pose is the last sure one, which ages.
        sure = cube.confidence >= self._settings.min_confidence
        cube, stamp = (
            (cube, camera.cameras[0].timestamp) if sure else (camera.filtered_object_pose, None)
        )
        pose = [*cube.position, *np.roll(cube.orientation, 1)]
        values = np.r_[pose, np.column_stack([joints.position, joints.velocity]).ravel()].tolist()
        ages = self._age_s("robot", index), self._age_s("camera", stamp)
        # The simulated platform's time passes only when it is commanded, so it is never stale.
        fresh = self._settings.frontend == "simulation"
        return Reading(dict(zip(self.inputs, values, strict=True)), *(() if fresh else ages))

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Append one action. A joint with no position in it gets its torque alone."""
        # To the robot, a position of NaN switches that joint's position loop off.
        torque = np.array([command.get(f"torque.{joint}", 0.0) for joint in JOINTS])
        position = np.array([command.get(f"position.{joint}", np.nan) for joint in JOINTS])
        for _ in range(self._repeats):
            self._frontend.append_desired_action(
                self._action(torque=torque, position=position, **self._gains)
            )
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Set up a simulated platform or a stand-in. The real one is left to the operator."""
        if self._settings.frontend == "simulation":
            self._connect(poses["cube"])
        elif self._settings.frontend == "stand_in":
            self._frontend.reset(seed)
            self._changed_at.clear()
        return self._settings.frontend != "real"

    def _connect(self, cube: Sequence[float] | None = None) -> None:
        kind = self._settings.frontend
        purpose = f"robot.frontend={self._settings.frontend}"
        if kind == "stand_in":
            self._frontend: Any = StandInFrontend(self._settings.socket)
            self._action: Any = SimpleNamespace
            return
        if kind == "real":
            fix = "It comes with the robot's software. To rehearse, use robot.frontend=stand_in"
            self._frontend = needed(
                "robot_fingers", purpose, fix
            ).TriFingerPlatformWithObjectFrontend()
            self._action = needed("robot_interfaces", purpose, fix).trifinger.Action
        else:
            package = needed(
                "trifinger_simulation", purpose, 'Run: pip install "residual-rl[trifinger]"'
            )
            pose = cube and SimpleNamespace(position=cube[:3], orientation=np.roll(cube[3:], -1))
            self._frontend = package.TriFingerPlatform(initial_object_pose=pose)
            self._action = self._frontend.Action
        # There is no observation before an action. So one tick goes without torque, and the next
        # action holds the fingers where they are.
        frontend = self._frontend
        here = frontend.get_robot_observation(frontend.append_desired_action(self._action()))
        frontend.append_desired_action(self._action(position=here.position))

    def _age_s(self, source: str, stamp: float | None) -> float:
        newest, changed_at = self._changed_at.get(source, (-math.inf, -math.inf))
        if stamp is not None and stamp > newest:
            self._changed_at[source] = stamp, (changed_at := time.monotonic())
        return time.monotonic() - changed_at


class StandInFrontend:
    """The front end's calls, answered by `residual_rl.stand_in` in another process."""

    def __init__(self, path: str) -> None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(path)
        except OSError:
            connection.close()
            raise UserError(
                f"pre-flight: no stand-in listens at {path}. Start one with: "
                "python -m residual_rl.stand_in bundle=BUNDLE robot=trifinger"
            ) from None
        self._link = Link(connection)
        self.reset(None)

    def reset(self, seed: int | None) -> None:
        """Wait for a fresh state, of this seed's episode if one is given."""
        self._link.send(seed=seed)
        while not any("seed" in message for message in self._receive(10.0)):
            pass
        self._state = self._receive(10.0)[-1]

    def append_desired_action(self, action: Any) -> int:
        """Send an action, and return the tick at which it is due."""
        self._link.send(**{name: values.tolist() for name, values in vars(action).items()})
        return self._state["index"] + 1

    def get_current_timeindex(self) -> int:
        """Return the newest tick that has been heard of."""
        self._state = max([self._state, *self._link.receive()], key=lambda state: state["index"])
        return self._state["index"]

    def get_robot_observation(self, index: int) -> Any:
        """Return the newest joint positions and velocities."""
        return SimpleNamespace(position=self._state["position"], velocity=self._state["velocity"])

    def get_camera_observation(self, index: int) -> Any:
        """Return the cube's newest raw and filtered poses, and the cameras' stamps."""
        poses = {
            name: SimpleNamespace(position=at[:3], orientation=np.roll(at[3:], -1), confidence=sure)
            for name, (at, sure) in self._state["poses"].items()
        }
        return SimpleNamespace(
            **poses, cameras=[SimpleNamespace(timestamp=self._state["seen_at"])] * 3
        )

    def _receive(self, wait_s: float) -> list[dict[str, Any]]:
        messages = self._link.receive(wait_s)
        if messages:
            return messages
        raise RobotFault("the stand-in does not answer")
