"""A chain of servos behind a pseudo-terminal, which a driver opens as its serial port."""

import os
import select
import tty
from collections.abc import Iterable, Mapping
from pathlib import Path

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.deploy.stand_ins.server import Server

# With no newer state than this, the servos fall silent.
_SILENT_AFTER_S = 0.05


class TerminalServer(Server):
    """`port` becomes a link to the terminal. A subclass keeps `_state_s` at its newest state."""

    def __init__(self, plant: Plant, port: str, joints: Iterable[str]) -> None:
        super().__init__(plant)
        self._path = Path(port)
        self._index = {joint.name: index for index, joint in enumerate(plant.rig.joints)}
        for name in set(joints) - self._index.keys():
            raise unknown_name("joint of the bundle", name, self._index)
        if os.path.lexists(self._path):
            raise UserError(
                f"{self._path} exists; give robot.port a new name, for a link to the stand-in"
            )
        self._bus, self._terminal = os.openpty()
        tty.setraw(self._terminal)
        self._path.symlink_to(os.ttyname(self._terminal))
        self._pending = b""
        self._state_s = 0.0

    def close(self) -> None:
        """Remove the link to the terminal."""
        self._path.unlink(missing_ok=True)

    def _receive(self, longest_s: float) -> None:
        """Add what comes within this time to `_pending`."""
        if select.select([self._bus], [], [], longest_s)[0]:
            self._pending += os.read(self._bus, 4096)

    def _reply(self, packet: bytes) -> None:
        if self.plant.seconds - self._state_s < _SILENT_AFTER_S:
            os.write(self._bus, packet)

    def _move(self, goals: Mapping[str, float]) -> None:
        if goals:
            self.plant.command(goals)
            self.note(goals)
