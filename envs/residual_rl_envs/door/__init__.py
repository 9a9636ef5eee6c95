"""A Panda arm opens a hinged, latched door."""

from residual_rl_envs.door.base import DoorBase
from residual_rl_envs.door.task import Door

__all__ = ["Door", "DoorBase"]
