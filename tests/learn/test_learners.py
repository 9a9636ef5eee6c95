import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from residual_rl.analysis.scoring import score
from residual_rl.learn.networks.normalizer import Normalizer
from tests.learn.toy import CONTROLLER_SPEC, Line, loop, weights
from tests.support import seeds

ALGOS = ["ppo", "a2c", "trpo", "reinforce", "sarsa", "ddpg", "td3", "sac", "dqn"]
OPTIONS = [
    ("ppo", {"recurrent": "gru", "recurrent_size": 8}),
    ("a2c", {"recurrent": "lstm", "recurrent_size": 8}),
    ("ppo", {"popart": True, "reward_scale": 1000.0}),
    ("td3", {"noise": "parameter", "priority_exponent": 0.6, "critic_input": "command"}),
    ("dqn", {"exploration": "boltzmann", "popart": True}),
]


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.mark.parametrize(("algo", "options"), [*((algo, {}) for algo in ALGOS), *OPTIONS])
def test_each_learner_finds_the_correction(algo, options):
    """The base loses 0.44 on average, and the best residual, which doubles its move, nothing."""
    settings = {"discount": 0.5, "reward_scale": 1.0, "hidden": [32], **options}
    if "critic_input" in options:  # a sum takes longer to tell from its parts
        settings |= {"updates_per_step": 0.1, "critic_warmup_steps": 3000}
    settings |= {"batch_size": 64} if algo not in ("a2c", "reinforce") else {}
    settings |= {"actor_learning_rate": 3e-3} if algo in ("a2c", "reinforce") else {}
    trainer = loop(algo, Line(16), **settings)
    while trainer.collector.steps < 20_000:
        trainer.iterate(10**6)
    assert (
        score(
            Line(64), trainer.learner.inputs.controller_spec, trainer.learner.actor.act, seeds(64)
        ).returns.mean()
        > -0.22
    )


@pytest.mark.parametrize("algo", ALGOS)
def test_warm_up_moves_the_critic_and_not_the_actor(algo):
    trainer = loop(algo, Line(8), critic_warmup_steps=800)
    actor, critics = weights(trainer.learner.actor), weights(trainer.learner.critics)
    while trainer.collector.steps < 800:
        trainer.iterate(10**6)
    assert torch.equal(weights(trainer.learner.actor), actor)
    assert not torch.equal(weights(trainer.learner.critics), critics)
    trainer.iterate(10**6)
    assert not torch.equal(weights(trainer.learner.actor), actor)


@pytest.mark.parametrize("algo", ["ppo", "td3"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_the_mirror_teaches_the_side_that_was_never_visited(algo, symmetric):
    settings = {"discount": 0.5, "reward_scale": 1.0, "hidden": [32], "batch_size": 64}
    if algo == "td3":
        settings["updates_per_step"] = 0.1
    trainer = loop(algo, Line(16, goal=0.8), symmetric=symmetric, **settings)
    while trainer.collector.steps < 12_000:
        trainer.iterate(10**6)
    unseen = score(
        Line(1, goal=-0.8), CONTROLLER_SPEC, trainer.learner.actor.act, seeds(1)
    ).returns[0]
    assert (unseen > -0.4) == symmetric  # the base earns -0.7


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0.0), ("ornstein_uhlenbeck", 0.8)])
def test_exploration_noise_has_its_spread_and_memory(noise, correlation):
    learner = loop("ddpg", Line(200), noise=noise, noise_std=0.3, noise_reversion=0.2).learner
    features = np.zeros((200, CONTROLLER_SPEC.features.size), dtype=np.float32)
    drawn = np.array([learner.explore(features) for _ in range(120)])[20:]
    assert drawn.std() == pytest.approx(0.3, rel=0.05)
    assert np.corrcoef(drawn[1:].ravel(), drawn[:-1].ravel())[0, 1] == pytest.approx(
        correlation, abs=0.03
    )


def test_gradients_are_clipped_to_the_norm():
    learner = loop("ddpg", Line(1), max_gradient_norm=0.5).learner
    learner.descend("critic", 1e3 * sum(p.sum() for p in learner.critics.parameters()))
    norm = torch.cat([p.grad.flatten() for p in learner.critics.parameters()]).norm()
    assert norm.item() == pytest.approx(0.5)


def test_critic_l2_shrinks_weights_that_nothing_else_moves():
    learner = loop("ddpg", Line(1), critic_l2=0.01).learner
    before = weights(learner.critics).norm()
    learner.descend("critic", 0 * sum(p.sum() for p in learner.critics.parameters()))
    assert weights(learner.critics).norm() < before


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_running_moments_equal_those_of_all_the_data(sizes):
    data = 100 + torch.randn(sum(sizes), 2, generator=torch.Generator().manual_seed(0))
    normalizer = Normalizer(2)
    for part in data.split(sizes):
        normalizer.observe(part)
    np.testing.assert_allclose(normalizer.mean, data.double().numpy().mean(axis=0))
    np.testing.assert_allclose(normalizer.variance, data.double().numpy().var(axis=0), atol=1e-9)


def test_an_entry_that_was_constant_stays_small_when_it_twitches():
    normalizer = Normalizer(1, floor=0.01)
    normalizer.observe(torch.ones(100, 1))
    assert normalizer(torch.tensor([[1.001]])).item() == pytest.approx(0.1, rel=1e-3)


def test_statistics_are_symmetric_and_acting_leaves_them_alone():
    trainer = loop("ppo", Line(8, goal=1.0))
    trainer.iterate(10**6)
    normalizer = trainer.learner.actor.normalizer
    assert normalizer.mean[:2].abs().max() < 1e-9 and normalizer.variance[1] == pytest.approx(1)
    count = normalizer.count.item()
    score(Line(4), CONTROLLER_SPEC, trainer.learner.actor.act, seeds(4))
    assert normalizer.count.item() == count
