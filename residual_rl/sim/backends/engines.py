"""The physics behind each value of `engine=`."""

from typing import Any


def engine_type(name: str) -> Any:
    """Every other name is one of a task's MuJoCo models. Each is slow to import."""
    if name == "bullet":
        from residual_rl.sim.backends.bullet_engine import BulletEngine

        return BulletEngine
    if name == "gymnasium":
        from residual_rl.sim.backends.gymnasium_engine import GymnasiumEngine

        return GymnasiumEngine
    from residual_rl.sim.backends.mujoco_engine import MujocoEngine

    return MujocoEngine


def fitting_batch(engine: str, wanted: int) -> int:
    """Return how many of the wanted simulations the engine holds at once."""
    return min(wanted, engine_type(engine).most_simulations or wanted)
