"""What Dynamixel and Feetech servos share: one serial port, opened through an SDK of one design."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

from residual_rl.core.errors import UserError
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.robot.rig import joint_channels

_TRIES = 3  # a busy computer or bus can lose one reply


class ServoBus(Robot):
    """A subclass speaks one protocol. `ids` has each joint's servo.

    A lost reply leaves the last values, which age.
    """

    def __init__(self, sdk: Any, device: str, baud: int, ids: Mapping[str, int]) -> None:
        self._sdk = sdk
        self._device = device
        self._baud = baud
        self._ids = ids
        self._port = sdk.PortHandler(device)
        self.inputs = {n: u for joint in ids for n, u in joint_channels(joint, "rad").items()}
        self.outputs = {f"position.{joint}": "rad" for joint in ids}
        self._values: dict[str, float] = {}
        self._read_at = -math.inf

    def __enter__(self) -> Self:
        try:
            if not self._port.setBaudRate(self._baud):
                raise UserError(f"the SDK has no baud rate {self._baud}; try 57600 or 1000000")
        except OSError as error:
            raise UserError(
                f"pre-flight: cannot open {self._device} ({error}); check robot.port"
            ) from None
        try:
            for joint in self._ids:
                self._inspect(joint)
            self.fastest_hz = rate_of(self.read)
        except BaseException:
            self._port.closePort()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._port.closePort()

    def _inspect(self, joint: str) -> None:
        """Read a servo's set-up, and refuse one that cannot be driven."""
        raise NotImplementedError

    def _servo_of(self, joint: str) -> str:
        return f"the servo {self._ids[joint]} of {joint}"

    def _table(self, joint: str, size: int, read: Callable[[int, int, int], Any]) -> bytes:
        """Return the start of a servo's table. `read` takes an id, an address and a size."""
        for _ in range(_TRIES):
            self._port.ser.reset_input_buffer()  # a late reply would pass for this one
            data, result, _ = read(self._ids[joint], 0, size)
            if result == self._sdk.COMM_SUCCESS and len(data) >= size:
                return bytes(data)
        raise UserError(
            f"pre-flight: {self._servo_of(joint)} does not answer. "
            "Check its id, baud rate and power"
        )

    def _newest(self, values: dict[str, float]) -> Reading:
        """Return `values` if every servo answered, and otherwise the last that were whole."""
        if len(values) == len(self.inputs):
            self._values = values
            self._read_at = time.monotonic()
        return Reading(dict(self._values), time.monotonic() - self._read_at)


def rate_of(read: Callable[[], object]) -> float:
    """Return how many times a second a robot can be read, from the median of a few."""
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        read()
        seconds.append(time.perf_counter() - started)
    return 1.0 / sorted(seconds)[2]
