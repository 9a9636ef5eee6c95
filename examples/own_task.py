"""Define a task on your own model: hold a load of unknown mass within 5 mm of a point."""

from dataclasses import dataclass

import numpy as np

from residual_rl import api
from residual_rl.toolkit import ModelTask


@dataclass(frozen=True)
class Hold(ModelTask):
    model: str = "arm.urdf"  # beside this file

    def draw_goal(self, draws):
        start = np.array([joint.start for joint in self.joints])
        return self.tip_at(start + draws.uniform("goal", len(start), -0.3, 0.3))

    def reward_of(self, truth):
        offset = self.read(truth, "desired_goal") - self.read(truth, "achieved_goal")
        return -np.linalg.norm(offset, axis=1) / 0.05

    def succeeded(self, truth):
        return self.reward_of(truth) > -0.1


def towards_goal(observation, gain=0.5):
    """Return joint targets a step from the measured angles, so that a load leaves an error."""
    error = observation["desired_goal"] - observation["tip_position"]
    jacobian = observation["tip_jacobian"].reshape(-1, 3).T
    return observation["joint_position"] + gain * np.linalg.pinv(jacobian, rcond=0.05) @ error


load = {"parameter": "payload", "distribution": "uniform", "low": 0.0, "high": 0.3}
task = {"task": Hold, "base": towards_goal, "bounds": {"position": 0.1}}
print(api.train(env=task, randomization={"load": load}, progress=True))
