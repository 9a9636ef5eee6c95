"""Insert a peg with an xArm 6, in a task built from parts. docs/insertion.md explains it."""

from dataclasses import dataclass

import numpy as np
import pybullet_data

from residual_rl import api
from residual_rl.toolkit import ModelTask, failure, measure, parts
from residual_rl.toolkit.spiral_search import SpiralSearch


@dataclass(frozen=True)
class Insert(ModelTask):
    model: str = f"{pybullet_data.getDataPath()}/xarm/xarm6_robot.urdf"

    def parts(self):
        return [parts.PegAndHole(), parts.Misplaced("hole"), parts.Wrench(), parts.Admittance()]

    @measure("peak", "N")
    def peak_force(self, truth):
        return np.linalg.norm(self.read(truth, "tip_force"), axis=1)

    @failure("the force passed 20 N")
    def too_much_force(self, truth):
        return self.peak_force(truth) > 20

    def succeeded(self, truth):
        return self.read(truth, "peg_from_hole")[:, 2] < -0.018

    def reward_of(self, truth):
        return self.succeeded(truth) - self.peak_force(truth) / 100


miss = {"parameter": "hole_offset", "distribution": "uniform", "low": -0.003, "high": 0.003}
task = {"task": Insert, "base": SpiralSearch, "episode_seconds": 8, "bounds": {"target.z": 0.008}}
task |= {"limits": {"peak_force": 15}, "residual_off_in": ["search"]}
print(api.train(env=task, randomization={"miss": miss}, steps=150_000, progress=True))
