"""The SO-101 arm follows a path with its tip."""

from residual_rl_envs.so101.base import PathBase
from residual_rl_envs.so101.task import FollowPath

__all__ = ["FollowPath", "PathBase"]
