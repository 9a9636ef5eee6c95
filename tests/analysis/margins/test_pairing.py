"""When a policy is said to fall below its base, and how many episodes that takes."""

from types import SimpleNamespace

import numpy as np
import pytest

from residual_rl.analysis.margins.errors import standard_errors
from residual_rl.analysis.margins.pairing import Margin, Pairing
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender
from residual_rl.core.measures import SUCCESS, Measure
from tests.support import experiment, seeds

COST = Measure("cost", "cost", -1, ".1f")


def margin(base, policy, objective=SUCCESS):
    def scores(values):
        values = np.array(values)
        return SimpleNamespace(success=values, objective=objective, of=lambda measure: values)

    return Margin(None, scores(base), scores(policy))


@pytest.mark.parametrize(("lost", "won", "is_clear"), [(6, 0, False), (7, 0, True), (9, 1, False)])
def test_lost_episodes_are_judged_by_the_sign_test(lost, won, is_clear):
    # By hand: 1 / 64, 1 / 128 and 11 / 1024, against 1%.
    base = [True] * lost + [False] * won + [True] * 20
    policy = [False] * lost + [True] * won + [True] * 20
    assert margin(base, policy).falls_below == is_clear
    assert not margin(policy, base).falls_below


@pytest.mark.parametrize(
    ("base_failures", "failures", "is_lost"), [(40, 25, True), (60, 25, False), (20, 12, False)]
)
def test_a_gain_is_lost_where_an_error_hurts_and_leaves_over_half_of_the_failures(
    base_failures, failures, is_lost
):
    base, policy = (np.arange(100) >= count for count in (base_failures, failures))
    assert margin(base, policy).loses_the_gain(usual_success=0.95) == is_lost


def test_a_cost_falls_below_when_it_is_higher_and_seldom_by_chance():
    random = np.random.default_rng(0)
    base = random.normal(10, 1, (2000, 32))
    equal = base + random.normal(0, 1, base.shape)
    alarms = [margin(*pair, COST).falls_below for pair in zip(base, equal, strict=True)]
    assert 0.003 < np.mean(alarms) < 0.02
    assert margin(base[0], equal[0] + 1, COST).falls_below
    assert not margin(base[0], equal[0] - 1, COST).falls_below


def test_only_an_error_under_which_the_policy_is_behind_gets_more_episodes():
    one = experiment("reach", {}, arm="mocap", episode_steps=9).with_base_params({"gain": 10})
    names = ("80 ms more latency", "a physics step of 5 ms")
    errors = [error for error in standard_errors(one.task, "mujoco") if error.name in names]
    players = []

    def simulate(roomy, episodes):
        players.append(Player(roomy.simulate(episodes, "mujoco", 1)))
        return players[-1]

    pairing = Pairing(one, errors, simulate, seeds(64), first=4)
    policy = Contender("", one.with_base_params({"gain": 6}).base_controller_spec())
    late, finer = pairing.margins(policy)
    assert late.falls_below and len(late.policy.success) in (8, 16)
    assert not finer.falls_below and len(finer.policy.success) == 4
    played = players[0].episodes
    pairing.margins(policy)
    assert players[0].episodes == 1.5 * played  # the base's episodes were kept
