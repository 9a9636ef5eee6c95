"""The standard errors fit every task, and each is what its name says."""

import numpy as np
import pytest

from residual_rl.analysis.margins.errors import HELD_OUT, standard_errors
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, score
from residual_rl.analysis.variations import Variations
from tests.support import experiment, seeds

NAMES = ["door", "insert", "quadruped", "slide", "so101", "trifinger", "walker"]


def errors_of(name, engine="mujoco", **options):
    task = experiment(name, **options).task
    return {error.name: error for error in standard_errors(task, engine)}


@pytest.mark.parametrize("name", NAMES)
def test_each_kind_of_task_can_have_all_of_its_errors_and_keeps_some_from_training(name):
    errors = list(errors_of(name).values())
    assert len(errors) == 2 * len({error.kind for error in errors}) >= 14
    assert {error.kind for error in errors} & set(HELD_OUT)
    variations = Variations(experiment(name), [error.change for error in errors])
    env = variations.experiment.simulate(len(errors), "mujoco", 1)
    rows = [variations.parameters(env.parameter_layout, e.change, seeds(1)) for e in errors]
    env.reset(np.ones(env.count, dtype=bool), seeds(1).repeat(env.count), np.vstack(rows))
    assert len(np.unique(env.parameters, axis=0)) == len(errors)
    assert not env.step(np.tile(env.spec.idle_action, (env.count, 1))).diverged.any()


def test_errors_are_named_in_the_robots_own_units_and_aimed_at_its_parts():
    errors = errors_of("door")
    assert errors["a gripper of 0.08 m/s"].reliance == "a gripper faster than 0.08 m/s"
    assert errors["50 ms more latency"].term.value == 1
    assert errors["readings 100 ms late"].term.target[:2] == ("handle_position", "handle_angle")
    assert "door" in errors["objects with 1.5 times their mass"].term.target
    assert "a gripper with 50% of its force" in errors
    assert not any("gripper" in name for name in errors_of("push"))
    assert errors_of("insert")["forces off by up to 1 N"].term.target == ("wrist_force",)


def test_an_engine_gets_only_the_errors_that_it_can_have():
    assert not any("contact" in name for name in errors_of("push", "bullet"))
    pendulum = errors_of("gym", "gymnasium", id="Pendulum-v1").values()
    parameters = {error.term.parameter for error in pendulum}
    assert parameters == {"action_delay", "sensor_delay", "sensor_dropout"}


@pytest.mark.parametrize("options", [{"arm": "servos"}, {"arm": "mocap"}])
def test_episodes_that_share_a_batch_are_those_of_their_own_randomization(options):
    one = experiment("pick_and_place", episode_steps=12, **options)
    errors = errors_of("pick_and_place", **options)
    variations = Variations(one, [error.change for error in errors.values()])
    changes = [{}, errors["40 ms more latency"].change, errors["a gripper of 0.04 m/s"].change]
    base = Contender("", one.base_controller_spec())
    player = Player(variations.experiment.simulate(5, "mujoco", 1))
    together = variations.score(player, base, [(change, seeds(3)) for change in changes])
    for change, scores in zip(changes, together, strict=True):
        terms = {name: term.to_config() for name, term in {**one.randomization, **change}.items()}
        alone = experiment("pick_and_place", terms, episode_steps=12, **options)
        expected = score(alone.simulate(3, "mujoco", 1), base.controller_spec, None, seeds(3))
        np.testing.assert_allclose(scores.returns, expected.returns, rtol=1e-9)
    assert (together[0].returns != together[1].returns).any()
