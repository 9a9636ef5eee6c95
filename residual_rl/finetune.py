"""Let a trained residual go on learning on the robot, behind the guards of a rollout.

Examples:
  python -m residual_rl.finetune run=runs/push robot=ros2 minutes=30 out=runs/push_real
  python -m residual_rl.finetune run=runs/push robot=sim robot.engine=bullet logs=rollouts/ab
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.finetune, __doc__)
