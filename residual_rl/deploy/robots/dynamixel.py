"""Dynamixel X-series servos in position mode, over Protocol 2.0 with the maker's SDK."""

import math
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from residual_rl.core.errors import RobotFault, UserError, needed, unknown_name
from residual_rl.core.settings import within
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.tasks.rig import joint_channels

# Addresses in a servo's control table. The present position follows the present velocity.
OPERATING_MODE, TORQUE_ENABLE, GOAL_POSITION, PRESENT_VELOCITY = 11, 64, 116, 128
POSITION_MODE = 3
TICKS = 4096
RAD_PER_TICK, RAD_S_PER_UNIT = 2 * math.pi / TICKS, 0.229 * 2 * math.pi / 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    """conf/robot/dynamixel.yaml has the values and meanings."""

    name: str
    port: str | None
    baud: int = within(9600, 4_500_000)
    ids: dict[str, int] = within(0, 252)
    zero_ticks: dict[str, int] = field(default_factory=dict)
    reversed: tuple[str, ...] = ()

    def check(self) -> str:
        """Return the port."""
        if not self.port or not self.ids or len(set(self.ids.values())) < len(self.ids):
            raise UserError(
                "robot=dynamixel needs robot.port=DEVICE, and a different id for each joint, "
                "as in robot.ids.elbow_flex_joint=4"
            )
        for name in {*self.zero_ticks, *self.reversed} - self.ids.keys():
            raise unknown_name("joint among robot.ids", name, self.ids)
        return self.port

    def sign(self, joint: str) -> int:
        return -1 if joint in self.reversed else 1

    def to_angle(self, joint: str, ticks: int) -> float:
        return self.sign(joint) * RAD_PER_TICK * (ticks - self.zero_ticks.get(joint, TICKS // 2))

    def to_ticks(self, joint: str, angle: float) -> int:
        return self.zero_ticks.get(joint, TICKS // 2) + round(
            self.sign(joint) * angle / RAD_PER_TICK
        )


class DynamixelRobot(Robot):
    """The servos get torque with the first command, and keep it when the driver leaves."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._device = settings, settings.check()
        self._sdk = needed(
            "dynamixel_sdk", "robot=dynamixel", 'Run: pip install "residual-rl[dynamixel]"'
        )
        self.inputs = {
            n: u for joint in settings.ids for n, u in joint_channels(joint, "rad").items()
        }
        self.outputs = {f"position.{joint}": "rad" for joint in settings.ids}
        self._values: dict[str, float] = {}
        self._read_at, self._powered = -math.inf, False

    def __enter__(self) -> Self:
        sdk, settings = self._sdk, self._settings
        self._port, self._packets = sdk.PortHandler(self._device), sdk.PacketHandler(2.0)
        try:
            if not self._port.setBaudRate(settings.baud):
                raise UserError(f"the SDK has no baud rate {settings.baud}; try 57600 or 1000000")
        except OSError as error:
            raise UserError(
                f"pre-flight: cannot open {self._device} ({error}); check robot.port"
            ) from None
        self._reader = sdk.GroupSyncRead(self._port, self._packets, PRESENT_VELOCITY, 8)
        for joint, servo in settings.ids.items():
            mode, result, _ = self._packets.read1ByteTxRx(self._port, servo, OPERATING_MODE)
            if result != sdk.COMM_SUCCESS or mode != POSITION_MODE:
                cause = f"is in operating mode {mode}, not 3" if mode else "does not answer"
                raise UserError(
                    f"pre-flight: the servo {servo} of {joint} {cause}. "
                    "Check its id, baud rate, mode and power"
                )
            self._reader.addParam(servo)
        self.fastest_hz = 1.0 / sorted(self._round_trip_s() for _ in range(5))[2]
        return self

    def __exit__(self, *error: object) -> None:
        self._port.closePort()

    def read(self) -> Reading:
        """A lost reply leaves the last values, which age."""
        settings = self._settings
        if self._reader.txRxPacket() == self._sdk.COMM_SUCCESS:
            for joint, servo in settings.ids.items():
                words = (self._reader.getData(servo, PRESENT_VELOCITY + at, 4) for at in (0, 4))
                speed, ticks = struct.unpack("<ii", struct.pack("<II", *words))
                self._values[f"position.{joint}"] = settings.to_angle(joint, ticks)
                self._values[f"velocity.{joint}"] = settings.sign(joint) * RAD_S_PER_UNIT * speed
            self._read_at = time.monotonic()
        return Reading(dict(self._values), time.monotonic() - self._read_at)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        settings = self._settings
        ticks = {
            joint: min(max(settings.to_ticks(joint, command[f"position.{joint}"]), 0), TICKS - 1)
            for joint in settings.ids
        }
        self._write_all(GOAL_POSITION, {joint: struct.pack("<i", t) for joint, t in ticks.items()})
        if not self._powered:  # only now, or a servo would leap to its last goal
            self._write_all(TORQUE_ENABLE, dict.fromkeys(ticks, b"\x01"))
            self._powered = True
        return {f"position.{joint}": settings.to_angle(joint, t) for joint, t in ticks.items()}

    def _write_all(self, address: int, data: Mapping[str, bytes]) -> None:
        size = len(next(iter(data.values())))
        writer = self._sdk.GroupSyncWrite(self._port, self._packets, address, size)
        for joint, value in data.items():
            writer.addParam(self._settings.ids[joint], list(value))
        if (result := writer.txPacket()) != self._sdk.COMM_SUCCESS:
            raise RobotFault(f"writing to the servos failed: {self._packets.getTxRxResult(result)}")

    def _round_trip_s(self) -> float:
        started = time.monotonic()
        self.read()
        return time.monotonic() - started
