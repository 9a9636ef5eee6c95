"""An episode that begins at its goal is not scored, and a pair whose starts differ is no pair."""

import dataclasses
import itertools
import json

import pytest

from residual_rl import UserError, read_log
from residual_rl.config import catalog
from residual_rl.config.experiment import open_bundle
from residual_rl.core.settings import parse
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.starts import BadStart, Starts
from residual_rl.deploy.timing import SimulatedClock
from residual_rl.deploy.trials import RolloutSettings, Trials
from tests.deploy.bench import Obedient, random_bundle

GOAL = [1.3, 0.7, 0.425]


class Untended(Obedient):
    """Nobody resets its scene: after each episode, the block lies at the next of `places`."""

    def __init__(self, bundle, places):
        super().__init__(bundle)
        self.places = iter(places)

    def stop(self):
        place = next(self.places, None)
        if place is not None:
            self.values |= zip(("object.x", "object.y", "object.z"), place, strict=True)


def play(folder, robot, out, **settings):
    config = catalog.composed("rollout", [], {"operator": False, "goal": GOAL, **settings})
    config.pop("randomization", None)
    settings = parse(RolloutSettings, config)
    bundle, trained = open_bundle(folder)
    task = dataclasses.replace(trained.task, episode_steps=1)
    with supervised(robot, bundle, task, settings.guards, SimulatedClock()) as supervisor:
        Trials(settings, bundle, Runtime(supervisor, bundle)).run(out)


def written(out, name="result.json"):
    return json.loads((out / name).read_text())


def test_a_block_that_is_left_at_its_goal_gives_no_further_successes(push, tmp_path):
    with pytest.raises(UserError, match="in a row began at their goal"):
        play(push, Untended(push, [GOAL]), tmp_path, mode="full", episodes=10)
    result = written(tmp_path)
    assert (result["episodes"], result["success_rate"]) == (1, 0.0)
    assert result["guards"]["began at its goal"] == 20
    assert len(list(tmp_path.glob("*.jsonl"))) == 1
    for log in map(read_log, tmp_path.glob("unscored/*.jsonl")):
        assert "run" not in [step["stage"] for step in log["steps"]]


def test_a_pair_counts_only_if_the_block_began_in_the_same_place(push, tmp_path):
    moved, nearly = [1.45, 0.7, 0.425], [1.44, 0.71, 0.425]
    play(push, Untended(push, [moved, moved, nearly]), tmp_path, mode="ab", episodes=3)
    logs = [read_log(path) for path in sorted(tmp_path.glob("*.jsonl"))]
    assert logs[0]["seed"] != logs[1]["seed"] == logs[2]["seed"]
    assert written(tmp_path)["episodes"] == 1 and written(tmp_path)["guards"]["starts differ"] == 1


def test_a_scene_that_nobody_resets_gives_no_verdict(push, tmp_path):
    places = itertools.cycle([[1.45, 0.7, 0.425], [1.45, 0.8, 0.425]])
    with pytest.raises(UserError, match=r"starts differ: object_position\.y"):
        play(push, Untended(push, places), tmp_path, mode="ab")
    assert written(tmp_path)["episodes"] == 0 and not (tmp_path / "verdict.json").exists()


def starts_of(folder, **changes):
    """The judge of a bundle's starts, and an observation at the goal."""
    bundle, trained = open_bundle(folder)
    robot, settings = Obedient(folder), GuardSettings()
    with supervised(robot, bundle, trained.task, settings, SimulatedClock()) as supervisor:
        observation, layout = supervisor.observe(), trained.spec.observation
    observation[layout["desired_goal"]] = observation[layout["achieved_goal"]]
    return Starts(supervisor.wiring, dataclasses.replace(bundle.manifest, **changes)), observation


def test_a_task_that_is_about_staying_at_its_goal_may_begin_there(reach, tmp_path):
    for older in ({}, {"share_at_goal": None}):
        starts, at_goal = starts_of(reach, **older)
        with pytest.raises(BadStart):
            starts.check(at_goal, None)
    follows_a_path = starts_of(random_bundle(tmp_path, "so101", episodes=4))
    for starts, at_goal in (starts_of(reach, share_at_goal=0.9), follows_a_path):
        starts.check(at_goal, None)
