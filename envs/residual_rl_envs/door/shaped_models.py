"""The Panda at each door that an episode can have, for a robot's collision check."""

import copy
import itertools
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from residual_rl_envs.door.model import door_scene, hang_door
from residual_rl_envs.door.spec import Handle


def shaped_models(handle: Handle) -> list[tuple[dict[str, float], mujoco.MjModel]]:
    """Return what `Task.shaped_models` does."""
    return [
        ({"hinge_side": side, "opens_away": away}, _hung(handle, side, away))
        for side, away in itertools.product((1.0, -1.0), repeat=2)
    ]


def _hung(handle: Handle, side: float, away: float) -> mujoco.MjModel:
    model = copy.copy(door_scene(handle).model)
    model.geom_contype[:] = 1  # training leaves most of them out, for speed
    batch_of_one: Any = SimpleNamespace(model=model, parameter=lambda n: getattr(model, n)[None])
    only = np.zeros(1, dtype=np.intp)
    hang_door(batch_of_one, only, np.array([side]), np.array([away]), np.zeros((1, 3)))
    return model
