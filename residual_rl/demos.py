"""Record demonstrations, sum them up, or convert them.

Examples:
  python -m residual_rl.demos +env=push record=base episodes=50 only_successes=true out=demos/push
  python -m residual_rl.demos +env=pick_and_place record=keyboard base=none out=demos/mine
  python -m residual_rl.demos inspect=expert.npz
  python -m residual_rl.demos convert=demos/push +env=push format=minari out=minari/push-v0
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.demos, __doc__)
