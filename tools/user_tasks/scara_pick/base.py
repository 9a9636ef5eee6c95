"""Go over the cube, down, close, wait, and carry it to the station."""

import math

PERIOD_S = 0.04
UPPER_ARM_M = 0.25  # fixed
FOREARM_M = 0.2  # fixed


def joint_angles(x, y):
    reach = x * x + y * y - UPPER_ARM_M**2 - FOREARM_M**2
    elbow = math.acos(max(-1.0, min(1.0, reach / (2 * UPPER_ARM_M * FOREARM_M))))  # fixed
    bend = math.atan2(FOREARM_M * math.sin(elbow), UPPER_ARM_M + FOREARM_M * math.cos(elbow))
    return math.atan2(y, x) - bend, elbow


class Controller:
    def __init__(self, gain=4.0, carry_gain=3.0, hover_m=0.04, near_m=0.006, wait_s=0.48):
        self.gain = gain
        self.carry_gain = carry_gain
        self.hover_m = hover_m
        self.near_m = near_m
        self.wait_s = wait_s
        self.phase = "approach"
        self.waited_s = 0.0
        self.target = None

    def __call__(self, observation):
        tip = observation["tip_position"].tolist()
        cube = observation["cube_position"].tolist()
        if self.target is None:
            self.target = tip
        if self.phase == "approach" and math.dist(tip[:2], cube[:2]) < self.near_m:
            self.phase = "descend"
        if self.phase == "descend" and tip[2] - cube[2] < self.near_m:
            self.phase = "close"
        if self.phase == "close" and self.waited_s >= self.wait_s:
            self.phase = "carry"

        if self.phase == "carry":
            goal = observation["desired_goal"].tolist()
            velocity = [self.carry_gain * (g - c) for g, c in zip(goal, cube, strict=True)]
        else:
            if self.phase == "approach":
                cube[2] += self.hover_m
            velocity = [self.gain * (c - t) for c, t in zip(cube, tip, strict=True)]
        if self.phase == "close":
            self.waited_s += PERIOD_S
        x, y, z = (t + PERIOD_S * v for t, v in zip(self.target, velocity, strict=True))
        self.target = [x, y, max(z, 0.018)]  # fixed
        shoulder, elbow = joint_angles(x, y)
        finger = 0.0 if self.phase in ("close", "carry") else 0.03  # fixed
        return [shoulder, elbow, self.target[2], -shoulder - elbow, finger, finger]
