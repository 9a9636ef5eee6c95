"""A quadruped of a Unitree A1's size follows velocity commands over rough ground."""

from dataclasses import dataclass

from residual_rl.toolkit.locomotion import Quadruped
from residual_rl.toolkit.trot import Trot

__all__ = ["A1", "Trot"]


@dataclass(frozen=True)
class A1(Quadruped):
    """The toolkit's quadruped, on the model in this folder."""

    model: str = "a1.xml"
