"""Run a bundle on a robot, real or simulated, behind guards that cannot be skipped.

Examples:
  python -m residual_rl.rollout bundle=bundles/push robot=sim
  python -m residual_rl.rollout bundle=bundles/push robot=ros2 mode=shadow
  python -m residual_rl.rollout bundle=bundles/push robot=ros2 mode=ab out=rollouts/ab
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.rollout, __doc__)
