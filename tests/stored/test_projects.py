"""Projects as a release's `new` wrote them. Never regenerate one: add another beside it."""

from pathlib import Path

import pytest

from residual_rl import api

PROJECTS = Path(__file__).parent / "projects"


def test_a_project_of_the_first_release_trains_and_its_base_scores_as_it_did(tmp_path):
    run = api.train(
        env="arm_v1",
        project=PROJECTS / "arm_v1",
        steps=400,
        normalization="none",
        algo={"envs": 4},
        evaluation={"times": 1, "episodes": 2, "final_episodes": 16},
        out=tmp_path,
    )
    assert run.steps > 0
    assert run.base.mean_return == pytest.approx(-50.2246, abs=0.01)
