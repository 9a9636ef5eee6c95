"""Start a project for your own robot: a task, a controller and a test, ready to train.

Examples:
  python -m residual_rl.new my_task model=arm.urdf
  python -m residual_rl.new drawer model=arm.urdf scene=cabinet.xml
"""

import sys

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    sys.argv[1:] = [w if "=" in w or w.startswith("-") else f"out={w}" for w in sys.argv[1:]]
    launch(api.new, __doc__)
