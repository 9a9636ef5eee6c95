"""A controller for one robot. Put your own here: it needs to know nothing of residual-rl."""

import numpy as np

PERIOD_S = 0.04
DRIVEN = [0, 1, 2]  # which of the joints take commands


class Controller:
    """Moves the joint targets until the tip arrives. `tune` searches the float arguments."""

    def __init__(self, gain=6.0, max_speed=1.5):
        self.gain, self.max_speed, self.targets = gain, max_speed, None

    def __call__(self, observation):
        if self.targets is None:
            self.targets = observation["joint_position"][DRIVEN]
        rows = observation["tip_jacobian"].reshape(-1, 3)[DRIVEN]
        error = observation["desired_goal"] - observation["tip_position"]
        speeds = self.gain * rows @ np.linalg.solve(rows.T @ rows + 0.0003 * np.eye(3), error)
        self.targets = self.targets + PERIOD_S * speeds / max(1, abs(speeds).max() / self.max_speed)
        return self.targets
