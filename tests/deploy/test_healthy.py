"""A small run of tools/healthy_episodes.py."""

import importlib.util

import pytest

from tests.deploy.bench import ROOT

spec = importlib.util.spec_from_file_location("healthy", ROOT / "tools" / "healthy_episodes.py")
spec.loader.exec_module(healthy := importlib.util.module_from_spec(spec))


@pytest.mark.parametrize(
    ("name", "least_when_prompt", "least_when_late"),
    [("reach", 11, 4), ("push", 9, 6), ("position", 11, 3)],
)
def test_no_healthy_episode_is_stopped_or_held_back(
    name, least_when_prompt, least_when_late, request, in_arm
):
    """Up to 160 ms late, the bases themselves miss about half of these short episodes."""
    folder = in_arm / name if name == "position" else request.getfixturevalue(name)
    prompt = healthy.play(folder, 12, longest_s=0.0)
    late = healthy.play(folder, 12)
    assert prompt.stops == late.stops == []
    assert prompt.successes >= least_when_prompt and late.successes >= least_when_late
