"""Score a trained run, or a task's base policy, on held-out episodes.

Examples:
  python -m residual_rl.evaluate run=runs/push engine=reference
  python -m residual_rl.evaluate +env=push policy=base randomization=none out=score.json
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.evaluate, __doc__)
