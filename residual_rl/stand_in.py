"""Play the robot: simulate a bundle's task in real time behind a driver's protocol, to rehearse.

Examples:
  python -m residual_rl.stand_in bundle=bundles/push robot=ros2 engine=bullet
  python -m residual_rl.stand_in bundle=bundles/trifinger robot=trifinger faults.drop=0.5
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.stand_in, __doc__)
