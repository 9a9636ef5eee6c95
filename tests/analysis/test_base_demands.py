"""A run's limits follow from its base."""

import numpy as np
import pytest

from residual_rl import api
from residual_rl.analysis.base_demands import BaseDemands
from residual_rl.analysis.scoring import score
from residual_rl.config.run import Run
from tests.support import experiment, seeds


def returns(one):
    return score(one.simulate(16, "mujoco", 1), one.base_controller_spec(), None, seeds(16)).returns


def test_the_limits_of_a_gentle_base_are_tight_and_leave_it_as_it_was():
    gentle = experiment("reach", base_params={"gain": 1.5})
    demands = BaseDemands.of(gentle, "mujoco", 1)
    assert 0.3 <= demands.speed_share < 0.9 and 0.1 < demands.tracking_rad < 0.3
    assert demands.slowed == 0 and "in no step" in demands.sentence()
    np.testing.assert_array_equal(returns(demands.applied_to(gentle)), returns(gentle))


def test_a_given_limit_stays_and_the_run_says_how_often_it_bites(tmp_path):
    env = {"name": "reach", "guards": {"speed_share": 0.1}}
    few = {"episodes": 2, "final_episodes": 2}
    run = api.train(env=env, steps=0, evaluation=few, threads=1, out=tmp_path)
    stored = Run.open(run.path).config.experiment
    assert stored.settings.guards.speed_share == 0.1 and stored.settings.guards.tracking_rad < 0.3
    assert BaseDemands.of(stored, "mujoco", 1).slowed > 0.5


@pytest.mark.parametrize("options", [{"arm": "mocap"}, {"guards": {"simulated": False}}])
def test_nothing_is_derived_where_no_limit_acts(options):
    assert BaseDemands.of(experiment("reach", **options), "mujoco", 1) is None
