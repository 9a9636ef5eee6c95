"""Start a project for your own robot: a task, a controller and a test, ready to train.

Example:
  python -m residual_rl.new my_task model=arm.urdf
"""

import sys

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    sys.argv[1:] = [w if "=" in w or w.startswith("-") else f"out={w}" for w in sys.argv[1:]]
    launch(api.new, __doc__)
