"""Fit the simulator to recordings of a robot, and train on the fit.

A simulation with a known delay stands in for the robot. Give `identify` your own rollout logs, CSV
files, ROS 2 bag or LeRobot data set in place of `logs`.
"""

from residual_rl import api

slow_robot = {"action_delay": {"low": 2, "high": 2}}
logs = api.demos(env="reach", record="base", episodes=10, randomization=slow_robot)

fit = api.identify(env="reach", logs=logs)
print(fit)

run = api.train(env="reach", randomization=fit.path / "randomization.yaml", progress=True)
print(run)
