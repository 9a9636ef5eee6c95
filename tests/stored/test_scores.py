"""Stored runs and bundles score as they did. Version 0.2.0 gave the returns of v1 and v2."""

from pathlib import Path

import pytest

from residual_rl import api

HERE = Path(__file__).parent
# Contact amplifies a processor's rounding, so those tasks get more room.
RUNS = {
    "v1/push_ppo": (-66.331455, 1.5),
    "v1/door_td3": (-122.536122, 1.5),
    "v1/reach_gru": (-5.710034, 1e-3),
    "v2/reach_predictor": (-9.706366, 1e-3),
    "v2/reach_trim": (-13.49152, 1e-3),
    "v2/reach_finetuned": (-3.353382, 1e-3),
    "v3/reach_servos": (-11.625775, 1e-2),
}


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_scores_as_it_did(run, tmp_path):
    scores = api.evaluate(run=HERE / run, episodes=4, threads=1, out=tmp_path / "scores.json")
    expected, tolerance = RUNS[run]
    assert scores.mean_return == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("bundle", "expected"),
    [
        ("v1/reach_bundle", -5.964574),
        ("v2/reach_bundle", -10.658113),
        ("v3/reach_bundle", -12.466577),
    ],
)
def test_a_stored_bundle_scores_as_it_did(bundle, expected, tmp_path):
    robot = {"name": "sim", "real_time": False}
    played = api.rollout(bundle=HERE / bundle, robot=robot, episodes=2, out=tmp_path)
    assert played.mean_return == pytest.approx(expected, abs=1e-3)
