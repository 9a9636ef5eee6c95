"""Probing and paring on a task with known answers, and the whole way from `train` to a patch."""

import dataclasses
import subprocess

import numpy as np
import pytest

from residual_rl import UserError, api
from residual_rl.analysis.playing import Player
from residual_rl.analysis.tuning import paring
from residual_rl.analysis.tuning.changes import earning
from residual_rl.analysis.tuning.retuning import tune
from residual_rl.analysis.tuning.sensitivity import Sensitivity
from residual_rl.config.search import Search
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Outcome
from residual_rl.core.layout import Field, Layout
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import Draws
from tests.learn.toy import SPEC
from tests.source.support import write

NAMES = ("large", "small", "useless", "touchy", "unread")
FOUR_WAYS = dataclasses.replace(
    SPEC,
    action=Layout([Field(name) for name in NAMES[:4]]),
    action_low=np.full(4, -99.0),
    action_high=np.full(4, 99.0),
    episode_steps=1,
    symmetry=(),
)


class Dials(BasePolicy):
    tunables = dict.fromkeys(NAMES, Tunable(1.0, 0.25, 4.0))

    def act(self, observation):
        return np.column_stack([self.params[name] for name in NAMES[:4]]) * [1, 1, 1, 20]


class Lottery:
    """Doubling `large` saves 30 points, and halving `small` 15. `touchy` has `room` to move."""

    spec, parameter_layout = FOUR_WAYS, Layout([])

    def __init__(self, room=np.inf):
        self.count, self.room = 64, room
        self.parameters, self.observation, self.truth = np.zeros((64, 0)), *np.zeros((2, 64, 2))

    def reset(self, mask, seeds, parameters=None):
        self._luck = Draws(np.resize(seeds, self.count)).uniform("luck")[:, 0]

    def step(self, command):
        large, small, _, touchy = command.T
        chance = 0.3 * np.clip(2 - large, 0, 2) + 0.3 * np.clip(small - 0.5, 0, 1)
        success = (self._luck > chance) & (np.abs(touchy - 20) < self.room)
        always = np.ones(self.count, dtype=bool)
        return Outcome(np.zeros(self.count), ~always, always, success, ~always)


DIALS = ControllerSpec(FOUR_WAYS, Dials, {}, {})


@pytest.mark.parametrize("seed", range(3))
def test_only_the_changes_that_earn_are_kept_and_their_earnings_are_right(seed):
    found = tune(Lottery(), DIALS, Search(40, 8, 8), seed)
    assert [change.name for change in found.changes] == ["large", "small"]
    assert found.params["useless"] == found.params["touchy"] == found.params["unread"] == 1
    for change, truth in zip(found.changes, (0.3, 0.15), strict=True):
        assert change.after == found.params[change.name] == float(f"{change.after:.3g}")
        assert abs(change.earns - truth) < 1.5 * change.give_or_take < 0.15
        assert not change.in_a_group


class ManyDials(BasePolicy):
    tunables = dict.fromkeys((f"dial{number}" for number in range(40)), Tunable(1.0, 0.25, 4.0))

    def act(self, observation):
        mean = np.mean(list(self.params.values()), axis=0)
        return np.column_stack([mean, 0 * mean, 0 * mean, 0 * mean + 20])


class Unpaired(Lottery):
    """Two plays of an episode have nothing in common, which hides each small gain."""

    random = np.random.default_rng(0)

    def reset(self, mask, seeds, parameters=None):
        self._luck = self.random.uniform(size=self.count)


def test_changes_that_earn_only_together_are_kept_and_said_to():
    found = tune(Unpaired(), ControllerSpec(FOUR_WAYS, ManyDials, {}, {}), Search(40, 16, 16), 0)
    assert np.mean(list(found.params.values())) > 1.5
    grouped = [dataclasses.asdict(change) for change in found.changes if change.in_a_group]
    assert len(grouped) > len(found.changes) / 2
    assert earning(grouped[0], SUCCESS).startswith("too little to measure alone")


