"""Each update rule and option, against a hand calculation or torch's own distributions."""

import math

import numpy as np
import pytest
import torch
from torch import distributions

from residual_rl import UserError
from residual_rl.learn.algorithms.trpo import conjugate_gradient
from residual_rl.learn.networks.actors_and_critics import Critics, HashActor
from residual_rl.learn.networks.image_encoder import shifted
from residual_rl.learn.off_policy import Batch
from residual_rl.learn.on_policy import Rollout
from residual_rl.learn.schedules import Schedule
from tests.learn.toy import CONTROLLER_SPEC, Line, loop
from tests.support import run_config

PLAIN = {"discount": 0.5, "reward_scale": 1.0}


def blank(learner, count):
    """States that the gate leaves open, and in which an actor with no hidden layer sees nothing."""
    states = np.zeros((count, learner.inputs.state_size), dtype=np.float32)
    states[:, CONTROLLER_SPEC.features.size - 2] = 1
    learner.actor.normalizer.shift.copy_(torch.tensor(states[0, : CONTROLLER_SPEC.features.size]))
    return states


def batch_of(learner, rewards, weights):
    states = torch.tensor(blank(learner, len(rewards)))
    return Batch(states, states[:, :1], torch.tensor(rewards), torch.tensor(weights), states)


def answering(critics, *values):
    with torch.no_grad():
        for member, value in zip(critics.members, values, strict=True):
            member[-1].weight.zero_(), member[-1].bias.copy_(torch.tensor(value))


def two_tries(learner):
    """A residual of 0.2 did well, and one of -0.4 badly."""
    return Rollout(blank(learner, 2), np.array([[0.2], [-0.4]]), np.array([3.0, 1.0]), np.zeros(2))


@pytest.mark.parametrize("algo", ["a2c", "reinforce"])
def test_the_policy_gradient(algo):
    settings = {"hidden": [], "initial_std": 0.5, "entropy_weight": 0.1, "max_gradient_norm": 99}
    learner = loop(algo, Line(2), symmetric=False, **settings).learner
    learner.update(two_tries(learner), move_actor=True)
    # With advantages of 1 and -1: mean(A a) / s^2, and mean(A (a^2 / s^2 - 1)) + 0.1.
    assert -learner.actor.head.bias.grad.item() == pytest.approx(0.3 / 0.25)
    assert -learner.policy_parameters[-1].grad.item() == pytest.approx(-0.06 / 0.25 + 0.1)


def test_reinforce_sums_to_the_end_and_drops_unfinished_episodes():
    trainer = loop("reinforce", Line(1, 1.0), explore=False, **PLAIN)
    trainer.learner.value = lambda states: np.full(len(states), 9.0)
    rollout = trainer.collect(5)
    np.testing.assert_allclose(rollout.returns, [-0.65625, -0.3125, -0.125])
    np.testing.assert_allclose(rollout.advantages, rollout.returns - 9)


def test_a2c_with_lambda_one_has_n_step_returns():
    trainer = loop("a2c", Line(1, 1.0), explore=False, gae_lambda=1.0, **PLAIN)
    trainer.learner.value = lambda states: np.full(len(states), 8.0)
    np.testing.assert_allclose(trainer.collect(2).returns, [-0.5 - 0.125 + 2, -0.25 + 4])


def test_trpo_steps_along_the_natural_gradient_to_the_edge_of_its_region():
    settings = {"hidden": [], "initial_std": 0.5, "max_kl": 1e-4, "damping": 0.0}
    learner = loop("trpo", Line(2), symmetric=False, curvature_every=1, **settings).learner
    kl = learner.update(two_tries(learner), move_actor=True)["kl"]
    mean, std = learner.actor.head.bias.tanh().item(), learner.log_std.exp().item()
    # The Fisher matrix is diag(1 / s^2, 2), and the gradient (1.2, -0.24).
    assert mean / math.log(std / 0.5) == pytest.approx(0.3 / -0.12, rel=1e-2)
    old, new = distributions.Normal(0.0, 0.5), distributions.Normal(mean, std)
    assert kl == pytest.approx(distributions.kl_divergence(old, new).item(), rel=1e-2)
    assert 0.6e-4 < kl <= 1e-4


