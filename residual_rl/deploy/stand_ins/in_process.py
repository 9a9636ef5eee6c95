"""A stand-in in the controller's own process, which runs as fast as it can."""

from collections.abc import Mapping, Sequence

import numpy as np

from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.robot.rig import pose_channels


class InProcessRobot(Robot):
    """A driver for a plant. Its joint positions get Gaussian noise of `noise_rad`."""

    def __init__(self, plant: Plant, noise_rad: float = 0.0) -> None:
        self._plant = plant
        rig = plant.rig
        self._noise = noise_rad * np.array([1.0 if j.unit == "rad" else 0.1 for j in rig.joints])
        self.inputs = {f"position.{joint.name}": joint.unit for joint in rig.joints}
        self.inputs |= {f"velocity.{joint.name}": f"{joint.unit}/s" for joint in rig.joints}
        for name in rig.objects:
            self.inputs |= pose_channels(name)
        self._names = list(self.inputs)
        self.inputs |= rig.sensor_inputs
        self.outputs = {f"position.{joint.name}": joint.unit for joint in rig.driven}
        self.outputs |= {f"torque.{joint.name}": "N m" for joint in rig.driven if joint.servo}
        self.reset(0, {})

    def read(self) -> Reading:
        """Return the plant's last state."""
        state = self._state
        noise = self._noise * self._random.standard_normal(len(self._noise))
        values = np.concatenate([state.position + noise, state.velocity, *state.poses.values()])
        named = state.sensors | dict(zip(self._names, values.tolist(), strict=True))
        return Reading(named, pose_age_s=state.seconds - state.seen_at)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Pass a command to the plant. A joint with no position in it gets its torque alone."""
        unservoed = {name: np.nan for name in self.outputs if name.startswith("position.")}
        self._plant.command({**unservoed, **command})
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Start this seed's episode."""
        self._plant.reset(seed)
        self._state = self._plant.snapshot()
        self._random = np.random.default_rng(seed)
        self._due_s = self._plant.seconds
        return True

    def advance(self, seconds: float) -> None:
        """Simulate this much time, to the nearest tick."""
        self._due_s += seconds
        while self._plant.seconds + self._plant.tick_s / 2 < self._due_s:
            self._state = self._plant.tick()