def test_steps_shrink_for_a_touchy_number_alone():
    for room, shrinks in ((np.inf, False), (2.0, True)):
        space = Sensitivity(Player(Lottery(room)), DIALS, 0).space(0.25)
        assert space.names == list(NAMES[:4])
        *others, touchy = space.values_at(space.point(DIALS.adaptation) + 0.25)
        assert (touchy < 1.2) == shrinks and min(others) > 1.5


def test_the_clock_ends_a_search():
    found = tune(Lottery(), DIALS, Search(40, 8, 8), 0, seconds=0.0)
    assert found.was_cut_short and found.episodes == 64


SLOW = """
def control(observation):
    speed = -0.4 * observation[0]
    unused = 3.0
    return [min(max(speed, -0.9), 0.9)]  # fixed
"""
QUICK = {"threads": 1, "episodes": 16}


def test_from_train_to_a_patch_that_the_run_and_its_bundle_outlast(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, mine=SLOW, place="from tests.analysis.cases import Point\nTask = Point")
    env = {
        "name": "gym",
        "id": "place.py:Task",
        "base": "mine.py:control",
        "episode_steps": 8,
        "default_steps": {"on_policy": 64},
        "default_search": {"generations": 18, "population": 8, "episodes": 8},
    }
    mine = {"project": tmp_path}
    listed = api.check(env=env, **QUICK, **mine).findings[-1].message
    assert "speed = -0.4 (mine.py:3): a gain" in listed and "marked as fixed" in listed
    assert "unused = 3 (mine.py:4): it changed no command" in listed

    small = {"algo": {"envs": 8, "hidden": [8]}, "evaluation": {"times": 1, "final_episodes": 32}}
    run = api.train(env=env, out="run", stages={"trim": False}, threads=1, **small, **mine)
    (change,) = run.changes
    assert change.after < -1 and change.earns > 0
    assert f"+ speed = {change.after:g} * observation[0]" in str(run) and "patch -p1 <" in str(run)
    assert (tmp_path / "mine.py").read_text() == SLOW
    bundle = api.export(run=run, out="bundle", **QUICK, **mine)
    command = api.load(bundle, **mine)(np.float32([0.1]))

    subprocess.run("patch -p1 < run/tuned.patch", shell=True, check=True)
    patched = api.evaluate(env=env, episodes=32, out="patched.json", **mine)
    assert patched.mean_return == run.tuned_base.mean_return > run.base.mean_return
    assert api.load(bundle, **mine)(np.float32([0.1])) == command
    extras = {"sweep_episodes": 0, "video": {"episodes": 0}}
    judged = api.compare(run=run, out="verdict", threads=1, episodes=32, **extras, **mine)
    assert not judged.edited and judged.base.mean_return == run.base.mean_return
    page.goto((tmp_path / "verdict/report.html").as_uri())
    assert "-0.4 * observation[0]" in page.inner_text("#diff")
    assert "of return" in page.inner_text("#earnings")

    write(tmp_path, mine=SLOW.replace("0.4", "0.3"))
    for use in (lambda: api.load(bundle, **mine), lambda: api.export(run=run, **mine)):
        with pytest.raises(UserError, match=r"mine\.py changed after"):
            use()


def test_a_few_changes_make_up_for_the_many_that_are_put_back(monkeypatch):
    class Crowd(BasePolicy):
        tunables = dict.fromkeys(["large", *"abcdefghijk"], Tunable(1.0, 0.25, 4.0))

        def act(self, observation):
            large, *others = self.params.values()
            return np.column_stack([large, 0 * large + 0.5, sum(others), 0 * large + 20])

    task = Lottery(), ControllerSpec(FOUR_WAYS, Crowd, {}, {}), Search(4, 16, 16, 0.03), 0
    further = tune(*task).params["large"]
    monkeypatch.setattr(paring, "_FEW", 0)
    assert further > tune(*task).params["large"] + 0.05 > 1.1
