"""Bring the tip to a goal, and be there when the episode ends."""

from dataclasses import dataclass

import numpy as np

from residual_rl.toolkit import ModelTask


@dataclass(frozen=True)
class Reach(ModelTask):
    tolerance_m: float = 0.0057
    spread: float = 0.08  # of each joint's range, either side of its start

    def draw_goal(self, draws):
        low, start, high = np.array([(j.low, j.start, j.high) for j in self.joints]).T
        offset = draws.uniform("goal", len(start), -self.spread, self.spread) * (high - low)
        return self.tip_at(np.clip(start + offset, low, high))

    def distance(self, truth):
        offset = self.read(truth, "desired_goal") - self.read(truth, "achieved_goal")
        return np.linalg.norm(offset, axis=1)

    def reward_of(self, truth):
        return self.succeeded(truth) - 1.0 - np.tanh(self.distance(truth) / (4 * self.tolerance_m))

    def succeeded(self, truth):
        return self.distance(truth) < self.tolerance_m
