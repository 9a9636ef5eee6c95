"""`compare` takes the scores that `train` kept, but only where playing would give the same."""

import shutil

import pytest

from residual_rl import api
from residual_rl.analysis import comparison
from residual_rl.sim.batch_env import BatchEnv
from tests.analysis.cases import NO_EXTRAS


@pytest.fixture
def judged(push_run, tmp_path, monkeypatch):
    """Compares a copy of the run. Returns the verdict, and whether its episodes were played."""
    run = shutil.copytree(push_run, tmp_path / "run")
    (tmp_path / "params.yaml").write_text("params: {}\n")
    played, scored = [], comparison.Comparison._scored
    monkeypatch.setattr(
        comparison.Comparison, "_scored", lambda *given: played.append(1) or scored(*given)
    )

    def compare(**changes):
        played.clear()
        given = {"episodes": 16, "base_params": tmp_path / "params.yaml"}
        given |= {"run": run, "out": tmp_path / "out", "overwrite": True, **NO_EXTRAS}
        return dict(api.compare(**given | changes)), bool(played)

    return compare


def test_kept_scores_give_the_verdict_that_playing_gives(judged, tmp_path):
    kept, was_played = judged()
    assert not was_played
    (tmp_path / "run" / "scores.safetensors").write_bytes(b"damaged")
    assert judged() == (kept, True)


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"episodes": 12}, {"checkpoint": 0}, {"randomization": {"mass": {"high": 2.01}}}],
)
def test_other_episodes_or_another_policy_are_played(judged, change):
    assert judged(**change)[1]


def test_a_simulator_that_has_changed_is_noticed(judged, monkeypatch):
    step = BatchEnv.step
    monkeypatch.setattr(BatchEnv, "step", lambda env, command: step(env, 0.99 * command))
    assert judged()[1]
