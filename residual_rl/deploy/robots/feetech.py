"""Feetech STS servos, as in the SO-100 and SO-101, through the maker's SDK."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from residual_rl.core.errors import RobotFault, UserError, needed
from residual_rl.core.progress import say
from residual_rl.core.settings import within
from residual_rl.deploy.robot import Reading
from residual_rl.deploy.robots.servo_bus import ServoBus
from residual_rl.robot.rig import Rig
from residual_rl.storage.motor_calibration import WHERE, Motor, motors_of

# Addresses in a servo's table. The speed follows the position, and the upper limit the lower.
_MODEL = 3
_LIMITS = 9
_PHASE = 18
_GAIN = 21
_HOMING_OFFSET = 31
_MODE = 33
_TORQUE = 40
_POSITION = 56
_STATUS = 65
_MODELS = {777: "STS3215", 2825: "STS3250"}
_COUNTS_TURNS = 0x10  # a bit of the phase
_OVERLOAD = 0x20
_ERRORS = {1: "voltage", 2: "angle sensor", 4: "overheating", 8: "current", _OVERLOAD: "overload"}
# What LeRobot sets, and so what a recording was made with. A speed of 0 is no limit.
_USUAL_GAIN = 16
_ACCELERATION = 254
_SPEED = 0
_SET_UP = "Connect to the arm with LeRobot once, which sets that"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """conf/robot/feetech.yaml has the values and meanings."""

    name: str
    port: str | None
    calibration: str | None
    baud: int = within(4800, 1_000_000)

    def check(self, rig: Rig) -> tuple[str, dict[str, Motor]]:
        """Return the port, and the motor of each of the rig's joints."""
        if not self.port or not self.calibration:
            raise UserError(
                f"robot=feetech needs robot.port=DEVICE and robot.calibration=FILE. {WHERE}"
            )
        return self.port, motors_of(self.calibration, rig.joints)


class FeetechRobot(ServoBus):
    """The servos get torque with the first command, and keep it when the driver leaves.

    They have no watchdog. If this process dies, they hold their last goals.
    """

    def __init__(self, settings: Settings, rig: Rig) -> None:
        sdk = needed("scservo_sdk", "robot=feetech", 'Run: pip install "residual-rl[feetech]"')
        if not hasattr(sdk, "sms_sts"):
            raise UserError(
                "scservo_sdk is LeRobot's feetech-servo-sdk here, and not the maker's "
                "ftservo-python-sdk. Beside LeRobot, use robot=lerobot"
            )
        device, self._motors = settings.check(rig)
        super().__init__(sdk, device, settings.baud, {n: m.id for n, m in self._motors.items()})
        self._packets = sdk.sms_sts(self._port)
        self._powered = False
        self._scales = {j.name: self._motors[j.name].scale("ticks", j) for j in rig.joints}
        self._grips = {joint.name for joint in rig.joints if joint.grips}
        self.limits = {
            f"position.{joint.name}": self._motors[joint.name].limits(joint) for joint in rig.joints
        }

    def read(self) -> Reading:
        """Ask every servo at once for its position and speed."""
        packets = self._packets
        values = {}
        self._port.is_using = False  # the SDK leaves it set if an exception cuts a read short
        reader = self._sdk.GroupSyncRead(packets, _POSITION, 4)
        for servo in self._ids.values():
            reader.addParam(servo)
        reader.txRxPacket()
        for joint, servo in self._ids.items():
            answered, errors = reader.isAvailable(servo, _POSITION, 4)
            if answered:
                self._check(joint, errors, RobotFault)
                ticks, speed = (
                    packets.scs_tohost(reader.getData(servo, _POSITION + at, 2), 15)
                    for at in (0, 2)
                )
                values[f"position.{joint}"] = self._scales[joint].angle(ticks)
                values[f"velocity.{joint}"] = self._scales[joint].per_unit * speed
        return self._newest(values)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Send goals, rounded to ticks. The first switches torque on."""
        packets = self._packets
        sent = {}
        self._port.is_using = False
        packets.groupSyncWrite.clearParam()
        for joint, motor in self._motors.items():
            ticks = round(self._scales[joint].value(command[f"position.{joint}"]))
            ticks = min(max(ticks, motor.range_min), motor.range_max)
            packets.SyncWritePosEx(motor.id, ticks, _SPEED, _ACCELERATION)
            sent[f"position.{joint}"] = self._scales[joint].angle(ticks)
        result = packets.groupSyncWrite.txPacket()
        if result == self._sdk.COMM_SUCCESS and not self._powered:
            # Only now, or a servo would leap to its last goal.
            switch = self._sdk.GroupSyncWrite(packets, _TORQUE, 1)
            for servo in self._ids.values():
                switch.addParam(servo, [1])
            result = switch.txPacket()
            self._powered = True
        if result != self._sdk.COMM_SUCCESS:
            raise RobotFault(f"writing to the servos failed: {packets.getTxRxResult(result)}")
        return sent

    def _inspect(self, joint: str) -> None:
        table = self._table(joint, _STATUS + 1, self._packets.readTxRx)
        motor = self._motors[joint]
        which = f"pre-flight: {self._servo_of(joint)}"
        model, offset = (struct.unpack_from("<H", table, at)[0] for at in (_MODEL, _HOMING_OFFSET))
        if model not in _MODELS:
            raise UserError(f"{which} is of model {model}; use {' or '.join(_MODELS.values())}")
        self._check(joint, table[_STATUS], lambda message: UserError(f"pre-flight: {message}"))
        if table[_MODE]:
            raise UserError(f"{which} is in mode {table[_MODE]}, and not 0. {_SET_UP}")
        if table[_PHASE] & _COUNTS_TURNS:
            raise UserError(f"{which} counts whole turns, by bit 4 of its phase. {_SET_UP}")
        held = (self._packets.scs_tohost(offset, 11), *struct.unpack_from("<HH", table, _LIMITS))
        if held != (wanted := (motor.homing_offset, motor.range_min, motor.range_max)):
            raise UserError(
                f"{which} has the homing offset and range {held}, but the calibration has "
                f"{wanted}. Give this arm's own file, or run lerobot-calibrate"
            )
        if table[_GAIN] != _USUAL_GAIN:
            say(
                f"Note that {self._servo_of(joint)} has a gain of {table[_GAIN]}, where LeRobot "
                f"sets {_USUAL_GAIN}. A fit holds for the gain that it was recorded with"
            )

    def _check(self, joint: str, bits: int, error: Callable[[str], Exception]) -> None:
        # A gripper that holds something is overloaded on purpose, and only eases its grip.
        bits = bits & ~(_OVERLOAD * (joint in self._grips))
        if bits:
            causes = ", ".join(name for bit, name in _ERRORS.items() if bits & bit)
            raise error(
                f"{self._servo_of(joint)} reports an error ({causes or 'of no known kind'}). "
                "Remove the cause, then switch it off and on"
            )
