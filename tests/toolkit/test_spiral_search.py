"""The insertion's controller, on readings that are written by hand."""

import numpy as np
import pytest

from residual_rl.toolkit.spiral_search import Phase, SpiralSearch
from tests.support import experiment

DAMPING = 760.0
PERIOD_S = 0.04


@pytest.fixture(scope="module")
def spec():
    return experiment("insert").spec


def reading(spec, tip):
    observation = np.zeros((1, spec.observation.size))
    observation[:, spec.observation["tip_position"]] = tip
    observation[:, spec.observation["peg_from_hole"]] = tip
    return observation


def pull(spec, velocity, **params):
    """The spring's force in the second step of an approach, at this velocity."""
    base = SpiralSearch(spec, 1, {"damping": DAMPING, "travel_force": 7.6, **params})
    start = spec.idle_action[spec.action["target"]]
    for tip in (start, start + PERIOD_S * np.array(velocity)):
        observation = reading(spec, tip)
        observation[:, spec.observation["peg_from_hole"]] = [0.0, 0.0, 0.01]
        action = base(observation)[0]
    return action[spec.action["stiffness"]] * (action[spec.action["target"]] - tip)


def test_a_tip_that_sticks_is_pushed_harder_and_one_that_keeps_up_is_not(spec):
    # 7.6 N over the damping asks for 10 mm/s.
    assert pull(spec, [0, 0, 0])[2] == pytest.approx(-7.6)
    assert pull(spec, [0, 0, 0], sink_feedback=0.5)[2] == pytest.approx(-11.4)
    assert pull(spec, [0, 0, -0.01], sink_feedback=0.5)[2] == pytest.approx(-7.6)


def test_a_tip_that_drifts_sideways_is_held_back(spec):
    assert pull(spec, [0.004, 0, 0])[0] == pytest.approx(0)
    assert pull(spec, [0.004, 0, 0], search_feedback=0.5)[0] == pytest.approx(-0.002 * DAMPING)


@pytest.mark.parametrize(("radius", "share"), [(0.0, 0.25), (0.001, 0.5), (0.003, 1.0)])
def test_the_search_slows_down_near_its_middle(spec, radius, share):
    base = SpiralSearch(spec, 1, {"speed": 0.01, "pitch": 0.001, "slow_within": 0.002})
    base.phase[:] = Phase.SEARCH
    path = np.pi * radius**2 / 0.001
    base.state["path"][:] = path
    base(reading(spec, 0.0))
    assert base.state["path"][0] - path == pytest.approx(share * 0.01 * PERIOD_S)


def test_a_stored_state_without_the_last_tip_is_restored(spec):
    base = SpiralSearch(spec, 1)
    stored = base.snapshot() | {"path": np.array([0.02])}
    del stored["last_tip"]
    base.restore(stored)
    assert base.state["path"][0] == 0.02
