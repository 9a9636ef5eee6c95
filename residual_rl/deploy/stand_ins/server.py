"""Keeps a plant at real time, behind a protocol."""

import json
import math
import time
from collections.abc import Mapping
from typing import TextIO

from residual_rl.deploy.stand_ins.faults import Faults, FaultSettings
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot

# After a longer stall than this, the plant does not race to catch up.
_LONGEST_CATCH_UP_S = 0.05


class Server:
    """A subclass speaks one protocol. It passes on what it hears to the plant, and to `note`."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self._record: TextIO | None = None
        self._first_command_s = math.inf

    def listen(self, longest_s: float) -> None:
        """Handle what has come. Wait for it, but no longer than this."""
        raise NotImplementedError

    def publish(self, snapshot: Snapshot) -> None:
        """Make a state of the plant known to the driver."""
        raise NotImplementedError

    def close(self) -> None:
        """Remove whatever the server put in the file system."""

    def begin(self, faults: FaultSettings) -> None:
        """Start the faults that are the robot's own, and not those of its messages."""
        self.plant.block(faults.block)

    def note(self, values: Mapping[str, float]) -> None:
        """Record a command that the robot has accepted."""
        self._first_command_s = min(self._first_command_s, self.plant.seconds)
        if self._record is not None:
            given = {name: value for name, value in values.items() if not math.isnan(value)}
            self._record.write(json.dumps({"seconds": self.plant.seconds, **given}) + "\n")

    def run(self, faults: Faults, seconds: float, record: TextIO | None) -> None:
        """Serve until the plant's time is `seconds`, and write each command to `record`."""
        plant = self.plant
        due = time.monotonic()
        self._record = record
        begun = False
        while plant.seconds < seconds:
            due = max(due + plant.tick_s, time.monotonic() - _LONGEST_CATCH_UP_S)
            self.listen(0.0)
            if not begun and plant.seconds - self._first_command_s >= faults.settings.after_s:
                begun = True
                self.begin(faults.settings)
            for snapshot in faults(plant.tick(), begun):
                self.publish(snapshot)
            while (remaining_s := due - time.monotonic()) > 0:
                self.listen(remaining_s)
