import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.transform import Rotation

from residual_rl.core.rotations import euler_from_quaternion, quaternion_from_euler
from residual_rl.core.seeds import Draws, episode_seeds
from residual_rl.task.randomization import Term
from tests.support import seeds


@pytest.mark.parametrize(
    ("term", "reference"),
    [
        (Term("mass", "uniform", low=0.5, high=2), stats.uniform(0.5, 1.5)),
        (Term("friction", "log_uniform", low=0.1, high=1), stats.loguniform(0.1, 1)),
        (Term("sensor_bias", "normal", mean=1, std=2), stats.norm(1, 2)),
    ],
)
def test_draws_follow_their_distribution(term, reference):
    assert stats.kstest(term.draw(Draws(seeds(5000)), "a", 1)[:, 0], reference.cdf).pvalue > 0.01


def test_integers_include_both_ends_evenly():
    values = Term("action_delay", "integer", low=0, high=2).draw(Draws(seeds(6000)), "a", 1)
    np.testing.assert_allclose(np.bincount(values[:, 0].astype(int)), 2000, rtol=0.06)


def test_names_steps_and_entries_are_uncorrelated():
    batch = seeds(20_000)
    columns = [Draws(batch).normal("a", 2), Draws(batch).normal("b"), Draws(batch, 1).normal("a")]
    assert np.abs(np.corrcoef(np.hstack(columns).T) - np.eye(4)).max() < 0.03


def test_no_episode_serves_two_purposes():
    purposes = ("train", "normalize", "select", "tune", "test")
    drawn = [episode_seeds(p, seed, np.arange(20_000)) for p in purposes for seed in (0, 1)]
    assert len(np.unique(drawn)) == 200_000


@given(st.floats(-3, 3), st.floats(-1.5, 1.5), st.floats(-3, 3))
def test_rotations_agree_with_scipy(roll, pitch, yaw):
    angles = np.array([[roll, pitch, yaw]])
    expected = Rotation.from_euler("XYZ", angles).as_quat(scalar_first=True)
    assert abs(np.sum(quaternion_from_euler(angles) * expected)) == pytest.approx(1)
    np.testing.assert_allclose(euler_from_quaternion(expected), angles, atol=1e-9)
