import numpy as np


def control(observation):
    cos, sin, speed = observation
    angle = np.arctan2(sin, cos)
    if cos > 0.9:  # near the top: balance
        return [-10.0 * angle - 2.0 * speed]
    missing_energy = 15.0 * (1.0 - cos) - speed**2 / 2
    return [0.02 * speed * missing_energy]
