import gc
import multiprocessing
import os

import gymnasium
import numpy as np
import pytest

from residual_rl.sim.backends import gymnasium_engine
from tests.support import experiment, seeds

HEAVIER = {"parameter": "attribute", "target": "m", "distribution": "uniform", "low": 1, "high": 2}


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(gymnasium_engine, "_WORTH_A_PROCESS_S", -1.0)


def pendulums(threads):
    env = experiment("gym", {"mass": HEAVIER}, id="Pendulum-v1").simulate(5, "gymnasium", threads)
    env.reset(np.ones(5, dtype=bool), seeds(5))
    return env


def swung(env, steps):
    return np.array([env.step(np.sin(env.observation[:, :1] * 9)).reward for _ in range(steps)])


def test_workers_give_the_rewards_of_one_process_and_end_with_their_batch():
    before = set(multiprocessing.active_children())
    env = pendulums(threads=3)
    assert len(set(multiprocessing.active_children()) - before) == 2
    np.testing.assert_array_equal(swung(env, 30), swung(pendulums(threads=1), 30))
    del env
    gc.collect()
    assert set(multiprocessing.active_children()) <= before


def test_the_episodes_of_a_killed_worker_go_on_unchanged():
    before = set(multiprocessing.active_children())
    env = pendulums(threads=3)
    first = swung(env, 10)
    (set(multiprocessing.active_children()) - before).pop().kill()
    np.testing.assert_array_equal([*first, *swung(env, 10)], swung(pendulums(threads=1), 20))


def test_an_error_in_a_worker_is_raised_here(monkeypatch):
    kind, parent = type(gymnasium.make("Pendulum-v1").unwrapped), os.getpid()
    step, raised_in = kind.step, []

    def fragile(self, action):
        if action[0] > 1.5:
            raised_in.append(os.getpid())
            raise ZeroDivisionError
        return step(self, action)

    monkeypatch.setattr(kind, "step", fragile)
    with pytest.raises(ZeroDivisionError):
        pendulums(threads=2).step(np.array([[0.0], [2.0], [0.0], [0.0], [0.0]]))
    assert raised_in == [parent]
