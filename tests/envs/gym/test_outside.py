"""The benchmark conditions of tools/outside, against the libraries' own environments."""

import importlib

import gymnasium
import numpy as np
import pytest

from residual_rl.analysis.scoring import score
from residual_rl.config import project
from tests.support import ROOT, experiment, seeds

OUTSIDE = ROOT / "tools" / "outside"


@pytest.fixture(autouse=True)
def outside(monkeypatch):
    monkeypatch.setenv(project.VARIABLE, str(OUTSIDE))
    monkeypatch.syspath_prepend(OUTSIDE)


def test_the_lander_scores_as_in_a_plain_loop_whatever_was_played_before():
    pytest.importorskip("Box2D")
    from gymnasium.envs.box2d.lunar_lander import heuristic

    options = {"continuous": True, "enable_wind": True}
    one = experiment("gym", {}, id="LunarLander-v3", options=options, base="lander.py:control")
    env = one.simulate(2, "gymnasium", 1)
    scores = score(env, one.base_controller_spec(), None, seeds(4))
    for row, seed in enumerate(env.engine.state()["seeds"].tolist(), start=2):
        own, earned, ended = gymnasium.make("LunarLander-v3", **options), 0.0, ()
        observation, _ = own.reset(seed=seed)
        while not any(ended):
            observation, reward, *ended, _ = own.step(np.float32(heuristic(own, observation)))
            earned += reward
        assert (scores.returns[row], scores.success[row]) == (earned, earned >= 200)


@pytest.mark.filterwarnings("ignore:Constant")
@pytest.mark.parametrize("name", ["Peg", "Soccer"])
def test_a_sawyer_task_is_metaworlds_own_on_the_goal_of_its_seed(name):
    pytest.importorskip("metaworld")
    sawyer = importlib.import_module("sawyer")
    quick, policy = getattr(sawyer, name), getattr(sawyer, f"{name}Policy")()
    mend = {"reset_mocap_welds": quick.reset_mocap_welds}
    ours, theirs = quick(), type("Mended", quick.__bases__[1:], mend)()
    goals = [ours.reset(seed=seed)[0][-3:].tolist() for seed in (1, 2, 1)]
    assert goals[0] == goals[2] != goals[1]
    theirs._set_task_called, theirs._partially_observable = True, False
    del theirs.sawyer_observation_space
    for seed in (2, 3):
        observation, _ = ours.reset(seed=seed)
        theirs._last_rand_vec = ours._last_rand_vec
        np.testing.assert_allclose(observation, theirs.reset()[0], atol=1e-12)
        for _ in range(130):
            action = policy.get_action(observation)
            (observation, reward, *_, info), expected = ours.step(action), theirs.step(action)
            np.testing.assert_allclose(observation, expected[0], atol=1e-12)
            assert (reward, info["success"]) == pytest.approx((expected[1], expected[4]["success"]))
        assert info["success"]
