"""A three-link arm finds a plate of uncertain height, and presses on it with 10 N."""

from dataclasses import dataclass

import numpy as np

from residual_rl.toolkit import ModelTask, failure
from residual_rl.toolkit.parts import Misplaced, Wrench

WANTED_N = 10.0
TOLERANCE_N = 1.5
MOST_N = 25.0


@dataclass(frozen=True)
class Press(ModelTask):
    def parts(self):
        return [Wrench(), Misplaced("plate")]

    def force(self, truth):
        return self.read(truth, "tip_force.z")[:, 0]

    @failure("it pressed too hard")
    def too_hard(self, truth):
        return self.force(truth) > MOST_N

    def reward_of(self, truth):
        # Never below zero, so that ending an episode early does not pay.
        return self.succeeded(truth) + 1.0 - np.tanh(abs(self.force(truth) - WANTED_N) / 8)

    def succeeded(self, truth):
        return abs(self.force(truth) - WANTED_N) < TOLERANCE_N