def test_conjugate_gradient_solves_a_system():
    root = torch.randn(5, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrix, target = root @ root.T + torch.eye(5), root[0]
    found = conjugate_gradient(matrix.mv, target, 5)
    torch.testing.assert_close(found, torch.linalg.solve(matrix, target))


@pytest.mark.parametrize(("double", "value"), [(True, 2.0), (False, 6.0)])
def test_dqn_lets_one_network_choose_and_the_other_judge(double, value):
    learner = loop("dqn", Line(1), double=double, dueling=False, levels=[1.0]).learner
    answering(learner.critics, [0.0, 5, 1]), answering(learner.target_critics, [1.0, 2, 6])
    assert learner.target(batch_of(learner, [1.0], [0.5])).item() == 1 + 0.5 * value


def test_dueling_adds_a_common_value_to_centred_advantages():
    learner = loop("dqn", Line(1), dueling=True, levels=[1.0]).learner
    assert learner.actor.action_set.ravel().tolist() == [0, 1, -1]
    answering(learner.critics, [0.0, 1, 5, 10])
    assert learner.critics(torch.tensor(blank(learner, 1))).ravel().tolist() == [8, 9, 13]


@pytest.mark.parametrize(
    ("exploration", "chances"),
    [("epsilon_greedy", [0.1, 0.1, 0.8]), ("boltzmann", [1 / 7, 2 / 7, 4 / 7])],
)
def test_choices_are_made_with_their_chances(exploration, chances):
    settings = {"exploration": exploration, "epsilon": 0.5, "temperature": 2.0, "levels": [1.0]}
    learner = loop(
        "sarsa", Line(1), dueling=False, **settings
    ).learner  # its schedule starts at 0.6
    answering(learner.critics, (1.2 * np.log([1, 2, 4])).tolist())
    learner.follow_critic()
    made = learner.explore(blank(learner, 20_000))
    np.testing.assert_allclose([np.mean(made == r) for r in (0, 1, -1)], chances, atol=0.01)


def test_sarsa_bootstraps_from_the_choice_that_was_really_made():
    settings = {"dueling": False, "levels": [1.0], "gae_lambda": 0.0, "epsilon": 0.5, **PLAIN}
    trainer = loop("sarsa", Line(1, 1.0), **settings)
    answering(trainer.learner.critics, [30.0, 20, 10])
    trainer.collector.controller.actor = lambda features: -np.ones((1, 1))  # it undoes the base
    expected = 0.8 * 30 + 0.1 * 20 + 0.1 * 10
    np.testing.assert_allclose(trainer.collect(2).returns, [-1 + 0.5 * 10, -1 + 0.5 * expected])


def test_sac_knows_the_density_of_its_samples():
    learner = loop("sac", Line(1), initial_std=0.7).learner
    learner.actor.head.bias.data.fill_(0.3)
    residual, density = learner.sample(torch.zeros(50, CONTROLLER_SPEC.features.size))
    squashed = distributions.TransformedDistribution(
        distributions.Normal(0.3, 0.7), distributions.TanhTransform()
    )
    torch.testing.assert_close(density, squashed.log_prob(residual[:, 0]), atol=1e-3, rtol=0)


def test_sacs_target_has_the_least_of_a_few_critics_and_the_entropy():
    learner = loop("sac", Line(1), critics=3, initial_temperature=0.2).learner
    answering(learner.target_critics, [3.0], [5.0], [7.0])
    learner.sample = lambda features: (torch.zeros(1, 1), torch.tensor([-2.0]))
    found = {round(learner.target(batch_of(learner, [1.0], [0.5])).item(), 4) for _ in range(30)}
    assert found == {1 + 0.5 * (3 + 0.4), 1 + 0.5 * (5 + 0.4)}


@pytest.mark.parametrize(("wanted", "rises"), [(0.6, True), (-3.0, False)])
def test_the_temperature_rises_while_the_entropy_is_too_low(wanted, rises):
    learner = loop("sac", Line(1), target_entropy=wanted, initial_std=0.2).learner
    before = learner.temperature.item()
    learner.improve(torch.tensor(blank(learner, 64)))
    assert (learner.temperature.item() > before) == rises


def test_a_critic_of_commands_sees_base_plus_residual_within_the_limits():
    trainer = loop("sac", Line(1, 1.0), explore=False)
    first = trainer.collector.collect(1).before[0]  # the base gives 0.5
    states = torch.tensor(trainer.learner.inputs.states_at(first))
    found = trainer.learner.inputs.command(states.expand(2, -1), torch.tensor([[-0.4], [3.0]]))
    torch.testing.assert_close(found, torch.tensor([[0.3], [1.0]]))


def test_a_large_ensemble_gives_what_its_members_do():
    critics, states = Critics(3, 0, 4, [8, 8], True, 0.01), torch.randn(5, 3)
    alone = torch.cat([critics(states, chosen=[index]) for index in range(4)])
    torch.testing.assert_close(critics(states), alone)


def test_popart_rescales_without_changing_any_value():
    learner = loop("td3", Line(1), popart=True).learner
    states, residuals = torch.randn(4, learner.inputs.state_size), torch.zeros(4, 1)
    networks = (learner.critics, learner.target_critics)
    before = [network(states, residuals) for network in networks]
    targets = torch.tensor([98.0, 98, 102, 102])
    errors = learner.value_errors(lambda: networks[0](states, residuals), targets)
    torch.testing.assert_close(errors, (before[0] - targets) / 2)
    torch.testing.assert_close(networks[1](states, residuals), before[1], atol=1e-4, rtol=0)


def test_replay_is_drawn_by_priority_and_weighted_against_it():
    settings = {"priority_exponent": 0.5, "importance_exponent": 1.0, "batch_size": 6000}
    trainer = loop("td3", Line(1, 1.0), explore=False, symmetric=False, **settings)
    trainer._collect(3)
    places = trainer.replay.sample(50, 1, 0.5, trainer.learner.random).states[:, 0]
    trainer.replay.prioritize(np.where(places == 0, 16.0, 1.0), 0.5)
    (batch,) = trainer.learner.batches(trainer.replay, 1)
    first = batch.states[:, 0] == 0
    assert first.float().mean() == pytest.approx(4 / 6, abs=0.02)
    torch.testing.assert_close(batch.importance, torch.where(first, 0.25, 1.0), atol=1e-3, rtol=0)


def test_parameter_noise_settles_at_the_wanted_change_and_holds_through_an_episode():
    learner = loop("td3", Line(1), noise="parameter", noise_std=0.2).learner
    features = np.random.default_rng(0).standard_normal(
        (32, CONTROLLER_SPEC.features.size), np.float32
    )
    sizes = []
    for _ in range(700):
        learner.start_episodes(np.ones(1, dtype=bool))
        sizes.append(np.sqrt(np.mean((first := learner.explore(features)) ** 2)))
    assert np.median(sizes[400:]) == pytest.approx(0.2, rel=0.2)
    np.testing.assert_allclose(learner.explore(features), first, atol=0.02)


def test_schedules():
    assert Schedule("linear", 1, 0.2, over=0.5)(0.25) == pytest.approx(0.6)
    assert Schedule("exponential", 1, 0.01)(0.5) == pytest.approx(0.1)
    assert Schedule("linear", 0, 1, over=0.1)(0.7) == 1 and Schedule("constant", 0.3, 9)(1) == 0.3


def test_the_bound_and_the_share_of_corrected_steps_follow_their_schedules():
    schedules = {"bound": {"start": 0.0, "end": 0.4}, "residual_on": {"start": 0.0, "end": 0.5}}
    learner = loop("sac", Line(1), schedules=schedules).learner
    learner.anneal(0.5)
    learner.actor.head.bias.data.fill_(9.0)
    features = np.zeros((4000, CONTROLLER_SPEC.features.size), dtype=np.float32)
    np.testing.assert_allclose(learner.actor.act(features), 0.2, rtol=1e-5)
    explored = learner.explore(features)
    assert explored.max() <= 0.2 and np.mean(explored != 0) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_recurrent_actor_trains_on_what_it_did_and_forgets_between_episodes(cell):
    trainer = loop("ppo", Line(2, 1.0), recurrent=cell, recurrent_size=4)
    learner = trainer.learner
    torch.nn.init.normal_(learner.actor.head.weight)
    trainer.collector.controller.actor = learner.actor.act
    trainer.collect(1)  # so that the next begins within an episode
    rollout = trainer.collect(8)
    means = learner.means(torch.tensor(rollout.states), sequences=2).detach()
    np.testing.assert_allclose(means, rollout.residuals, atol=1e-6)
    np.testing.assert_allclose(rollout.residuals[:6], rollout.residuals[6:12], atol=1e-6)


def test_the_random_residual_is_uniform():
    actor = HashActor(20, 2)
    drawn = actor.act(np.random.default_rng(0).standard_normal((5000, 20), np.float32))
    np.testing.assert_allclose(np.quantile(drawn, [0.1, 0.5, 0.9]), [-0.8, 0, 0.8], atol=0.04)
    assert abs(np.corrcoef(drawn.T)[0, 1]) < 0.05


def test_a_shift_moves_an_image_and_repeats_its_edge():
    moved = shifted(torch.arange(9.0)[None], (3, 3, 1), np.array([[1, -1]]))
    assert moved.ravel().tolist() == [1, 2, 2, 1, 2, 2, 4, 5, 5]


@pytest.mark.parametrize(
    ("algo", "settings", "changes", "cause"),
    [
        ("td3", {"recurrent": "gru"}, {}, "setting for algo=td3 'algo.recurrent'"),
        ("ppo", {"priority_exponent": 0.6}, {}, "setting for algo=ppo 'algo.priority_exponent'"),
        ("dqn", {"hindsight_goals": 2}, {}, "setting for algo=dqn 'algo.hindsight_goals'"),
        ("ppo", {"recurrent": "gru"}, {"symmetry": True}, "symmetry does not apply with algo.rec"),
        ("dqn", {}, {"privileged_critic": True}, "privileged_critic does not apply with algo=dqn"),
        ("trpo", {}, {"pixels": True}, "pixels does not apply with algo=trpo"),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(algo, settings, changes, cause):
    with pytest.raises(UserError, match=cause):
        run_config(algo, algo_settings=settings, **changes)


def test_a_schedule_that_does_not_apply_is_refused_by_name():
    with pytest.raises(UserError, match="schedule for algo=td3 'clip_range'"):
        loop("td3", Line(1), schedules={"clip_range": {"end": 0.5}})


def test_an_unlikely_mirror_image_counts_for_less_and_a_likely_one_for_no_more():
    learner = loop("a2c", Line(2)).learner
    weights = learner.trusted(torch.tensor([0.4, 0.2, 0.1, 0.8]).log())
    torch.testing.assert_close(weights, torch.tensor([1, 1, 0.25, 1]))


@pytest.mark.parametrize("algo", ["ppo", "a2c", "trpo"])
def test_a_mean_that_is_stuck_at_its_bound_comes_back(algo):
    learner = loop(algo, Line(2), symmetric=False, hidden=[]).learner
    learner.actor.head.bias.data.fill_(12.0)
    learner.update(two_tries(learner), move_actor=True)
    assert learner.actor.head.bias.item() < 11.9999
