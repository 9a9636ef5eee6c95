"""A task's simulation as a robot with joints: it takes joint commands, and gives joint states."""

import dataclasses
import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.robot.kinematics import Chain
from residual_rl.robot.rig import Rig

SERVO_LAG_S = 0.01
_ONE = np.zeros(1, dtype=np.intp)
# As in the arm's own kinematics, the hand's orientation gives way before its position does.
_DAMPING = np.diag([1e-5] * 3 + [0.1] * 3)
# The rig's tracker takes the place of sensor errors, and nothing shoves a stand-in.
_NOT_APPLIED = ("sensor_delay", "sensor_noise", "sensor_bias", "push", "extra_camera_delay")
_LATENCIES = ("action_delay", "target_delay")


class Snapshot(NamedTuple):
    """Joint arrays are in the rig's order. Times are the plant's own, which never go back.

    sensors: the inputs of the rig's sensors, by name.
    """

    seconds: float
    position: Array
    velocity: Array
    seen_at: float
    poses: dict[str, Array]
    sensors: dict[str, float]


class Plant:
    """An arm's servos follow their targets with a lag, and the simulated hand is drawn after them.

    Where the model is the hand alone, the arm's angles are the servos', less what contact holds
    the hand back by. Any other robot has the servos of its model.

    latency_s: from a command to the servos; by default the delay that the episode drew.
    """

    def __init__(
        self, experiment: Experiment, rig: Rig, engine: str, servo_lag_s: float = SERVO_LAG_S
    ) -> None:
        terms = experiment.randomization
        self.left_out = [name for name, term in terms.items() if term.parameter in _NOT_APPLIED]
        self._delays = [name for name, term in terms.items() if term.parameter in _LATENCIES]
        self._period_s = experiment.task.spec.control_period_s
        task = dataclasses.replace(experiment.task, **rig.stand_in_options)  # type: ignore[type-var]
        self._env = dataclasses.replace(experiment.plant(), task=task).simulate(1, engine, 1)
        self.rig, self._engine = rig, self._env.engine
        self._chain = Chain(rig) if rig.arm else None
        step_s = self._engine.model.opt.timestep
        self._substeps = max(1, round(0.005 / step_s)) if self._chain else 1
        self.tick_s = self._substeps * step_s
        self._catch_up = -math.expm1(-self.tick_s / servo_lag_s) if servo_lag_s else 1.0
        self._names = [joint.simulated for joint in rig.joints]
        self._modelled = [i for i, name in enumerate(self._names) if self._engine.has_joint(name)]
        self._channels = {f"position.{joint.name}": i for i, joint in enumerate(rig.joints)}
        self._channels |= {
            f"torque.{j.name}": len(rig.joints) + i for i, j in enumerate(rig.joints)
        }
        self.gains = np.array([joint.servo for joint in rig.driven]).T
        self._ends = np.array(
            [(-math.inf, math.inf) if j.endless else (j.low, j.high) for j in rig.joints]
        ).T
        self.damping: Array | float = 0.0
        self._driven = [rig.joints.index(joint) for joint in rig.driven]
        self.seconds = 0.0
        self.latency_s: float | None = None
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Start the episode of this seed, with every joint free."""
        env = self._env
        env.reset(np.ones(1, dtype=bool), np.array([seed], dtype=np.uint64))
        steps = sum(env.parameters[0, env.parameter_layout[name]].item() for name in self._delays)
        self._delay_s, self._random = steps * self._period_s, np.random.default_rng(seed)
        self.position = np.array([joint.start for joint in self.rig.joints])
        self._velocity, self._torque = np.zeros((2, len(self.position)))
        self._blocked, self._servo = np.zeros(len(self.position), dtype=bool), self.position.copy()
        if self._chain:
            self._hand = self._chain.hand(self._servo[: self._chain.size])
        self._read_joints()
        self._target, self._servo = self.position.copy(), self.position.copy()
        self._commands: deque[tuple[float, Mapping[str, float]]] = deque()
        self._frames = deque([(self.seconds, self._see())])

    def command(self, values: Mapping[str, float]) -> None:
        """Take `position.JOINT` and `torque.JOINT`. A position of NaN switches its loop off."""
        delay_s = self._delay_s if self.latency_s is None else self.latency_s
        self._commands.append((self.seconds + delay_s, values))

    def block(self, joints: Sequence[str]) -> None:
        """Hold these joints where they are, until the next reset."""
        names = [joint.name for joint in self.rig.joints]
        for name in joints:
            if name not in names:
                raise unknown_name("joint to block", name, names)
            self._blocked[names.index(name)] = True

    def tick(self) -> Snapshot:
        """Advance by `tick_s`, and return what the robot's sensors then give."""
        while self._commands and self._commands[0][0] <= self.seconds + 1e-9:
            both = np.concatenate([self._target, self._torque])
            for name, value in self._commands.popleft()[1].items():
                both[self._channels[name]] = value
            self._target, self._torque = np.split(both, 2)
        if self._chain:
            self._drive_arm()
        else:
            self._drive_joints()
        self._engine.step(_ONE, self._substeps)
        self.seconds += self.tick_s
        self._read_joints()

        tracker, frames = self.rig.tracker, self._frames
        if self.seconds - frames[-1][0] >= tracker.period_s - 1e-9:
            frames.append((self.seconds, self._see()))
        while len(frames) > 1 and frames[1][0] + tracker.delay_s <= self.seconds + 1e-9:
            frames.popleft()
        sensors = {
            name: value
            for sensor in self.rig.sensors
            for name, value in zip(
                sensor.inputs, sensor.read(self._engine)[0].tolist(), strict=True
            )
        }
        joints = self.position.copy(), self._velocity.copy()
        return Snapshot(self.seconds, *joints, *frames[0], sensors)

    def _drive_joints(self) -> None:
        driven, controls = self._driven, self._target[self._driven]
        if self.gains.size:  # otherwise the model has servos of its own
            (stiffness, damping), speeds = self.gains, self._velocity[driven]
            servo = stiffness * (controls - self.position[driven]) - damping * speeds
            controls = self._torque[driven] + np.nan_to_num(servo) - self.damping * speeds
        self._engine.set_controls([self._names[index] for index in driven], controls)

    def _drive_arm(self) -> None:
        assert self._chain is not None and self.rig.arm is not None
        arm, offset = self._chain.size, self.rig.arm.grip_offset
        self._servo += self._catch_up * (self._target - self._servo)
        self._servo[self._blocked] = self.position[self._blocked]
        self._hand = hand = self._chain.hand(self._servo[:arm])
        # A hand without an arm cannot tilt, so it is its grip that must arrive.
        axes = hand.axes if 0 in self._modelled else self._upright
        position = hand.position + (hand.axes - axes) @ offset
        self._engine.set_target("hand_target", position, quaternion_from_matrix(axes[None]))
        if fingers := [joint.simulated for joint in self.rig.driven[arm:]]:
            self._engine.set_controls(fingers, self._target[arm : arm + len(fingers)])

    def _read_joints(self) -> None:
        if held := [index for index in self._modelled if self._blocked[index]]:
            names = [self._names[index] for index in held]
            self._engine.set_joint_position(names, _ONE, self.position[None, held])
            self._engine.set_joint_velocity(names, _ONE, np.zeros((1, len(held))))
        if names := [self._names[index] for index in self._modelled]:
            self.position[self._modelled] = self._engine.joint_position(names)[0]
            self._velocity[self._modelled] = self._engine.joint_velocity(names)[0]
        if self._chain and self.rig.arm and 0 not in self._modelled:
            grip, arm, hand = self._engine.motion("grip"), slice(self._chain.size), self._hand
            self._upright = matrix_from_quaternion(grip.quaternion[0])
            behind = grip.position[0] - hand.position - hand.axes @ self.rig.arm.grip_offset
            jacobian = hand.jacobian * ~self._blocked[arm]
            inverse = np.linalg.solve(jacobian @ jacobian.T + _DAMPING, jacobian)[:3].T
            # The hand alone knows of no joint's end stop.
            self.position[arm] = np.clip(self._servo[arm] + inverse @ behind, *self._ends[:, arm])
            self._velocity[arm] = inverse @ grip.velocity[0]

    def _see(self) -> dict[str, Array]:
        poses = {}
        for name in self.rig.objects:
            if self._engine.has_joint(name):
                poses[name] = self._engine.joint_position([name])[0]
            else:
                poses[name] = np.hstack(self._engine.motion(name)[:2])[0]
            poses[name][:3] += self._random.normal(0, self.rig.tracker.noise_m, 3)
        return poses
