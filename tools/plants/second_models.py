"""Four second models for each project of tools/user_tasks/, as drivers.

Each is its project's model with a 2 ms step, and with faults that the project's randomization does
not name. They were fixed before any controller ran on them, so do not adjust them to a result.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import mujoco
import numpy as np

from plants.servoed import Link, ServoedRobot, log_uniform
from residual_rl import Reading

PROJECTS = Path(__file__).parents[1] / "user_tasks"
_PERIOD_S = 0.04
_WRENCH = {
    f"{quantity}.{axis}": unit
    for quantity, unit in (("force", "N"), ("moment", "N m"))
    for axis in "xyz"
}


@dataclass(frozen=True)
class Faults:
    """How a second model differs from its project's.

    Attributes:
        link: its latency, and whether its targets are ramped.
        edit: changes the model.
        speeds: the true top speeds that differ from the stated ones, by joint.
        backlash: how far every target must turn back before its servo follows, in rad or m.
        late_steps: the age of a new reading of the camera or the force sensor, in control steps.
        every_steps: how often that sensor has a new reading.
        smoothing: the share of its last reading that stays in the next.
    """

    link: Link = field(default_factory=Link)
    edit: Callable[[mujoco.MjSpec], None] = lambda spec: None
    speeds: Mapping[str, float] = field(default_factory=dict)
    backlash: float = 0.0
    late_steps: int = 0
    every_steps: int = 1
    smoothing: float = 0.0


def _scale_servo(spec: mujoco.MjSpec, name: str, stiffness: float, damping: float) -> None:
    servo = spec.actuator(name)
    servo.gainprm[0] *= stiffness
    servo.biasprm[1:3] *= [stiffness, damping]


def _worn_drives(spec: mujoco.MjSpec) -> None:
    _scale_servo(spec, "shoulder", 1.0, 2.2)
    _scale_servo(spec, "wrist", 2.0, 1.0)
    for name, friction in (("shoulder", 0.5), ("elbow", 0.25)):
        spec.joint(name).frictionloss = friction
        spec.joint(name).armature *= 3


def _soft_pads(spec: mujoco.MjSpec) -> None:
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    for side in ("left", "right"):
        spec.geom(f"{side}_pad").solref = [0.04, 1.0]
        spec.geom(f"{side}_pad").size[0] = 0.007
        spec.actuator(f"{side}_finger").forcerange = [-6.0, 6.0]


def _slow_bridge(spec: mujoco.MjSpec) -> None:
    _scale_servo(spec, "x", 0.8, 1.8)
    spec.joint("x").frictionloss = 6.0


def _lopsided_puck(spec: mujoco.MjSpec) -> None:
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.geom("puck").size[0] = 0.028
    spec.geom("puck").mass = 0.12
    spec.geom("pusher").solref = [0.05, 1.0]
    spec.body("puck").add_geom(pos=[0.0, 0.015, 0.0], size=[0.005] * 3, mass=0.08)


def _stiff_servos(spec: mujoco.MjSpec) -> None:
    for servo in spec.actuators:
        _scale_servo(spec, servo.name, 6.0, 2.0)


def _foam(spec: mujoco.MjSpec) -> None:
    spec.geom("plate").priority = 1
    spec.geom("plate").solref = [0.06, 1.0]
    spec.geom("plate").solimp[:3] = [0.7, 0.85, 0.005]


def _sagging(spec: mujoco.MjSpec) -> None:
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.body("plate").quat = [0.999, 0.0, 0.044, 0.0]
    for name in ("upper_arm", "forearm", "hand"):
        spec.body(name).gravcomp = 0.8


_SLOW_FINGERS = {"left_finger": 0.045, "right_finger": 0.045}
FAULTS = {
    "scara_pick": {
        "slow gripper": Faults(Link(0.04), speeds=_SLOW_FINGERS),
        "late camera": Faults(Link(0.02), late_steps=2, every_steps=2),
        "worn drives": Faults(Link(0.02, ramped=True), _worn_drives),
        "soft pads": Faults(Link(0.06), _soft_pads),
    },
    "gantry_push": {
        "slow bridge": Faults(Link(0.04), _slow_bridge, speeds={"x": 0.25}),
        "late camera": Faults(Link(0.02), late_steps=2, every_steps=2),
        "lopsided puck": Faults(Link(0.02, ramped=True), _lopsided_puck),
        "slack belts": Faults(Link(0.06), _stiff_servos, backlash=0.003),
    },
    "arm_press": {
        "late force": Faults(Link(0.02), late_steps=1, smoothing=0.5),
        "worn drives": Faults(Link(0.02, ramped=True), _worn_drives),
        "foam": Faults(Link(0.06), _foam),
        "sagging arm": Faults(Link(0.04), _sagging, backlash=0.002),
    },
}


class SecondModel(ServoedRobot):
    """A project's robot with some faults. It judges each episode by its true state."""

    tracker_noise_m = 0.001
    project: str
    tracked: tuple[str, ...] = ()

    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        spec = mujoco.MjSpec.from_file(str(PROJECTS / self.project / "model.xml"))
        spec.option.timestep = 0.002
        for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
            spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="tip")
        faults.edit(spec)
        self._nominal = spec.compile()
        model = spec.compile()
        names = [servo.name for servo in spec.actuators]
        speeds = {name: float(model.numeric(f"max_speed/{name}").data[0]) for name in names}
        start = dict(zip(names, model.key_ctrl[0].tolist(), strict=True))
        sites = {name: name for name in self.tracked}
        super().__init__(model, speeds | dict(faults.speeds), start, faults.link, _PERIOD_S, sites)

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Park the robot, and forget the last episode's readings."""
        super().reset(seed, poses)
        mujoco.mj_forward(self.model, self.data)
        self._taken_up = self._targets.copy()
        self._sensed: deque[np.ndarray] = deque(maxlen=self._faults.late_steps + 1)
        self._step = -1
        return True

    def sensed(self, values: Mapping[str, float]) -> dict[str, float]:
        """Return what the camera or the force sensor would read if it had no fault."""
        return {n: value for n, value in values.items() if n.startswith(self.tracked)}

    def read(self) -> Reading:
        """Return exact joints, and the other sensor as its faults leave it."""
        faults = self._faults
        values = super().read().values
        sensed = self.sensed(values)
        step = int(self.data.time / _PERIOD_S + 0.5)
        if step != self._step:
            self._step = step
            newest = np.array(list(sensed.values()))
            last = self._sensed[-1] if self._sensed else newest
            self._sensed.append(newest + faults.smoothing * (last - newest))
            if step % faults.every_steps == 0:
                self._shown = dict(zip(sensed, self._sensed[0].tolist(), strict=True))
        return Reading({**values, **self._shown})

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Put targets on their way, less any backlash."""
        targets = np.array([command[name] for name in self.outputs])
        play = self._faults.backlash / 2
        self._taken_up = np.clip(self._taken_up, targets - play, targets + play)
        super().write(dict(zip(self.outputs, self._taken_up.tolist(), strict=True)))
        return command

    def _place(
        self, random: np.random.Generator, poses: Mapping[str, Sequence[float]], friction: float
    ) -> None:
        """Put the tracked object down, and draw what the project's randomization draws of it."""
        (name,) = self.tracked
        if name in poses:
            self.data.joint(name).qpos = poses[name]
        factor = log_uniform(random, 0.5, 2.0)
        self.model.body(name).mass = factor * self._nominal.body(name).mass
        self.model.body(name).inertia = factor * self._nominal.body(name).inertia
        self.model.geom_friction[:, 0] = friction
        self.tracker_bias = random.normal(0.0, 0.0015, 3)

    def _is_at(self, goal: Sequence[float], tolerance_m: float) -> dict[str, float]:
        position = self.data.joint(*self.tracked).qpos[:3]
        return {"success": bool(np.linalg.norm(position - goal) < tolerance_m)}


