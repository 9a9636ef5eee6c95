"""The controller of `new template=insert`, on readings that are written by hand and on an arm."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from residual_rl import api
from residual_rl.toolkit.tilt_and_slide import Phase, TiltAndSlide
from tests.support import ROBOTS, experiment

START_OF_SLIDE = [-0.0046, 0.0, 0.0]


@pytest.fixture(scope="module")
def spec():
    return experiment("insert").spec


def push(base, offset, tilt=0.0, force=(0.0, 0.0, 0.0)):
    """Take a step, and return the spring's force on the tip."""
    spec = base.spec
    layout = spec.observation
    tip = spec.idle_action[spec.action["target"]] + offset
    turned = Rotation.from_euler("y", tilt) * Rotation.from_euler("x", np.pi)
    observation = np.zeros((1, layout.size))
    observation[:, layout["tip_position"]] = tip
    observation[:, layout["peg_from_hole"]] = offset
    observation[:, layout["tip_orientation"]] = turned.as_quat(scalar_first=True)
    observation[:, layout["tip_force"]] = force
    action = base(observation)[0]
    return action[spec.action["stiffness"]] * (action[spec.action["target"]] - tip)


def test_the_weight_of_a_leaning_tool_is_cancelled(spec):
    """A sensor that was zeroed upright reads the weight times the change of the tool's axis."""
    light, heavy = TiltAndSlide(spec, 1), TiltAndSlide(spec, 1)
    above = np.add(START_OF_SLIDE, [0, 0, 0.006])
    for tilt in [0.0, *[0.26] * 30]:
        reading = 15.0 * np.array([np.sin(tilt), 0.0, np.cos(tilt) - 1.0])
        unloaded = push(light, above, tilt)
        loaded = push(heavy, above, tilt, reading)
    assert loaded + reading == pytest.approx(unloaded, abs=0.03)


def test_a_far_start_does_not_make_it_rush(spec):
    base = TiltAndSlide(spec, 1, {"damping": 1000.0, "sink_feedback": 0.0})
    speed = push(base, [0.1, 0.0, 0.1]) / 1000.0
    assert speed == pytest.approx([-0.05, 0.0, -0.02])


def test_an_obstacle_above_the_taught_height_gets_only_the_touching_force(spec):
    base = TiltAndSlide(spec, 1, {"touch_force": 5.0, "sink_feedback": 0.0})
    assert push(base, [0.03, 0.0, 0.02], force=[0, 0, 3.0])[2] == pytest.approx(-5.0)


def test_after_a_miss_it_tries_the_side_it_drifted_to_and_then_the_other(spec):
    base = TiltAndSlide(spec, 1)
    push(base, [0.0, 0.0, 0.01])
    sides = []
    for _ in range(2):
        base.phase[:] = Phase.SLIDE
        push(base, [0.006, -0.0005, 0.001], tilt=0.26)
        assert base.phase_names([0]) == ["approach"]
        sides.append(np.sign(push(base, np.add(START_OF_SLIDE, [0, 0, 0.005]), tilt=0.26)[1]))
    assert sides == [-1, 1]


@pytest.fixture(scope="module")
def iiwa(tmp_path_factory):
    out = tmp_path_factory.mktemp("tilting") / "mine"
    return api.new(model=ROBOTS / "kuka_iiwa/model.urdf", out=out, template="insert")


def test_it_seats_a_wider_peg_on_an_arm_whose_servos_are_guessed(iiwa, tmp_path):
    place = {"project": iiwa, "threads": 1, "out": tmp_path / "score.json"}
    scores = api.evaluate(env={"name": "mine", "peg_diameter_m": 0.012}, episodes=24, **place)
    assert scores.success_rate >= 0.7
