"""The TriFinger platform, through the front end of robot_interfaces."""

import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np

from residual_rl.core.errors import RobotFault, UserError, needed
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.link import Link
from residual_rl.tasks.rig import joint_channels, pose_channels

TICK_S = 0.001
# The front end's arrays carry no names. This is their documented order.
JOINTS = [f"{link}_{finger}" for finger in (0, 120, 240) for link in ("upper", "middle", "lower")]


@dataclass(frozen=True)
class Settings:
    name: str
    frontend: Literal["real", "simulation", "stand_in"]
    socket: str


class TriFingerRobot(Robot):
    """The real back end repeats an action until the next. The simulated one steps once for each."""

    fastest_hz = 1.0 / TICK_S

    def __init__(self, settings: Settings, period_s: float) -> None:
        self._settings = settings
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
        index = self._frontend.get_current_timeindex()
        joints = self._frontend.get_robot_observation(index)
        camera = self._frontend.get_camera_observation(index)
        pose = [*camera.object_pose.position, *np.roll(camera.object_pose.orientation, 1)]
        values = np.r_[pose, np.column_stack([joints.position, joints.velocity]).ravel()].tolist()
        ages = self._age_s("robot", index), self._age_s("camera", camera.cameras[0].timestamp)
        # The simulated platform's time passes only when it is commanded, so it is never stale.
        fresh = self._settings.frontend == "simulation"
        return Reading(dict(zip(self.inputs, values, strict=True)), *(() if fresh else ages))

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        # To the robot, a position of NaN switches that joint's position loop off.
        torque = np.array([command.get(f"torque.{joint}", 0.0) for joint in JOINTS])
        position = np.array([command.get(f"position.{joint}", np.nan) for joint in JOINTS])
        for _ in range(self._repeats):
            self._frontend.append_desired_action(self._action(torque=torque, position=position))
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        if self._settings.frontend == "simulation":
            self._connect(poses["cube"])
        elif self._settings.frontend == "stand_in":
            self._frontend.reset(seed)
            self._changed_at.clear()
        return self._settings.frontend != "real"

    def _connect(self, cube: Sequence[float] | None = None) -> None:
        kind, purpose = self._settings.frontend, f"robot.frontend={self._settings.frontend}"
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

    def _age_s(self, source: str, stamp: float) -> float:
        if source not in self._changed_at or stamp > self._changed_at[source][0]:
            self._changed_at[source] = stamp, time.monotonic()
        return time.monotonic() - self._changed_at[source][1]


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
        self._link.send(seed=seed)
        while not any("seed" in message for message in self._receive(10.0)):
            pass
        self._state = self._receive(10.0)[-1]

    def append_desired_action(self, action: Any) -> int:
        self._link.send(torque=action.torque.tolist(), position=action.position.tolist())
        return self._state["index"] + 1

    def get_current_timeindex(self) -> int:
        self._state = max([self._state, *self._link.receive()], key=lambda state: state["index"])
        return self._state["index"]

    def get_robot_observation(self, index: int) -> Any:
        return SimpleNamespace(position=self._state["position"], velocity=self._state["velocity"])

    def get_camera_observation(self, index: int) -> Any:
        cube, stamp = self._state["cube"], SimpleNamespace(timestamp=self._state["seen_at"])
        pose = SimpleNamespace(position=cube[:3], orientation=np.roll(cube[3:], -1))
        return SimpleNamespace(object_pose=pose, cameras=[stamp] * 3)

    def _receive(self, wait_s: float) -> list[dict[str, Any]]:
        if messages := self._link.receive(wait_s):
            return messages
        raise RobotFault("the stand-in does not answer")