class Scara(SecondModel):
    """It must hold the cube at the station."""

    project = "scara_pick"
    tracked = ("cube",)

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Place and draw the cube."""
        self._place(random, poses, random.uniform(0.4, 1.0))

    def outcome(self) -> Mapping[str, float]:
        """Return whether it does."""
        return self._is_at([0.3, 0.1, 0.08], 0.012)


class Gantry(SecondModel):
    """It must leave the puck on the mark."""

    project = "gantry_push"
    tracked = ("puck",)

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Place and draw the puck."""
        self._place(random, poses, random.uniform(0.2, 0.6))

    def outcome(self) -> Mapping[str, float]:
        """Return whether it has."""
        return self._is_at([0.08, 0.0, 0.01], 0.015)


class Press(SecondModel):
    """It must end up pressing with 10 N, and never press with 25 N at the end of a step."""

    project = "arm_press"

    def __init__(self, faults: Faults) -> None:
        super().__init__(faults)
        self.inputs = {**self.inputs, **_WRENCH}

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Draw the plate's height."""
        self.model.body("plate").pos[2] = 0.05 + random.uniform(-0.006, 0.006)

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Park the arm, and zero its sensor there."""
        super().reset(seed, poses)
        self._zero = self.data.sensordata.copy()
        self._peak_n = 0.0
        return True

    def sensed(self, values: Mapping[str, float]) -> dict[str, float]:
        """Return what acts on the probe, in its own frame."""
        self._peak_n = max(self._peak_n, self._force_n())
        wrench = self._zero - self.data.sensordata
        wrench[:3] += self._random.normal(0.0, 0.2, 3)
        return dict(zip(_WRENCH, wrench.tolist(), strict=True))

    def outcome(self) -> Mapping[str, float]:
        """Return whether it did."""
        return {"success": abs(self._force_n() - 10.0) < 1.5 and self._peak_n <= 25.0}

    def _force_n(self) -> float:
        upwards = self.data.site("tip").xmat[6:]
        return float(upwards @ (self._zero - self.data.sensordata)[:3])


ROBOTS = {robot.project: robot for robot in (Scara, Gantry, Press)}
