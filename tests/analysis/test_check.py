import dataclasses
import re

import pytest

from residual_rl.analysis.checking import Checks
from residual_rl.core.symmetry import Mirror
from residual_rl_envs.fetch import spec as fetch
from tests.support import constant, experiment

SIDEWAYS = [f"lbr_iiwa_joint_{number}" for number in (1, 3, 5, 7)]


def faults(one):
    found = Checks(one, "mujoco", 1, episodes=24).findings()
    return [finding.message for finding in found if finding.status == "fault"]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def balanced(inside):
    """The file's links have their mass to one side, so the arm is not its own mirror image."""
    model = inside / "model.xml"
    model.write_text(re.sub('inertial pos="[^"]*"', 'inertial pos="0 0 0"', model.read_text()))


def test_a_new_project_with_its_true_mirror_has_no_fault(balanced):
    assert faults(experiment("arm", mirrored_joints=SIDEWAYS)) == []


def test_a_joint_that_the_mirror_forgets_is_named(balanced):
    (fault,) = faults(experiment("arm", mirrored_joints=[SIDEWAYS[0], *SIDEWAYS[2:]]))
    assert "wrong sign for 'lbr_iiwa_joint_3'" in fault


@pytest.mark.parametrize("entry", [None, "object_velocity.x", "hand.z"])
def test_one_wrong_sign_is_named(entry):
    one = experiment("push", {"slip": constant("friction", 0.2, "object_table")})
    right = fetch.mirror("servos")
    wrong = Mirror((*right.negate, entry or "none"), right.swap, right.about)
    vars(one.task)["spec"] = dataclasses.replace(one.task.spec, symmetry=(wrong,))
    assert faults(one) == [f"the mirror has the wrong sign for '{entry}'; change that"] * bool(
        entry
    )


def test_a_term_without_effect_and_a_base_without_need_are_found():
    unused = {"parameter": "friction", "target": "floor", "distribution": "uniform"}
    idle, easy = faults(
        experiment("reach", {"floor": {**unused, "low": 0.1, "high": 1}}, arm="mocap")
    )
    assert "randomization.floor has no effect" in idle and "needs no help" in easy


@pytest.mark.parametrize(
    ("file", "old", "new", "found"),
    [
        ("base.py", "return self.targets", "return self.targets * 0", "never succeeds"),
        ("task.py", "start + offset", "start + np.random.rand() * offset", "another 'desired_goal"),
        (
            "base.py",
            "return self.targets",
            "return self.targets + np.random.rand()",
            "another 'base.",
        ),
        (
            "task.py",
            "return self.tip_at",
            "return 1e5 * self.tip_at",
            "not finite: 'desired_goal.x'",
        ),
        (
            "task.py",
            "return self.tip_at",
            "return np.nan * self.tip_at",
            "not finite: 'desired_goal",
        ),
    ],
)
def test_a_fault_in_the_users_code_is_found(inside, file, old, new, found):
    edit(inside / file, old, new)
    assert found in faults(experiment("arm", {}))[0]
