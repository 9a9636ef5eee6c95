"""A MuJoCo model with position servos, as a driver that a rollout can advance."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl import Reading, Robot

_TICK_STEPS = 2  # physics steps between two updates of the set points
_POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")


@dataclass(frozen=True)
class Link:
    """What lies between the rollout and the servos.

    Attributes:
        latency_s: from a command to the robot.
        ramped: whether the arm's targets are ramped from the measured angles over a period.
    """

    latency_s: float = 0.0
    ramped: bool = False


class ServoedRobot(Robot):
    """A subclass sets each episode up in `set_up`.

    Args:
        model: its joints, and their servos, have the robot's names.
        speeds: the top speed of each driven joint, by name.
        start: where each joint is parked before an episode, by name.
        link: the link's latency and ramp.
        period_s: the time between two commands.
        tracked: the site that the tracker sees for each object, by the object's name.
    """

    tracker_noise_m = 0.002

    def __init__(
        self,
        model: mujoco.MjModel,
        speeds: Mapping[str, float],
        start: Mapping[str, float],
        link: Link,
        period_s: float,
        tracked: Mapping[str, str] | None = None,
    ) -> None:
        self.model = model
        self.data = mujoco.MjData(model)
        self.tracker_bias = np.zeros(3)
        self._start = start
        self._link = link
        self._period_s = period_s
        self._tracked = tracked or {}
        self._tick_s = _TICK_STEPS * model.opt.timestep
        self._reach = self._tick_s * np.array(list(speeds.values()))
        self._servos = [model.actuator(name).id for name in speeds]
        self._driven = [model.joint(name).qposadr[0] for name in speeds]
        self._read = [model.joint(name).qposadr[0] for name in start]
        self._read_speeds = [model.joint(name).dofadr[0] for name in start]
        slide = int(mujoco.mjtJoint.mjJNT_SLIDE)
        units = {name: "m" if model.joint(name).type[0] == slide else "rad" for name in start}
        self._ramps = link.ramped & np.array([units[name] == "rad" for name in speeds])
        self.outputs = {f"position.{name}": units[name] for name in speeds}
        inputs = {f"position.{name}": unit for name, unit in units.items()}
        inputs |= {f"velocity.{name}": f"{unit}/s" for name, unit in units.items()}
        for name in self._tracked:
            inputs |= {f"{name}.{part}": "" if "q" in part else "m" for part in _POSE}
        self.inputs = inputs
        self._channels = list(inputs)  # a subclass may add inputs of its own

    def __enter__(self) -> "ServoedRobot":
        self.reset(0, {})
        return self

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Draw an episode's physics, and place its objects."""

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Park the robot, and set the episode up."""
        self._random = np.random.default_rng(seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self._read] = list(self._start.values())
        self.set_up(seed, self._random, poses)
        mujoco.mj_setConst(self.model, mujoco.MjData(self.model))
        self._targets = self.data.qpos[self._driven]
        self._ramp_from = self._targets.copy()
        self._ramp_since = -np.inf
        self.data.ctrl[self._servos] = self._targets
        self._on_their_way: deque[tuple[float, np.ndarray]] = deque()
        self._due_s = 0.0
        return True

    def read(self) -> Reading:
        """Return exact joints, and the objects as a noisy tracker sees them."""
        data = self.data
        values = [*data.qpos[self._read], *data.qvel[self._read_speeds]]
        mujoco.mj_kinematics(self.model, data)
        for site in self._tracked.values():
            turn = np.zeros(4)
            mujoco.mju_mat2Quat(turn, data.site(site).xmat)
            error = self.tracker_bias + self._random.normal(0.0, self.tracker_noise_m, 3)
            values += [*(data.site(site).xpos + error), *turn]
        return Reading(dict(zip(self._channels, map(float, values), strict=True)))

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Put targets on their way."""
        targets = np.array([command[name] for name in self.outputs])
        self._on_their_way.append((self._due_s + self._link.latency_s, targets))
        return command

    def advance(self, seconds: float) -> None:
        """Simulate this much time."""
        self._due_s += seconds
        data = self.data
        while data.time + self._tick_s / 2 < self._due_s:
            while self._on_their_way and self._on_their_way[0][0] < data.time + self._tick_s / 2:
                _, self._targets = self._on_their_way.popleft()
                self._ramp_from = data.qpos[self._driven]
                self._ramp_since = data.time
            left = max(1.0 - (data.time + self._tick_s - self._ramp_since) / self._period_s, 0.0)
            wanted = self._targets - self._ramps * left * (self._targets - self._ramp_from)
            last = data.ctrl[self._servos]
            data.ctrl[self._servos] = last + np.clip(wanted - last, -self._reach, self._reach)
            mujoco.mj_step(self.model, data, _TICK_STEPS)


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    """Return a number whose logarithm is uniform."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
