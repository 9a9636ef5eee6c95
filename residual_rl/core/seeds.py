"""Randomness that depends on an episode's seed alone.

Every number is a hash of (seed, name, counter), with the SplitMix64 finalizer of Steele, Lea and
Flood. So an episode is the same at any batch size and under any policy, adding a randomized
parameter leaves the others' draws as they were, and a whole batch is drawn without a Python loop.
"""

import functools
import hashlib
from typing import Literal

import numpy as np

from residual_rl.core.arrays import Array

MAX_EPISODES = 1_000_000  # the most that one command scores
# Each purpose has its own episodes. Nothing is trained, tuned or selected on "test".
Purpose = Literal[
    "train",
    "normalize",
    "select",
    "tune",
    "test",
    "gymnasium",
    "finetune",
    "demonstrate",
    "predict",
    "retune",
    "trim",
    "choose",
    "rival",
    "confirm",
    "defend",
    "pace",
    "probe",
]

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def episode_seeds(purpose: Purpose, seed: int, indices: Array) -> Array:
    """Return the seeds of the episodes at `indices` in the sequence (purpose, seed)."""
    return _mix(np.asarray(indices, dtype=np.uint64) * _GOLDEN_GAMMA + _key(f"{purpose}/{seed}"))


class Draws:
    """The random numbers of a batch of episodes, at one step of each."""

    def __init__(self, seeds: Array, step: Array | int = 0) -> None:
        self._seeds = _mix(seeds + _mix(np.full(len(seeds), step, dtype=np.uint64)))

    def uniform(self, name: str, size: int = 1, low: float = 0.0, high: float = 1.0) -> Array:
        """Return (batch, size) numbers, uniform on the open interval (low, high)."""
        counters = np.arange(size, dtype=np.uint64) * _GOLDEN_GAMMA
        bits = _mix(_mix(self._seeds ^ _key(name))[:, None] + counters)
        return low + (high - low) * (((bits >> np.uint64(12)) + 0.5) / 2.0**52)

    def normal(self, name: str, size: int = 1) -> Array:
        """Return (batch, size) standard normal numbers, by the Box-Muller transform."""
        pairs = self.uniform(name, 2 * size)
        return np.sqrt(-2.0 * np.log(pairs[:, 0::2])) * np.cos(2.0 * np.pi * pairs[:, 1::2])


@functools.lru_cache(maxsize=1024)
def _key(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


def _mix(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
