"""Dynamixel X-series servos in their position modes, over Protocol 2.0 with the maker's SDK."""

import functools
import math
import struct
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from residual_rl.core.errors import RobotFault, UserError, needed, unknown_name
from residual_rl.core.progress import say
from residual_rl.core.settings import within
from residual_rl.deploy.robot import Reading
from residual_rl.deploy.robots.servo_bus import ServoBus

# Addresses in a servo's control table. The present position follows the present velocity.
DRIVE_MODE = 10
OPERATING_MODE = 11
HOMING_OFFSET = 20
MAX_POSITION = 48
TORQUE_ENABLE = 64
HARDWARE_ERROR = 70
BUS_WATCHDOG = 98
GOAL_POSITION = 116
PRESENT_VELOCITY = 128
ONE_TURN_MODE = 3
MULTI_TURN_MODES = (4, 5)
_REVERSE, _SLAVE, _ALERT = 0x01, 0x02, 0x80  # bits of the drive mode, and of a status packet
_HARDWARE_ERRORS = {
    0x01: "input voltage",
    0x04: "overheating",
    0x08: "encoder",
    0x10: "electrical shock",
    0x20: "overload",
}
_WATCHDOG_UNIT_S = 0.02
_LONGEST_WATCHDOG = 127
_MOST_TICKS, _LARGEST_OFFSET = 1_048_575, 1024  # a larger offset is ignored in one-turn mode
TICKS = 4096
RAD_PER_TICK = 2 * math.pi / TICKS
RAD_S_PER_UNIT = 0.229 * 2 * math.pi / 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    """conf/robot/dynamixel.yaml has the values and meanings."""

    name: str
    port: str | None
    baud: int = within(9600, 4_500_000)
    ids: dict[str, int] = within(0, 252)
    zero_ticks: dict[str, int] = field(default_factory=dict)
    reversed: tuple[str, ...] = ()
    watchdog_s: float = within(0.02, 2.54, default=0.3)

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
        """Return -1 for a servo that counts against its joint, and otherwise 1."""
        return -1 if joint in self.reversed else 1

    def to_angle(self, joint: str, ticks: int) -> float:
        """Return a servo's position as its joint's angle, in radians."""
        return self.sign(joint) * RAD_PER_TICK * (ticks - self.zero_ticks.get(joint, TICKS // 2))

    def to_ticks(self, joint: str, angle: float) -> int:
        """Return a joint's angle as its servo's position."""
        return self.zero_ticks.get(joint, TICKS // 2) + round(
            self.sign(joint) * angle / RAD_PER_TICK
        )


class DynamixelRobot(ServoBus):
    """The servos get torque with the first command, and keep it when the driver leaves.

    From then until a stop, their own watchdog halts them if the bus falls silent.
    """

    def __init__(self, settings: Settings, period_s: float) -> None:
        self._settings = settings
        device = settings.check()
        sdk = needed(
            "dynamixel_sdk", "robot=dynamixel", 'Run: pip install "residual-rl[dynamixel]"'
        )
        super().__init__(sdk, device, settings.baud, settings.ids)
        self._packets = sdk.PacketHandler(2.0)
        self._spoke_at = -math.inf
        self._reader = sdk.GroupSyncRead(self._port, self._packets, PRESENT_VELOCITY, 8)
        for servo in settings.ids.values():
            self._reader.addParam(servo)
        self._powered = self._watched = False
        self._watchdog_s = max(settings.watchdog_s, 3 * period_s)
        self._goal_ranges: dict[str, tuple[int, int]] = {}
        self._turn_starts: dict[str, int] = {}

    def read(self) -> Reading:
        """Ask every servo at once for its position and speed."""
        settings = self._settings
        values = {}
        self._speak()
        # GroupSyncRead's own receiving drops each reply's error byte, which holds the alert.
        self._reader.txPacket()
        alerts = []
        for joint, servo in settings.ids.items():
            data, result, error = self._packets.readRx(self._port, servo, 8)
            if result != self._sdk.COMM_SUCCESS or len(data) != 8:
                break
            if error & _ALERT:
                alerts.append(joint)
            speed, ticks = struct.unpack("<ii", bytes(data))
            # Without torque a servo counts whole turns, which it drops when its torque comes on.
            if not self._powered and (start := self._turn_starts.get(joint)) is not None:
                ticks = start + (ticks - start) % TICKS
            values[f"position.{joint}"] = settings.to_angle(joint, ticks)
            values[f"velocity.{joint}"] = settings.sign(joint) * RAD_S_PER_UNIT * speed
        for joint in alerts:
            errors = self._packets.read1ByteTxRx(self._port, settings.ids[joint], HARDWARE_ERROR)[0]
            raise RobotFault(self._hardware_error(joint, errors))
        return self._newest(values)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Send goals, rounded to ticks, under the bus watchdog. The first switches torque on."""
        settings = self._settings
        ticks = {}
        for joint, (low, high) in self._goal_ranges.items():
            ticks[joint] = min(
                max(settings.to_ticks(joint, command[f"position.{joint}"]), low), high
            )
        self._speak()
        if not self._watched:  # a watchdog that has fired refuses goals until it is cleared
            self._set_watchdog(0)
            self._set_watchdog(
                min(math.ceil(self._watchdog_s / _WATCHDOG_UNIT_S), _LONGEST_WATCHDOG)
            )
        self._write_all(GOAL_POSITION, {joint: struct.pack("<i", t) for joint, t in ticks.items()})
        if not self._powered:  # only now, or a servo would leap to its last goal
            self._write_all(TORQUE_ENABLE, dict.fromkeys(ticks, b"\x01"))
            self._powered = True
        return {f"position.{joint}": settings.to_angle(joint, t) for joint, t in ticks.items()}

    def stop(self) -> None:
        """Let the servos go on to their holding goals, and leave them usable by others."""
        self._speak()
        self._set_watchdog(0)

    def _inspect(self, joint: str) -> None:
        settings = self._settings
        which = self._servo_of(joint)
        read = functools.partial(self._packets.readTxRx, self._port)
        table = self._table(joint, HARDWARE_ERROR + 1, read)
        if table[HARDWARE_ERROR]:
            raise UserError(f"pre-flight: {self._hardware_error(joint, table[HARDWARE_ERROR])}")
        mode = table[OPERATING_MODE]
        if mode not in (ONE_TURN_MODE, *MULTI_TURN_MODES):
            raise UserError(f"pre-flight: {which} is in operating mode {mode}; set it to 3, 4 or 5")
        if table[DRIVE_MODE] & _SLAVE:
            raise UserError(f"pre-flight: {which} is a slave, and takes no goals; use its master")
        (offset,) = struct.unpack_from("<i", table, HOMING_OFFSET)
        self._goal_ranges[joint] = -_MOST_TICKS, _MOST_TICKS
        if mode == ONE_TURN_MODE:
            offset = offset if abs(offset) <= _LARGEST_OFFSET else 0
            high, low = struct.unpack_from("<ii", table, MAX_POSITION)
            self._goal_ranges[joint] = low, high
            ends = settings.to_angle(joint, low), settings.to_angle(joint, high)
            self.limits = {**self.limits, f"position.{joint}": (min(ends), max(ends))}
            if not table[TORQUE_ENABLE]:
                self._turn_starts[joint] = offset
        if offset or table[DRIVE_MODE] & _REVERSE:
            way = "in reverse" if table[DRIVE_MODE] & _REVERSE else "forwards"
            say(
                f"Note that {which} counts {way}, with a homing offset of {offset}. "
                "robot.zero_ticks and robot.reversed apply on top of that"
            )

    def _hardware_error(self, joint: str, bits: int) -> str:
        causes = ", ".join(name for bit, name in _HARDWARE_ERRORS.items() if bits & bit)
        return (
            f"{self._servo_of(joint)} reports a hardware error "
            f"({causes or 'of no known kind'}). Remove the cause, then switch it off and on"
        )

    def _speak(self) -> None:
        """Note a packet. After a silence, such as at a prompt, the watchdog may have fired."""
        self._port.is_using = False  # the SDK leaves it set if an exception cuts a read short
        last = self._spoke_at
        self._spoke_at = time.monotonic()
        if self._spoke_at - last > self._watchdog_s / 2:
            self._watched = False

    def _set_watchdog(self, units: int) -> None:
        self._write_all(BUS_WATCHDOG, dict.fromkeys(self._settings.ids, bytes([units])))
        self._watched = bool(units)

    def _write_all(self, address: int, data: Mapping[str, bytes]) -> None:
        size = len(next(iter(data.values())))
        writer = self._sdk.GroupSyncWrite(self._port, self._packets, address, size)
        for joint, value in data.items():
            writer.addParam(self._settings.ids[joint], list(value))
        result = writer.txPacket()
        if result != self._sdk.COMM_SUCCESS:
            raise RobotFault(f"writing to the servos failed: {self._packets.getTxRxResult(result)}")
