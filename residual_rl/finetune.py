"""Improve a run from the robot's own episodes, and keep only what wins there.

Examples:
  python -m residual_rl.finetune run=runs/push robot=ros2 minutes=30 out=runs/push_real
  python -m residual_rl.finetune run=runs/push robot=sim robot.engine=bullet logs=rollouts/ab
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.finetune, __doc__)
