"""A wrapped controller's phases are found with no declaration."""

import enum

import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.analysis.phase_check import require_known_phases
from residual_rl.analysis.playing import play
from residual_rl.analysis.scoring import score
from residual_rl.core.controller import Controller
from residual_rl.core.phases import owned_by, phase_of
from tests.support import experiment, seeds

Step = enum.Enum("Step", "GRASP")
Stage = enum.IntEnum("Stage", "LIFT")


@pytest.mark.parametrize(
    ("attributes", "name"),
    [
        ({"phase": "Turn left"}, "Turn left"),
        ({"state": Step.GRASP}, "grasp"),
        ({"phase": Stage.LIFT}, "lift"),
        ({"state": np.int64(0)}, "0"),
        ({"_phase": 2.0}, "2"),
        ({"phase": 0.37, "state": "swing"}, "swing"),
        ({"state": np.zeros(3)}, "run"),
        ({"phase": float("nan")}, "run"),
        ({}, "run"),
    ],
)
def test_what_counts_as_a_phase(attributes, name):
    assert phase_of(owned_by(type("Controller", (), attributes)(), print)) == name


def test_a_function_may_keep_its_phase_in_its_file():
    file = {}
    exec("phase = 'wait'\ndef act(observation): pass", file)
    assert phase_of(owned_by(file["act"], file["act"])) == "wait"


def test_failures_are_counted_by_the_phase_in_which_they_ended(crane):
    one = experiment("crane", base_options={"reach": -1})
    scores = score(one.simulate(4, "mujoco", 1), one.base_controller_spec(), None, seeds(6))
    assert scores.summary()["failures_by_phase"] == {"travel": 6}


@pytest.mark.parametrize("lower", ['"lower"', "2"])
def test_the_residual_is_off_in_a_named_phase(crane, lower):
    base = crane / "base.py"
    base.write_text(base.read_text().replace('"lower"', lower))
    name = lower.strip('"')
    one = experiment("crane", residual_off_in=[2 if name == "2" else "Lower"])
    require_known_phases(one, "mujoco")
    controller = Controller(one.controller_spec(0), 1, lambda features: np.full((1, 2), 0.1))
    sizes = {
        (*controller.base.phase_names(np.arange(1)), decision.residual.max())
        for _, decision, _ in play(one.simulate(1, "mujoco", 1), controller, seeds(1))
    }
    assert sizes == {("travel", 0.1), (name, 0.0), ("hold", 0.1)}


def test_a_phase_that_the_controller_lacks_is_refused_and_a_rare_one_is_not(crane):
    with pytest.raises(UserError, match=r"'lowr'\. Did you mean 'lower'"):
        require_known_phases(experiment("crane", residual_off_in=["lowr"]), "mujoco")
    with pytest.raises(UserError, match="every phase"):
        every = experiment("crane", residual_off_in=["travel", "lower", "hold"])
        require_known_phases(every, "mujoco")
    never_lowers = experiment("crane", residual_off_in=["lower"], base_options={"reach": -1})
    require_known_phases(never_lowers, "mujoco")
