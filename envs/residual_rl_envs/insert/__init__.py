"""A six-joint arm seats a peg in a hole that is not quite where it was taught."""

from dataclasses import dataclass

from residual_rl.toolkit.insertion import Insertion
from residual_rl.toolkit.spiral_search import SpiralSearch

__all__ = ["Insert", "SpiralSearch"]


@dataclass(frozen=True)
class Insert(Insertion):
    """The toolkit's insertion, on the arm in this folder."""

    model: str = "arm.xml"
