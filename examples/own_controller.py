"""Keep a controller that you already have, and learn a correction to it."""

import numpy as np

from residual_rl import api


class Servo:
    """Moves the hand at a speed in proportion to its error. Float arguments can be tuned."""

    def __init__(self, gain=0.6, smoothing=0.5):
        self.gain, self.smoothing, self.speed = gain, smoothing, np.zeros(3)

    def __call__(self, observation):
        error = observation["desired_goal"] - observation["achieved_goal"]
        self.speed += self.smoothing * (self.gain * error - self.speed)
        return [*self.speed, 0.0]  # the last entry is the gripper's


run = api.train(env="reach", base=Servo, progress=True)
print(f"Servo {run.base.success_rate:.0%}, with the residual {run.residual.success_rate:.0%}")

# A run holds no code. Given its folder alone, a later program also needs the class.
score = api.evaluate(run=run.path, objects=[Servo], randomization="none")
print(f"On the nominal robot: {score.success_rate:.0%}")
