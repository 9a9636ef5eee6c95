"""Play one episode of a run, or one log from a robot, and plot all that happened in it.

Examples:
  python -m residual_rl.replay run=runs/push episode=81
  python -m residual_rl.replay run=runs/push episode=81 view=true
  python -m residual_rl.replay run=runs/push log=rollouts/push/episode_0003.jsonl
  python -m residual_rl.replay +env=push episode=1
"""

from residual_rl import api
from residual_rl.cli.launch import launch

if __name__ == "__main__":
    launch(api.replay, __doc__)
