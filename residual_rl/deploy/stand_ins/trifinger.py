"""A TriFinger back end: it runs at 1 kHz, and repeats the last action until the next one comes."""

import select
import socket
from pathlib import Path

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robots.link import Link
from residual_rl.deploy.robots.trifinger import JOINTS, TICK_S, Settings
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.server import Server


class TriFingerServer(Server):
    def __init__(self, plant: Plant, settings: Settings) -> None:
        super().__init__(plant)
        if [joint.name for joint in plant.rig.joints] != JOINTS:
            raise UserError("robot=trifinger needs a bundle of the trifinger task")
        self._path, self._door = Path(settings.socket), socket.socket(socket.AF_UNIX)
        if self._path.exists():
            raise UserError(f"{self._path} exists; remove it, or choose another robot.socket")
        self._door.bind(settings.socket)
        self._door.listen(1)
        self._link: Link | None = None

    def listen(self, longest_s: float) -> None:
        if self._link is None:
            if select.select([self._door], [], [], longest_s)[0]:
                self._link = Link(self._door.accept()[0])
            return
        try:
            for message in self._link.receive(longest_s):
                if "seed" not in message:
                    values = {
                        f"{k}.{j}": v
                        for k in message
                        for j, v in zip(JOINTS, message[k], strict=True)
                    }
                    self.command(values)
                    continue
                if message["seed"] is not None:
                    self.plant.reset(message["seed"])
                self._link.send(**message)
        except RobotFault:
            self._link = None

    def publish(self, snapshot: Snapshot) -> None:
        if self._link is not None:
            self._link.offer(
                index=round(snapshot.seconds / TICK_S),
                position=snapshot.position.tolist(),
                velocity=snapshot.velocity.tolist(),
                cube=snapshot.poses["cube"].tolist(),
                seen_at=snapshot.seen_at,
            )

    def close(self) -> None:
        self._door.close()
        self._path.unlink(missing_ok=True)
