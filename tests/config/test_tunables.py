"""Which of a controller's numbers are retuned, and which way a cap may move."""

import collections

import numpy as np
import pytest

from residual_rl.config.tunables import as_written, tunables_of

PERIOD_S = 0.04


def clipped(x, p=0.2):
    return np.clip(x, -p, p)


def by_method(x, p=0.2):
    return (3 * x).clip(-p * PERIOD_S, p * PERIOD_S)


def nested(x, p=0.2):
    return max(-p, min(p, x))


def scaled_down(x, p=0.2):
    return x / max(1, abs(x) / p)


def branched(x, p=0.2):
    if abs(x) > p:
        x = p * np.sign(x)
    return x


def smooth(x, p=0.2):
    return p * np.tanh(x / p)


class Renamed:
    def __init__(self, p=0.2):
        self.other, self.top = 1, p

    def __call__(self, x):
        return np.minimum(x, self.top)


def floored(x, p=0.2):
    return max(x, p)


def gain_in_a_clip(x, p=0.2):
    return min(1.0, np.clip(p * x, -1, 1), p * x)


def threshold(x, p=0.2):
    return x if abs(x) > p else 0.0


@pytest.mark.parametrize(
    ("controller", "ends"),
    [
        *((one, (0.05, 0.2)) for one in (clipped, by_method, nested, scaled_down, branched)),
        *((one, (0.05, 0.2)) for one in (smooth, Renamed, Renamed())),
        (floored, (0.2, 0.8)),
        (gain_in_a_clip, (0.05, 0.8)),
        (threshold, (0.05, 0.8)),
    ],
)
def test_a_cap_is_known_by_its_use(controller, ends):
    assert tunables_of(controller, {"p": 0.2}, {})["p"].range_around(0.2) == ends


@pytest.mark.parametrize(
    ("name", "value", "ends"),
    [
        *((name, 2.0, (0.5, 2.0)) for name in ("max_force", "vMax", "vmax", "torque_limit")),
        ("min_height", 2.0, (2.0, 8.0)),
        ("u_min", -2.0, (-2.0, -0.5)),
        ("output_limit", -2.0, (-2.0, -0.5)),
        ("max_gain", 2.0, (0.5, 8.0)),
        ("climb_rate", 2.0, (0.5, 8.0)),
    ],
)
def test_a_cap_is_known_by_its_name(name, value, ends):
    assert tunables_of(print, {name: value}, {})[name].range_around(value) == ends


class Whole:
    def __init__(self, a=3, b=2, c=4, d=1, e=2, f=5, kp=7, verbose=True):
        self.a, self.b, self.d, self.e = a, b, d, e
        self.past = collections.deque(maxlen=c - 1)
        self.zeros, self.inner = [0] * f, print(kp)

    def __call__(self, x):
        return -self.a * x[self.b] / self.b if self.d == 1 else np.clip(x, -self.e, self.e)


def test_a_whole_number_is_retuned_unless_it_counts_indexes_or_chooses():
    defaults = {"a": 3, "b": 2, "c": 4, "d": 1, "e": 2, "f": 5, "kp": 7, "verbose": True}
    assert list(tunables_of(Whole, defaults, {})) == ["a", "e", "kp"]
    assert repr(as_written({"a": 3.0, "e": 1.5}, defaults)) == "{'a': 3, 'e': 1.5}"
