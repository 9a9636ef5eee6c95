"""Find what would waste a training run. The exit status is 1 if there is a fault.

Examples:
  python -m residual_rl.check +env=push
  python -m residual_rl.check +env=gym env.id=Pendulum-v1 env.base=swing.py:control
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.check, __doc__)
