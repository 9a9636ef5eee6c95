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
from residual_rl.robot.rig import Rig

_ONE = np.zeros(1, dtype=np.intp)
# The rig's tracker takes the place of sensor errors, nothing shoves a stand-in, and whether targets
# are ramped or slowed is up to the protocol in front of it.
_NOT_APPLIED = (
    *("sensor_delay", "sensor_noise", "sensor_bias", "sensor_dropout"),
    *("push", "extra_camera_delay", "target_ramp", "servo_speed", "gripper_speed"),
)
_POSE_SENSORS = ("position", "orientation")  # as `BodyPose` adds them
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
    """The simulation that training uses, stepped by joint targets from outside.

    A task that was trained on a welded hand gets its jointed arm.

    latency_s: from a command to the servos; by default the delay that the episode drew.
    servo_lag_s: the time constant of a filter on the targets, as some robots' controllers have.
    """

    def __init__(
        self, experiment: Experiment, rig: Rig, engine: str, servo_lag_s: float = 0.0
    ) -> None:
        terms = experiment.randomization
        # Where a weld draws the hand, a `gain` is that weld's.
        of_a_weld = () if experiment.task.has_servos else ("gain",)
        not_applied = (*_NOT_APPLIED, *of_a_weld)
        self.left_out = [name for name, term in terms.items() if term.parameter in not_applied]
        self._delays = [name for name, term in terms.items() if term.parameter in _LATENCIES]
        self._period_s = experiment.task.spec.control_period_s
        task = dataclasses.replace(experiment.task, **rig.stand_in_options)  # type: ignore[type-var]
        kept = {name: term for name, term in terms.items() if term.parameter not in of_a_weld}
        jointed = dataclasses.replace(experiment.plant(), task=task, randomization=kept)
        self._env = jointed.simulate(1, engine, 1)
        self.rig = rig
        self._engine = self._env.engine
        self.tick_s = self._engine.model.opt.timestep
        self._passed_on = -math.expm1(-self.tick_s / servo_lag_s) if servo_lag_s else 1.0
        self._names = [joint.simulated for joint in rig.joints]
        self._channels = {f"position.{joint.name}": i for i, joint in enumerate(rig.joints)}
        self._channels |= {
            f"torque.{j.name}": len(rig.joints) + i for i, j in enumerate(rig.joints)
        }
        self.gains = np.array([joint.servo for joint in rig.driven]).T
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
        self._delay_s = steps * self._period_s
        self._random = np.random.default_rng(seed)
        self.position = np.array([joint.start for joint in self.rig.joints])
        self._velocity, self._torque = np.zeros((2, len(self.position)))
        self._blocked = np.zeros(len(self.position), dtype=bool)
        self._read_joints()
        self._target, self._filtered = self.position.copy(), self.position.copy()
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
        self._drive_joints()
        self._engine.step(_ONE, 1)
        self.seconds += self.tick_s
        self._read_joints()

        tracker = self.rig.tracker
        frames = self._frames
        if self.seconds - frames[-1][0] >= tracker.period_s - 1e-9:
            frames.append((self.seconds, self._see()))
        while len(frames) > 1 and frames[1][0] + tracker.delay_s <= self.seconds + 1e-9:
            frames.popleft()
        return self.snapshot()

    def snapshot(self) -> Snapshot:
        """Return what the robot's sensors give now."""
        sensors = {
            name: value
            for sensor in self.rig.sensors
            for name, value in zip(
                sensor.inputs, sensor.read(self._engine)[0].tolist(), strict=True
            )
        }
        joints = self.position.copy(), self._velocity.copy()
        return Snapshot(self.seconds, *joints, *self._frames[0], sensors)

    def _drive_joints(self) -> None:
        filtered = self._filtered + self._passed_on * (self._target - self._filtered)
        self._filtered = np.where(np.isnan(self._filtered), self._target, filtered)
        driven = self._driven
        controls = self._filtered[self._driven]
        if self.gains.size:  # otherwise the model has servos of its own
            stiffness, damping = self.gains
            speeds = self._velocity[driven]
            servo = stiffness * (controls - self.position[driven]) - damping * speeds
            controls = self._torque[driven] + np.nan_to_num(servo) - self.damping * speeds
        if self._env.drives is None:
            self._engine.set_controls([self._names[index] for index in driven], controls)
        else:
            self._env.drives.move_set_points(_ONE, controls[None], substeps=1)

    def _read_joints(self) -> None:
        held = np.flatnonzero(self._blocked)
        if len(held):
            names = [self._names[index] for index in held]
            self._engine.set_joint_position(names, _ONE, self.position[None, held])
            self._engine.set_joint_velocity(names, _ONE, np.zeros((1, len(held))))
        self.position[:] = self._engine.joint_position(self._names)[0]
        self._velocity[:] = self._engine.joint_velocity(self._names)[0]

    def _see(self) -> dict[str, Array]:
        poses = {}
        handles = [handle.body for handle in self.rig.handles]
        for name in (*self.rig.objects, *handles):
            if name in handles:
                both = (self._engine.sensors([name], f"body_{part}") for part in _POSE_SENSORS)
                poses[name] = np.hstack(list(both))[0]
            elif self._engine.has_joint(name):
                poses[name] = self._engine.joint_position([name])[0]
            else:
                poses[name] = np.hstack(self._engine.motion(name)[:2])[0]
            poses[name][:3] += self._random.normal(0, self.rig.tracker.noise_m, 3)
        return poses
