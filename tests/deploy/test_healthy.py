"""A small run of tools/healthy_episodes.py."""

import importlib.util

import pytest

from tests.deploy.bench import ROOT

spec = importlib.util.spec_from_file_location("healthy", ROOT / "tools" / "healthy_episodes.py")
spec.loader.exec_module(healthy := importlib.util.module_from_spec(spec))


@pytest.mark.parametrize("name", ["reach", "push", "position"])
def test_no_healthy_episode_is_stopped(name, request, in_arm):
    folder = in_arm / name if name == "position" else request.getfixturevalue(name)
    tally = healthy.play(folder, 12)
    assert tally.stops == [] and tally.successes > 0
