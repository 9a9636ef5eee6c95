"""Carry a tool over a goal, and lower it there."""

from dataclasses import dataclass

import numpy as np

from residual_rl.toolkit import ModelTask


@dataclass(frozen=True)
class Place(ModelTask):
    def draw_goal(self, draws):
        return draws.uniform("goal", 3, -1, 1) * [0.15, 0, 0.03] + [0, 0, 0.1]

    def distance(self, truth):
        offset = self.read(truth, "desired_goal") - self.read(truth, "achieved_goal")
        return np.linalg.norm(offset, axis=1)

    def reward_of(self, truth):
        return -np.tanh(self.distance(truth) / 0.04)

    def succeeded(self, truth):
        return self.distance(truth) < 0.01
