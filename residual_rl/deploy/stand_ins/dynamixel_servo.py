"""One X-series servo's control table, as ROBOTIS's e-Manual describes it."""

import struct

from residual_rl.deploy.robots.dynamixel import (
    BUS_WATCHDOG,
    GOAL_POSITION,
    HARDWARE_ERROR,
    HOMING_OFFSET,
    MAX_POSITION,
    ONE_TURN_MODE,
    OPERATING_MODE,
    PRESENT_VELOCITY,
    TICKS,
    TORQUE_ENABLE,
)
from residual_rl.deploy.stand_ins.faults import Quirks

_DATA_RANGE_ERROR = 0x04
_DATA_LIMIT_ERROR = 0x06
_ACCESS_ERROR = 0x07
_ALERT = 0x80
_OVERLOAD = 0x20
_WATCHDOG_FIRED = 0xFF
_WATCHDOG_UNIT_S = 0.02


class Servo:
    """Positions are in ticks. `shaft` is where the joint is, however many turns are counted."""

    def __init__(self, quirks: Quirks) -> None:
        self.table = bytearray(256)
        self.shaft = 0
        self.table[OPERATING_MODE] = quirks.operating_mode
        struct.pack_into("<i", self.table, HOMING_OFFSET, quirks.homing_offset)
        struct.pack_into("<ii", self.table, MAX_POSITION, TICKS - 1, 0)
        self._offset = quirks.homing_offset
        self._extra = TICKS * quirks.turns

    @property
    def goal(self) -> int | None:
        """The shaft's position that the servo drives to, or None without torque."""
        if not self.table[TORQUE_ENABLE]:
            return None
        return struct.unpack_from("<i", self.table, GOAL_POSITION)[0] - self._extra

    @property
    def alert(self) -> int:
        """The bit that every status packet has while there is a hardware error."""
        return _ALERT if self.table[HARDWARE_ERROR] else 0

    def measure(self, shaft: int, speed: int) -> None:
        """Update the present position and velocity."""
        self.shaft = shaft
        struct.pack_into("<ii", self.table, PRESENT_VELOCITY, speed, shaft + self._extra)

    def write(self, address: int, data: bytes) -> int:
        """Store what may be stored, and return the status packet's error number."""
        table = self.table
        one_turn = self.table[OPERATING_MODE] == ONE_TURN_MODE
        if address < TORQUE_ENABLE and table[TORQUE_ENABLE]:
            return _ACCESS_ERROR
        if address == GOAL_POSITION:
            high, low = struct.unpack_from("<ii", table, MAX_POSITION)
            if table[BUS_WATCHDOG] == _WATCHDOG_FIRED:
                return _DATA_RANGE_ERROR
            if one_turn and not low <= int.from_bytes(data, "little", signed=True) <= high:
                return _DATA_LIMIT_ERROR
        if address == BUS_WATCHDOG and table[BUS_WATCHDOG] == _WATCHDOG_FIRED and any(data):
            return _DATA_RANGE_ERROR
        if address == TORQUE_ENABLE and any(data):
            if table[HARDWARE_ERROR]:
                return 0
            if one_turn and not table[TORQUE_ENABLE]:  # the count falls to within one turn
                self._extra = -TICKS * ((self.shaft - self._offset) // TICKS)
                self.measure(self.shaft, 0)
        table[address : address + len(data)] = data
        return 0

    def watch(self, silent_s: float) -> bool:
        """Stop if the bus has been silent for too long. Return whether that happened now."""
        units = self.table[BUS_WATCHDOG]
        if (
            self.goal is None
            or units in (0, _WATCHDOG_FIRED)
            or silent_s <= units * _WATCHDOG_UNIT_S
        ):
            return False
        self.table[BUS_WATCHDOG] = _WATCHDOG_FIRED
        struct.pack_into("<i", self.table, GOAL_POSITION, self.shaft + self._extra)
        return True

    def shut_down(self) -> None:
        """Report an overload, and switch the torque off until a reboot."""
        self.table[HARDWARE_ERROR] = _OVERLOAD
        self.table[TORQUE_ENABLE] = 0
