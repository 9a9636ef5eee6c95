import pytest

from tests.deploy.bench import random_bundle


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return random_bundle(tmp_path_factory.mktemp("so101"), "so101", {"episode_seconds": 2.0}, 8)
