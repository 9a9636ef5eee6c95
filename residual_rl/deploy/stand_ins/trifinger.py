"""A TriFinger back end: it runs at 1 kHz, and repeats the last action until the next one comes."""

import select
import socket
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robots.link import Link
from residual_rl.deploy.robots.trifinger import JOINTS, TICK_S, Settings
from residual_rl.deploy.stand_ins.faults import Quirks
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.server import Server

# The real platform's position gains, and what its safety damping has over the simulator's.
_DEFAULT_GAINS = {"position_kp": 9.0, "position_kd": 0.01}
_MORE_DAMPING = 0.01
# The tracker's confidence in a cube that it sees and in one that it has lost. Below the threshold
# its filtered pose is the last good one, whose confidence fades with each frame.
_SEEN = 0.9
_LOST = 0.1
_THRESHOLD = 0.75
_FADING = 0.9


class TriFingerServer(Server):
    """`robot.socket` is where the driver's front end finds it."""

    def __init__(self, plant: Plant, settings: Settings, quirks: Quirks) -> None:
        super().__init__(plant)
        if [joint.name for joint in plant.rig.joints] != JOINTS:
            raise UserError("robot=trifinger needs a bundle of the trifinger task")
        self._path = Path(settings.socket)
        self._door = socket.socket(socket.AF_UNIX)
        if self._path.exists():
            raise UserError(f"{self._path} exists; remove it, or choose another robot.socket")
        self._door.bind(settings.socket)
        self._door.listen(1)
        self._link: Link | None = None
        self._seen_at = -1.0
        plant.damping = _MORE_DAMPING
        self._poses: dict[str, tuple[list[float], float]] = {}

    def listen(self, longest_s: float) -> None:
        """Accept a front end, and take its actions and resets."""
        if self._link is None:
            if select.select([self._door], [], [], longest_s)[0]:
                self._link = Link(self._door.accept()[0])
            return
        try:
            for message in self._link.receive(longest_s):
                if "seed" not in message:
                    self._apply(message)
                    continue
                if message["seed"] is not None:
                    self.plant.reset(message["seed"])
                self._link.send(**message)
        except RobotFault:
            self._link = None

    def publish(self, snapshot: Snapshot) -> None:
        """Send the state to the front end, unless that has fallen behind."""
        if snapshot.seen_at != self._seen_at:
            self._seen_at = snapshot.seen_at
            cube = snapshot.poses["cube"]
            pose = cube.tolist(), _SEEN if cube[:3].any() else _LOST
            last, confidence = self._poses.get("filtered_object_pose", pose)
            filtered = pose if pose[1] >= _THRESHOLD else (last, _FADING * confidence)
            self._poses = {"object_pose": pose, "filtered_object_pose": filtered}
        if self._link is not None:
            self._link.offer(
                index=round(snapshot.seconds / TICK_S),
                position=snapshot.position.tolist(),
                velocity=snapshot.velocity.tolist(),
                poses=self._poses,
                seen_at=snapshot.seen_at,
            )

    def close(self) -> None:
        """Remove the socket."""
        self._door.close()
        self._path.unlink(missing_ok=True)

    def _apply(self, action: dict[str, Any]) -> None:
        gains = (action.pop(name, [usual] * len(JOINTS)) for name, usual in _DEFAULT_GAINS.items())
        self.plant.gains = np.array(list(gains))
        values = {
            f"{kind}.{joint}": value
            for kind in action
            for joint, value in zip(JOINTS, action[kind], strict=True)
        }
        self.plant.command(values)
        self.note(values)
