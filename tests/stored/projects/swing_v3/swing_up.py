import numpy as np

MAX_TORQUE = 2.0


def control(observation, damping=2.0):
    cos, sin, speed = observation
    angle = np.arctan2(sin, cos)
    if cos > 0.9:
        torque = -10.0 * angle - damping * speed
    else:
        torque = 0.02 * speed * (15.0 * (1.0 - cos) - speed**2 / 2)
    return [np.clip(torque, -MAX_TORQUE, MAX_TORQUE)]
