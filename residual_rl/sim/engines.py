"""The physics behind each value of `engine=`."""

from typing import Any

from residual_rl.sim.bullet_engine import BulletEngine
from residual_rl.sim.gymnasium_engine import GymnasiumEngine
from residual_rl.sim.mujoco_engine import MujocoEngine


def engine_type(name: str) -> Any:
    """Every other name is one of a task's MuJoCo models."""
    return {"bullet": BulletEngine, "gymnasium": GymnasiumEngine}.get(name, MujocoEngine)


def fitting_batch(engine: str, wanted: int) -> int:
    """Return how many of the wanted simulations the engine holds at once."""
    return min(wanted, engine_type(engine).most_simulations or wanted)
