"""Fit a task's physical parameters and latency to recordings of the real robot.

Examples:
  python -m residual_rl.identify +env=push logs=rollouts/shadow out=fit
  python -m residual_rl.identify +env=my_task logs=arm.csv columns=columns.yaml
  python -m residual_rl.train +env=push randomization=fit/randomization.yaml
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.identify, __doc__)
