import mujoco
import numpy as np
import pytest

from residual_rl.analysis.playing import play
from residual_rl.core.controller import Controller
from tests.support import constant, experiment, read, seeds, started


def angle_under_load(env, newtons):
    """Press on the middle of the door, in the direction in which it opens."""
    door = env.engine.model.body("door").id
    env.engine.external_forces()[:, door, 0] = newtons * read(env, "opens_away")[:, 0]
    for _ in range(15):
        env.step(np.tile([-0.5, 0, 0, 0, 0, 1.0], (env.count, 1)))
    return read(env, "door_angle")


@pytest.mark.parametrize("handle", ["lever", "round"])
def test_the_latch_holds_until_the_handle_turns(handle):
    assert angle_under_load(started(experiment("door", handle=handle), 16), 150).max() < 0.02


def test_a_pull_handles_catch_holds_a_light_load_and_yields_to_a_firm_one():
    one = experiment("door", {}, handle="pull")
    assert angle_under_load(started(one, 8), 10).max() < 0.02
    assert angle_under_load(started(one, 8), 80).min() > 0.3


def test_nothing_but_contact_joins_hand_and_door():
    one = experiment("door", {"soap": constant("friction", 0.02, "handle")}, handle="round")
    env = one.simulate(8, "mujoco", 1)
    assert (env.engine.model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)).all()
    for _ in play(env, Controller(one.base_controller_spec(), 8), seeds(8)):
        assert read(env, "door_angle").max() < 0.02


@pytest.mark.parametrize("hinge", ["left", "right"])
@pytest.mark.parametrize("opening", ["push", "pull"])
def test_the_handle_travels_on_the_arc_around_its_hinge(hinge, opening):
    one = experiment("door", {}, handle="round", hinge=hinge, opening=opening)
    env = started(one)
    start = read(env, "handle_position")[0]
    for _ in play(env, Controller(one.base_controller_spec(), 1), seeds(1)):
        pass
    angle, side, away = (
        read(env, "door_angle").item(),
        hinge == "left" or -1,
        opening == "push" or -1,
    )
    assert angle > 0.5
    arm = complex(-0.08, -0.5 * side)
    moved = arm * np.exp(1j * angle * side * away) - arm
    np.testing.assert_allclose(
        read(env, "handle_position")[0] - start, [moved.real, moved.imag, 0], atol=1e-3
    )


def test_the_handle_offset_moves_the_handle_by_that_much():
    env = started(experiment("door"), 16)
    offset = env.parameters[:, env.parameter_layout["handle_offset"]]
    nominal = read(started(experiment("door", {}), 16), "handle_position")
    np.testing.assert_allclose(read(env, "handle_position") - nominal, offset, atol=1e-9)
