from pathlib import Path

import numpy as np
import pytest

from residual_rl import UserError, api
from residual_rl.deploy.catch_up import CatchUp
from tests.deploy.bench import Obedient, roll_out
from tests.support import experiment, read, started

BUNDLE = Path(__file__).parents[1] / "stored/v2/reach_bundle"
STEP = np.array([0.01, 0.0, 0.0])


class Sluggish(Obedient):
    """Its joints cover a fifth of the way to their targets in each step."""

    def write(self, command):
        super().write({k: 0.8 * self.values[k] + 0.2 * target for k, target in command.items()})
        return command


def last_move(catch_up, response):
    hand = np.zeros(3)
    for _ in range(300):
        move = response * (catch_up(hand, hand + STEP) - hand)
        hand = hand + move
    return move[0]


@pytest.mark.parametrize("response", [0.65, 0.3, 0.1])
def test_the_steady_speed_is_that_of_a_hand_calculation(response):
    # Owed: e = 19 (0.65 step - v). The hand: v = response (step + e).
    expected = STEP[0] * (1 + 19 * 0.65) / (1 / response + 19)
    assert last_move(CatchUp(0.65, 1.0), response) == pytest.approx(expected, rel=1e-4)


def test_it_measures_how_much_slower_than_in_simulation_the_hand_is():
    last_move(catch_up := CatchUp(0.65, 0.0), 0.13)
    assert catch_up.speed_share == pytest.approx(0.2, rel=0.01)


def test_a_blocked_hand_is_pressed_no_further_than_the_limit_and_then_let_off():
    catch_up, hand = CatchUp(0.65, 0.03), np.zeros(3)
    assert max(catch_up(hand, STEP)[0] for _ in range(50)) == pytest.approx(0.01 + 0.03)
    assert [catch_up(hand, hand)[0] for _ in range(80)][-1] < 0.001


def test_the_declared_response_is_the_simulated_hands():
    one = experiment("reach", {})
    env, places = started(one), []
    for _ in range(8):
        env.step(np.array([[0.0, 0.2, 0.0, 0.0]]))
        places.append(read(env, "grip_position.y").item())
    assert (places[-1] - places[-2]) / (0.2 * 0.05) == pytest.approx(
        one.task.hand_response, abs=0.03
    )


def test_it_speeds_up_the_policy_and_leaves_the_users_base_alone(tmp_path):
    def travel(mode, most_m):
        (out := tmp_path / f"{mode} {most_m}").mkdir()
        steps = roll_out(
            BUNDLE, Sluggish(BUNDLE), out, mode, steps=5, speed_share=1.0, catch_up_m=most_m
        )
        return np.linalg.norm(
            np.subtract(steps[-1]["observation"][:3], steps[0]["observation"][:3])
        )

    assert travel("full", 0.1) > 1.3 * travel("full", 0.0)
    assert travel("shadow", 0.1) == pytest.approx(travel("shadow", 0.0), rel=1e-6)


def test_a_robot_without_joint_targets_refuses_it(tmp_path):
    with pytest.raises(UserError, match="catch_up_m is for"):
        api.rollout(bundle=BUNDLE, robot="sim", guards={"catch_up_m": 0.1}, out=tmp_path / "out")
