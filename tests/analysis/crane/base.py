"""Travels, lowers and holds. `aim` puts it off its goal, and beyond `reach` it never lowers."""

import numpy as np


class Crane:
    def __init__(self, gain=0.4, aim=0.0, reach=1.0):
        self.gain = gain
        self.aim = aim
        self.reach = reach
        self.phase = "travel"

    def __call__(self, observation):
        position = observation["joint_position"]
        error = (observation["desired_goal"] - observation["tip_position"])[[0, 2]] + [self.aim, 0]
        if self.phase == "travel" and abs(error[0]) < 0.03 and position[0] < self.reach:
            self.phase = "lower"
        if self.phase == "lower" and abs(error[1]) < 0.02:
            self.phase = "hold"
        if self.phase == "travel":
            error[1] = 0.0
        return position + np.clip(self.gain * error, -0.04, 0.04)
