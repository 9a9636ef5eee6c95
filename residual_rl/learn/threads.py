"""Two independent jobs at once. torch and MuJoCo let go of Python's lock while they compute."""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")


@functools.cache
def _helper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "helper", torch.set_num_threads, (1,))  # each thread has its own


def side_by_side(one: Callable[[], A], other: Callable[[], B], at_once: bool) -> tuple[A, B]:
    """Neither may change what the other reads. The results are then the same either way."""
    if not at_once:
        return one(), other()
    first = _helper().submit(one)
    try:
        second = other()
    finally:
        wait([first])
    return first.result(), second
