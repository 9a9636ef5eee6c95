import pytest

from tests.deploy.bench import random_bundle


@pytest.fixture(scope="session")
def reach(tmp_path_factory):
    return random_bundle(tmp_path_factory.mktemp("reach"), "reach", {"episode_steps": 20})


@pytest.fixture(scope="session")
def push(tmp_path_factory):
    return random_bundle(tmp_path_factory.mktemp("push"), "push")


@pytest.fixture(scope="session")
def trifinger(tmp_path_factory):
    options = {"difficulty": 2, "episode_seconds": 3, "scoring_seconds": 4}
    return random_bundle(tmp_path_factory.mktemp("trifinger"), "trifinger", options, episodes=16)
