"""A chain of Dynamixel X-series servos behind a pseudo-terminal, speaking Protocol 2.0."""

import struct

from residual_rl.deploy.robots import dynamixel as table
from residual_rl.deploy.stand_ins.dynamixel_servo import Servo
from residual_rl.deploy.stand_ins.faults import FaultSettings, Quirks
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.terminal import TerminalServer

_HEADER = b"\xff\xff\xfd\x00"
_STUFFED = b"\xff\xff\xfd\xfd"
_READ = 0x02
_WRITE = 0x03
_STATUS = 0x55
_SYNC_READ = 0x82
_SYNC_WRITE = 0x83


def crc(data: bytes) -> int:
    """CRC-16 with the polynomial 0x8005."""
    value = 0
    for byte in data:
        value ^= byte << 8
        for _ in range(8):
            value = ((value << 1) ^ (0x8005 if value & 0x8000 else 0)) & 0xFFFF
    return value


class DynamixelServer(TerminalServer):
    """`robot.port` becomes a link to the terminal."""

    def __init__(self, plant: Plant, settings: table.Settings, quirks: Quirks) -> None:
        super().__init__(plant, settings.check(), settings.ids)
        self._servos = {servo: Servo(quirks) for servo in settings.ids.values()}
        self._settings = settings
        self._heard_s = 0.0

    def listen(self, longest_s: float) -> None:
        """Obey each whole packet whose checksum holds."""
        self._receive(longest_s)
        while (start := self._pending.find(_HEADER)) >= 0 and len(self._pending) >= start + 7:
            end = start + 7 + struct.unpack_from("<H", self._pending, start + 5)[0]
            if len(self._pending) < end:
                break
            packet = self._pending[start:end]
            self._pending = self._pending[end:]
            if len(packet) >= 12 and struct.pack("<H", crc(packet[:-2])) == packet[-2:]:
                self._obey(packet[4], packet[7], packet[8:-2].replace(_STUFFED, _STUFFED[:3]))

    def publish(self, snapshot: Snapshot) -> None:
        """Update the servos' control tables, and let their watchdogs fire."""
        settings = self._settings
        self._state_s = snapshot.seconds
        for joint, servo in settings.ids.items():
            index = self._index[joint]
            speed = round(settings.sign(joint) * snapshot.velocity[index] / table.RAD_S_PER_UNIT)
            ticks = settings.to_ticks(joint, snapshot.position[index])
            self._servos[servo].measure(ticks, speed)
        silent_s = self.plant.seconds - self._heard_s
        fired = [n for n, servo in self._servos.items() if servo.watch(silent_s)]
        if fired:
            self._drive(fired)

    def begin(self, faults: FaultSettings) -> None:
        """With `shut_down`, the first servo also overloads."""
        super().begin(faults)
        if faults.shut_down:
            next(iter(self._servos.values())).shut_down()

    def _obey(self, servo: int, instruction: int, data: bytes) -> None:
        address, size = struct.unpack_from("<HH", data.ljust(4, b"\0"))
        self._heard_s = self.plant.seconds
        if instruction in (_READ, _SYNC_READ):
            for one in [servo] if instruction == _READ else data[4:]:
                if one in self._servos:
                    self._answer(one, 0, bytes(self._servos[one].table[address : address + size]))
        elif instruction == _WRITE and servo in self._servos:
            self._answer(servo, self._store({servo: data[2:]}, address), b"")
        elif instruction == _SYNC_WRITE:
            starts = range(4, len(data), size + 1)
            self._store({data[at]: data[at + 1 : at + 1 + size] for at in starts}, address)

    def _store(self, values: dict[int, bytes], address: int) -> int:
        known = values.keys() & self._servos.keys()
        errors = {servo: self._servos[servo].write(address, values[servo]) for servo in known}
        if address in (table.GOAL_POSITION, table.TORQUE_ENABLE):
            self._drive([servo for servo, error in errors.items() if not error])
        return max(errors.values(), default=0)

    def _drive(self, servos: list[int]) -> None:
        goals = {
            f"position.{joint}": self._settings.to_angle(joint, goal)
            for joint, servo in self._settings.ids.items()
            if servo in servos and (goal := self._servos[servo].goal) is not None
        }
        self._move(goals)

    def _answer(self, servo: int, error: int, data: bytes) -> None:
        body = bytes([_STATUS, error | self._servos[servo].alert]) + data
        body = body.replace(_STUFFED[:3], _STUFFED)
        packet = _HEADER + struct.pack("<BH", servo, len(body) + 2) + body
        self._reply(packet + struct.pack("<H", crc(packet)))
