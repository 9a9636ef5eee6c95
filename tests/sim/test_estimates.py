import numpy as np
import pytest

from residual_rl.core.errors import UserError
from residual_rl.core.vision import Vision
from residual_rl.sim.estimates import EstimatedEntries
from tests.support import command, experiment


def test_an_estimate_of_an_offset_moves_the_object_that_the_base_reads():
    push = experiment("biased_push")
    layout = push.spec.observation
    reading = layout.pack(1, grip_position=[1.0, 0.5, 0.4], object_position=[1.2, 0.7, 0.42])
    EstimatedEntries(push.task, push.settings.vision).write(reading, np.array([[0.1, -0.05]]))
    expected = {
        "grip_position": [1.0, 0.5, 0.4],
        "object_position": [1.1, 0.45, 0.42],
        "achieved_goal": [1.1, 0.45, 0.42],
        "object_from_grip": [0.1, -0.05, 0.02],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(reading[0, layout[name]], values)


@pytest.mark.parametrize(
    ("task", "estimate", "known", "sources"),
    [
        ("push", "object_from_grip.x", (), "grip_position.x, object_position.x"),
        ("trifinger", "tip_0_position.y", ("joint_position.lower_0",), "joint_position.middle_0"),
    ],
)
def test_an_estimate_that_fixes_no_measured_entry_is_refused(task, estimate, known, sources):
    with pytest.raises(UserError, match=f"computed from {sources}. Name the measured"):
        EstimatedEntries(experiment(task).task, Vision(estimates=(estimate,), known=known))


def test_see_refuses_such_an_estimate_before_it_renders(tmp_path):
    done = command("see", "+env=biased_push", "env.vision.known=[]", "out=a", cwd=tmp_path)
    assert done.returncode and "env.vision.known" in done.stderr
    assert not (tmp_path / "a").exists()
