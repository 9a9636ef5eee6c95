from pathlib import Path

import pytest

from residual_rl import api
from residual_rl.config.project import Project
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


BASES = """

class Torque:
    def __init__(self, Kp=12.0, kd=1.0):
        self.Kp, self.kd = Kp, kd

    def __call__(self, observation):
        rows = observation["tip_jacobian"].reshape(-1, 3)
        error = observation["desired_goal"] - observation["tip_position"]
        return self.Kp * rows @ error - self.kd * observation["joint_velocity"] * [1, 1, 0.15]


class Stuck(Controller):
    def __call__(self, observation):
        import os, sys, time

        if os.path.exists("trace") and (trouble := os.environ.get("BASE_TROUBLE")):
            time.sleep(3600) if trouble == "hang" else sys.exit(0)
        return super().__call__(observation)
"""


@pytest.fixture(scope="session")
def arm(tmp_path_factory):
    """A new project of three joints, the first endless, with a run and a bundle of each kind."""
    model = Path(__file__).with_name("endless.urdf")
    folder = api.new(model=model, out=tmp_path_factory.mktemp("arm") / "mine").path
    with (folder / "base.py").open("a") as file:
        file.write(BASES)
    kinds = {
        "position": {"env": {"name": "mine", "base": "base.py:Stuck"}},
        "baseless": {"env": "mine", "base": "none", "recipe": "residual"},
        "torque": {
            "env": {"name": "mine", "base": "base.py:Torque", "control": "torque"}
            | {"bounds": {"torque": 0.2}},
            "randomization": "none",
        },
    }
    few = {"episodes": 2, "final_episodes": 2}
    for name, settings in kinds.items():
        place = {"project": folder, "threads": 1}
        run = api.train(steps=0, evaluation=few, out=folder / f"{name}_run", **settings, **place)
        api.export(run=run, episodes=32, out=folder / name, **place)
    return folder


@pytest.fixture
def in_arm(arm):
    with Project(arm).active():
        yield arm
