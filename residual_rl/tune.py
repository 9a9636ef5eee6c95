"""Retune a task's scripted controller under the task's randomization.

It searches the numbers in your controller's source, and writes a patch beside the parameter file.

Examples:
  python -m residual_rl.tune +env=push out=tuned.yaml
  python -m residual_rl.train +env=push base_params=tuned.yaml
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.tune, __doc__)
