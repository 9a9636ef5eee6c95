"""Go down quickly, feel for the plate slowly, and then press by the force sensor."""

import math

PERIOD_S = 0.04
UPPER_ARM_M = 0.25  # fixed
FOREARM_M = 0.2  # fixed
WRIST_LEVEL_M = 0.12  # fixed; the tip's height at which the wrist is level with the shoulder
PLATE_M = 0.05  # fixed
WANTED_N = 10.0  # fixed


def joint_angles(x, z):
    down = WRIST_LEVEL_M - z
    reach = x * x + down * down - UPPER_ARM_M**2 - FOREARM_M**2
    elbow = math.acos(max(-1.0, min(1.0, reach / (2 * UPPER_ARM_M * FOREARM_M))))  # fixed
    bend = math.atan2(FOREARM_M * math.sin(elbow), UPPER_ARM_M + FOREARM_M * math.cos(elbow))
    shoulder = math.atan2(down, x) - bend
    return [shoulder, elbow, -shoulder - elbow]


class Controller:
    def __init__(self, fast=0.12, slow=0.025, clearance_m=0.01, touch_n=2.0, force_gain=0.002):
        self.fast = fast
        self.slow = slow
        self.clearance_m = clearance_m
        self.touch_n = touch_n
        self.force_gain = force_gain
        self.phase = "approach"
        self.x = None
        self.z = None

    def __call__(self, observation):
        force = observation["tip_force"][2]
        if self.x is None:
            self.x, _, self.z = observation["tip_position"].tolist()
        if self.phase == "approach" and self.z < PLATE_M + self.clearance_m:
            self.phase = "feel"
        if self.phase == "feel" and force > self.touch_n:
            self.phase = "press"

        if self.phase == "approach":
            self.z -= PERIOD_S * self.fast
        elif self.phase == "feel":
            self.z -= PERIOD_S * self.slow
        else:
            self.z -= PERIOD_S * self.force_gain * (WANTED_N - force)
        return joint_angles(self.x, self.z)
