import numpy as np
import pytest
import torch

from residual_rl import UserError
from residual_rl.config.experiment import Experiment
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.layout import Layout
from residual_rl.learn.inputs import Inputs
from tests.learn.toy import SPEC, Halfway, Line, loop, weights
from tests.support import experiment

GATED = ControllerSpec(SPEC, Halfway, {}, {"move": 0.5}, history=1, off_in=["done"])


def test_the_residual_is_zero_in_a_gated_phase_and_acts_in_the_others():
    decision = Controller(GATED, 2, lambda features: np.ones((2, 1)))(
        np.array([[0, 0.01], [0, 0.4]])
    )
    np.testing.assert_allclose(decision.residual[:, 0], [0, 1])
    np.testing.assert_allclose(decision.command[:, 0], [0, 0.7])


def test_nothing_corrects_a_resting_base_unless_the_caller_or_a_stored_run_says_so(tmp_path):
    def is_open_at_rest(one):
        return one.controller_spec(history=0).open_phases[-1]

    assert not is_open_at_rest(experiment("push"))
    assert is_open_at_rest(experiment("push", residual_off_in=[]))
    assert experiment("push").to_config()["env"]["residual_off_in"] == ("rest",)
    stored = experiment("push").to_config()
    del stored["env"]["residual_off_in"]
    assert is_open_at_rest(Experiment.from_config(**stored, holder=tmp_path))


@pytest.mark.parametrize("algo", ["ppo", "ddpg", "td3"])
def test_gated_steps_train_the_critic_and_not_the_actor(algo):
    trainer = loop(algo, Line(8, goal=0.01), controller_spec=GATED)
    actor, critics = weights(trainer.learner.actor), weights(trainer.learner.critics)
    while trainer.collector.steps < 800:
        trainer.iterate(10**6)
    assert torch.equal(weights(trainer.learner.actor), actor)
    assert not torch.equal(weights(trainer.learner.critics), critics)


def test_in_ppo_the_advantages_of_gated_steps_make_no_difference():
    results = []
    for gated_advantage in (-50.0, 7.0):
        trainer = loop("ppo", Line(32), controller_spec=GATED)
        rollout = trainer.collect(12)
        gated = rollout.residuals[:, 0] == 0
        assert 0 < gated.mean() < 0.5
        rollout.advantages[gated] = gated_advantage
        trainer.learner.update(rollout, move_actor=True)
        results.append(weights(trainer.learner.actor))
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("phases", "message"),
    [
        (["swung"], "Did you mean 'swing'"),
        (["approach", "reach", "grasp", "turn", "SWING"], "every phase"),
    ],
)
def test_a_gate_that_makes_no_sense_is_refused(phases, message):
    with pytest.raises(UserError, match=message):
        experiment("door", residual_off_in=phases).controller_spec(history=0)


def test_a_gate_on_one_leg_alone_is_refused_with_the_mirror():
    controller_spec = experiment("walker", residual_off_in=["left_stance"]).controller_spec(
        history=0
    )
    with pytest.raises(UserError, match="not its symmetric counterpart"):
        Inputs(controller_spec, Layout([]), privileged=False, symmetric=True)
