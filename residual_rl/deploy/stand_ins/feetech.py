"""A chain of Feetech STS3215 servos, as LeRobot leaves them after its calibration.

The packets follow the maker's SDK, and the registers LeRobot's table of the STS series. Nothing
here is taken from our driver.
"""

import struct

from residual_rl.deploy.robots.feetech import Settings
from residual_rl.deploy.stand_ins.faults import FaultSettings, Quirks
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.terminal import TerminalServer
from residual_rl.storage.motor_calibration import TICKS, Motor

_HEADER = b"\xff\xff"
_EVERY_SERVO = 0xFE
_PING = 0x01
_READ = 0x02
_WRITE = 0x03
_SYNC_READ = 0x82
_SYNC_WRITE = 0x83
FIRMWARE = 0
MODEL = 3
ID = 5
LIMITS = 9
PHASE = 18
GAINS = 21
HOMING_OFFSET = 31
MODE = 33
TORQUE = 40
GOAL = 42
LOCK = 55
POSITION = 56
STATUS = 65
_READ_ONLY = {*range(ID), *range(POSITION, 80)}
_COUNTS_TURNS = 0x10
_OVERLOAD = 0x20
_SPEED_STEP = 50  # ticks a second


def encoded(value: int, sign_bit: int) -> int:
    """Return a number as sign and magnitude."""
    return abs(value) | (value < 0) << sign_bit


def decoded(word: int, sign_bit: int) -> int:
    """Undo `encoded`."""
    return (word & (1 << sign_bit) - 1) * (-1 if word >> sign_bit & 1 else 1)


class Servo:
    """One servo's registers. `shaft` is the encoder's own count, before the homing offset."""

    def __init__(self, motor: Motor, quirks: Quirks) -> None:
        self.table = table = bytearray(256)
        table[FIRMWARE : FIRMWARE + 2] = (3, 10)
        table[GAINS : GAINS + 2] = (16, 32)
        table[ID] = motor.id
        table[LOCK] = 1
        table[MODE] = quirks.servo_mode
        table[PHASE] = 0x0C | _COUNTS_TURNS * quirks.counts_turns
        offset = encoded(motor.homing_offset + quirks.homing_offset, 11)
        struct.pack_into("<H", table, MODEL, 777)
        struct.pack_into("<H", table, HOMING_OFFSET, offset)
        struct.pack_into("<HH", table, LIMITS, motor.range_min, motor.range_max)
        self._has_goal = False

    @property
    def goal(self) -> int | None:
        """The shaft's count that the servo drives to, or None without torque."""
        if not self.table[TORQUE] or self.table[MODE]:
            return None
        low, high = struct.unpack_from("<HH", self.table, LIMITS)
        return min(max(self._signed(GOAL, 15), low), high) + self._signed(HOMING_OFFSET, 11)

    def measure(self, shaft: int, speed: float) -> None:
        """Update the present position and speed. The first position is also the first goal."""
        position = shaft - self._signed(HOMING_OFFSET, 11)
        position = encoded(position if self.table[PHASE] & _COUNTS_TURNS else position % TICKS, 15)
        stepped = encoded(_SPEED_STEP * round(speed / _SPEED_STEP), 15)
        struct.pack_into("<HH", self.table, POSITION, position, stepped)
        if not self._has_goal:
            self._has_goal = True
            struct.pack_into("<H", self.table, GOAL, position)

    def write(self, address: int, data: bytes) -> None:
        """Store what may be stored. The lock only decides whether that outlasts a power cut."""
        for at, value in enumerate(data[: len(self.table) - address], address):
            if at not in _READ_ONLY and not (at == TORQUE and self.table[STATUS]):
                self.table[at] = value

    def overload(self) -> None:
        """Report an overload, and switch the torque off."""
        self.table[STATUS] = _OVERLOAD
        self.table[TORQUE] = 0

    def _signed(self, address: int, sign_bit: int) -> int:
        return decoded(struct.unpack_from("<H", self.table, address)[0], sign_bit)


class FeetechServer(TerminalServer):
    """The calibration file says where each joint's range lies on its servo's encoder."""

    def __init__(self, plant: Plant, settings: Settings, quirks: Quirks) -> None:
        rig = plant.rig.for_drivers()
        port, self._motors = settings.check(rig)
        super().__init__(plant, port, self._motors)
        self._scales = {j.name: self._motors[j.name].scale("ticks", j) for j in rig.joints}
        self._servos = {motor.id: Servo(motor, quirks) for motor in self._motors.values()}

    def listen(self, longest_s: float) -> None:
        """Obey each whole packet whose checksum holds."""
        self._receive(longest_s)
        while (start := self._pending.find(_HEADER)) >= 0 and len(self._pending) >= start + 4:
            end = start + 4 + self._pending[start + 3]
            if len(self._pending) < end:
                break
            body = self._pending[start + 2 : end]
            self._pending = self._pending[end:]
            if len(body) >= 4 and sum(body) & 0xFF == 0xFF:
                self._obey(body[0], body[2], body[3:-1])

    def publish(self, snapshot: Snapshot) -> None:
        """Update the servos' registers."""
        self._state_s = snapshot.seconds
        for joint, motor in self._motors.items():
            scale = self._scales[joint]
            index = self._index[joint]
            shaft = round(scale.value(snapshot.position[index])) + motor.homing_offset
            self._servos[motor.id].measure(shaft, snapshot.velocity[index] / scale.per_unit)

    def begin(self, faults: FaultSettings) -> None:
        """With `shut_down`, the first servo also overloads."""
        super().begin(faults)
        if faults.shut_down:
            next(iter(self._servos.values())).overload()

    def _obey(self, servo: int, instruction: int, data: bytes) -> None:
        address, size = data.ljust(2, b"\0")[:2]
        addressed = list(self._servos) if servo == _EVERY_SERVO else [servo]
        if instruction == _PING:
            self._answer(addressed, 0, 0)
        elif instruction in (_READ, _SYNC_READ):
            self._answer([servo] if instruction == _READ else list(data[2:]), address, size)
        elif instruction == _WRITE:
            self._store(dict.fromkeys(addressed, data[1:]), address)
            self._answer([servo], 0, 0)
        elif instruction == _SYNC_WRITE:
            starts = range(2, len(data), size + 1)
            self._store({data[at]: data[at + 1 : at + 1 + size] for at in starts}, address)

    def _store(self, values: dict[int, bytes], address: int) -> None:
        goals = {}
        for joint, motor in self._motors.items():
            if motor.id in values:
                servo = self._servos[motor.id]
                written = values[motor.id]
                servo.write(address, written)
                moves = {TORQUE, GOAL} & set(range(address, address + len(written)))
                if moves and servo.goal is not None:
                    ticks = servo.goal - motor.homing_offset
                    goals[f"position.{joint}"] = self._scales[joint].angle(ticks)
        self._move(goals)

    def _answer(self, servos: list[int], address: int, size: int) -> None:
        for servo in filter(self._servos.__contains__, servos):
            table = self._servos[servo].table
            data = table[address : address + min(size, 250)]
            body = bytes([servo, len(data) + 2, table[STATUS], *data])
            self._reply(_HEADER + body + bytes([~sum(body) & 0xFF]))
