"""The limits on joint targets, against hand calculations."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from residual_rl.robot.limits import LeadLimit, Limiter

LOW, HIGH, STEP = np.array([[-1, 0, 2.0], [1, 5, 2.5], [0.1, 2, 0.3]])
TOGETHER = np.array([True, True, False])


@given(arrays(float, (6, 3), elements=st.floats(-1e9, 1e9)), st.floats(0.01, 1.0))
def test_no_command_leaves_its_range_or_its_rate(wishes, share):
    limiter = Limiter(list("abc"), LOW, HIGH, STEP, TOGETHER)
    for wish in wishes:
        last, sent = limiter.last, limiter(wish, [], share)
        assert (sent >= LOW).all() and (sent <= HIGH).all()
        assert (np.abs(sent - last) <= share * STEP + 1e-12).all()


@given(arrays(float, (2, 5, 3), elements=st.floats(-9, 9)))
def test_a_batch_is_limited_as_each_robot_alone_is(values):
    limiter, (lasts, wishes) = Limiter(list("abc"), LOW, HIGH, STEP, TOGETHER), values
    limiter.start_from(lasts)
    for last, wish, sent in zip(lasts, wishes, limiter.next(wishes, None), strict=True):
        limiter.start_from(last)
        np.testing.assert_array_equal(limiter.next(wish, []), sent)


def test_joints_that_move_together_keep_their_direction():
    limiter, fired = Limiter(list("abc"), -np.ones(3), np.ones(3), np.full(3, 0.1), TOGETHER), []
    np.testing.assert_allclose(limiter(np.array([0.4, 0.08, 5.0]), fired), [0.1, 0.02, 0.1])
    assert fired == ["range: c", "rate: a", "rate: c"]


def test_a_target_leads_by_the_tolerance_and_by_its_joints_recent_travel():
    limit = LeadLimit(TOGETHER, latency_s=0.2, period_s=0.1, positions=np.zeros(3))
    limit.tolerance = np.array([0.1, 0.1, np.inf])
    here = np.array([0.15, 0.0, 0.0])
    sent, too_far = limit.next(here + np.array([0.5, 0.1, 7.0]), here)
    np.testing.assert_allclose(sent - here, [0.25, 0.05, 7.0])
    assert too_far.tolist() == [True, False, False]
    for _ in range(2):  # the joint is blocked, so its travel is forgotten
        limit.note(here)
    np.testing.assert_allclose(limit.next(here + 0.5, here)[0] - here, [0.1, 0.1, 0.5])
