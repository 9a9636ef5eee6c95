"""A SCARA picks a cube off the table, and holds it up at a station."""

from dataclasses import dataclass

import numpy as np

from residual_rl.toolkit import ModelTask

STATION = np.array([0.3, 0.1, 0.08])


@dataclass(frozen=True)
class Pick(ModelTask):
    tolerance_m: float = 0.012

    def reset(self, engine, ids, draws, variables):
        pose = np.tile([0.32, -0.08, 0.015, 1.0, 0.0, 0.0, 0.0], (len(ids), 1))
        pose[:, :2] += draws.uniform("cube", 2, -0.05, 0.05)
        engine.set_joint_position(["cube"], ids, pose)
        return super().reset(engine, ids, draws, variables)

    def draw_goal(self, draws):
        return STATION + draws.uniform("goal", 3, 0.0, 0.0)

    def achieved(self, observation):
        return self.read(observation, "cube_position")

    def apart(self, truth, field):
        return np.linalg.norm(self.read(truth, field) - self.achieved(truth), axis=1)

    def reward_of(self, truth):
        away = self.apart(truth, "desired_goal") + self.apart(truth, "tip_position")
        return self.succeeded(truth) - 1.0 - np.tanh(5 * away)

    def succeeded(self, truth):
        return self.apart(truth, "desired_goal") < self.tolerance_m
