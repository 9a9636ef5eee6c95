"""A gantry pushes a puck onto a mark."""

from dataclasses import dataclass

import numpy as np

from residual_rl.toolkit import ModelTask

MARK = np.array([0.08, 0.0, 0.01])


@dataclass(frozen=True)
class Push(ModelTask):
    tolerance_m: float = 0.015

    def reset(self, engine, ids, draws, variables):
        pose = np.tile([-0.04, 0.0, 0.01, 1.0, 0.0, 0.0, 0.0], (len(ids), 1))
        pose[:, :2] += draws.uniform("puck", 2, -1.0, 1.0) * [0.02, 0.06]
        engine.set_joint_position(["puck"], ids, pose)
        return super().reset(engine, ids, draws, variables)

    def draw_goal(self, draws):
        return MARK + draws.uniform("goal", 3, 0.0, 0.0)

    def achieved(self, observation):
        return self.read(observation, "puck_position")

    def distance(self, truth):
        return np.linalg.norm(self.read(truth, "desired_goal") - self.achieved(truth), axis=1)

    def reward_of(self, truth):
        return self.succeeded(truth) - 1.0 - np.tanh(10 * self.distance(truth))

    def succeeded(self, truth):
        return self.distance(truth) < self.tolerance_m
