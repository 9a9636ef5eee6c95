"""The Fetch arm: reach, push, slide, pick-and-place and hook."""

from residual_rl_envs.fetch.hook_base import HookBase
from residual_rl_envs.fetch.pick_and_place_base import PickAndPlaceBase
from residual_rl_envs.fetch.push_base import PushBase
from residual_rl_envs.fetch.reach_base import ReachBase
from residual_rl_envs.fetch.slide_base import SlideBase
from residual_rl_envs.fetch.task import Hook, PickAndPlace, Push, Reach, Slide

__all__ = [
    "Hook",
    "HookBase",
    "PickAndPlace",
    "PickAndPlaceBase",
    "Push",
    "PushBase",
    "Reach",
    "ReachBase",
    "Slide",
    "SlideBase",
]
