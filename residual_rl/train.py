"""Learn a bounded correction to a task's scripted controller.

Examples:
  python -m residual_rl.train +env=push
  python -m residual_rl.train +env=push algo=td3 seed=1 out=runs/push
  python -m residual_rl.train resume=runs/push
  python -m residual_rl.train -m +env=push seed=0,1,2 algo=ppo,td3
  python -m residual_rl.train +env=push algo=bc demos=demos/push
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.train, __doc__)
