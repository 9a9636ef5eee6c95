"""Judge a policy against its base and against that base retuned, on the same episodes.

Examples:
  python -m residual_rl.compare run=runs/push
  python -m residual_rl.compare run=runs/push engine=bullet require=better
  python -m residual_rl.compare runs=runs/study
  python -m residual_rl.compare +env=push
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.compare, __doc__)
