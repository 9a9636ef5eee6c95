"""A task that always succeeds gets one cause of failure planted, and the diagnosis must name it."""

import dataclasses
import json
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from residual_rl.analysis.ceilings.diagnosis import diagnose
from residual_rl.analysis.ceilings.obstacles import Trial, obstacles
from residual_rl.analysis.ceilings.search import _likeliest, find_ceilings
from residual_rl.analysis.scoring import Contender, score
from residual_rl.config.experiment import parse_terms
from tests.support import command, experiment, seeds

EPISODES = 24


def uniform(parameter, low, high, target=()):
    return dict(parameter=parameter, target=target, distribution="uniform", low=low, high=high)


def ceilings(terms=None, actor=None, seconds=np.inf, **options):
    one = experiment("crane", **options)
    one = dataclasses.replace(one, randomization={**one.randomization, **parse_terms(terms)})
    policy = Contender("", one.controller_spec(0) if actor else one.base_controller_spec(), actor)
    env = one.simulate(EPISODES, "mujoco", 1)
    scores = score(env, policy.controller_spec, actor, seeds(EPISODES))
    return find_ceilings(one, policy, seeds(EPISODES), scores, "mujoco", 1, seconds)


def pressing_left(features):
    return np.tile([-1.0, 0.0], (len(features), 1))


PLANTED = {
    "an exact reading of desired_goal: that sensor's bias is the limit": {
        "terms": {"camera": uniform("sensor_bias", -0.02, 0.02, "desired_goal")}
    },
    "no delay: the delay is the limit": {"terms": {"delay": uniform("target_delay", 0, 8)}},
    "nominal physics for motor: a weak motor is the limit": {
        "terms": {"motor": uniform("torque_limit", 5, 15, "up")}
    },
    "twice the bound: the bound on the correction is the limit": {
        "actor": pressing_left,
        "bounds": {"position": 0.008},
        "base_options": {"aim": 0.04},
    },
    "twice the time: the episode's length is the limit": {"episode_seconds": 0.6},
    "never leave the phase 'travel': the controller sticks there": {"base_options": {"reach": 0}},
    "the joints' whole rated speed: the guard on speed is the limit": {
        "guards": {"speed_share": 0.03}
    },
}


@pytest.mark.parametrize("words", PLANTED)
def test_the_planted_cause_is_named(crane, words):
    assert words in diagnose(ceilings(**PLANTED[words])).sentence


def test_a_motor_that_is_weak_in_the_model_itself_is_named(crane):
    model = crane / "model.xml"
    model.write_text(model.read_text().replace("-200 200", "-9 9"))
    assert "twice the torque: a weak motor is" in diagnose(ceilings()).sentence


@pytest.mark.parametrize(
    ("rescued", "named"),
    [
        ((38, 40, 10), "nominal physics"),
        ((20, 40, 10), "twice the time"),
        ((40, 10, 38), "twice the bound"),
        ((38, 40, 40), "nominal physics"),
    ],
)
def test_of_two_that_do_as_well_the_cause_is_named_before_what_makes_up_for_it(rescued, named):
    names = "nominal physics", "twice the time", "twice the bound"
    tried = [
        SimpleNamespace(obstacle=SimpleNamespace(name=name), rescued=count)
        for name, count in zip(names, rescued, strict=True)
    ]
    assert _likeliest(tried).obstacle.name == named


def test_a_second_way_out_is_told_of(crane):
    assert diagnose(ceilings(episode_seconds=0.6)).advice.endswith("succeed with no speed limit.")


def test_without_failures_nothing_is_replayed(crane):
    found = ceilings()
    assert found.scores.success.all() and not found.tried and diagnose(found) is None


def test_an_error_of_aim_is_put_down_to_no_obstacle(crane):
    found = ceilings(base_options={"aim": 0.02}, terms={"noise": None})
    assert found.limit is None and {one.rescued for one in found.tried} == {0}
    assert "'hold'" in diagnose(found).sentence and "last phase" in diagnose(found).sentence


def test_a_bound_that_is_too_tight_even_when_doubled_is_still_pointed_at(crane):
    found = ceilings(actor=pressing_left, bounds={"position": 0.002}, base_options={"aim": 0.028})
    assert "100% of their steps: the bound is the likely limit" in diagnose(found).sentence


def test_a_removal_that_breaks_as_many_as_it_rescues_is_not_the_limit(crane):
    """The controller aims well on the left, and the camera's bias makes it do so on the right."""
    base = crane / "base.py"
    lopsided = "[-0.02 * (observation['desired_goal'][0] > 0.02), 0]"
    base.write_text(base.read_text().replace("[self.aim, 0]", lopsided))
    found = ceilings({"camera": uniform("sensor_bias", 0.02, 0.02, "desired_goal.x")})
    readings = next(one for one in found.tried if one.obstacle.name == "true readings")
    assert readings.rescued > 0.8 * len(found.replayed) and found.limit is None
    assert "but other episodes then fail" in diagnose(found).sentence


def test_code_that_breaks_without_an_obstacle_spoils_that_ceiling_alone(crane):
    with (crane / "base.py").open("a") as base:
        base.write(
            "\nclass Planned(Crane):\n"
            "    def reset(self): self.plan = iter(range(50))\n"
            "    def __call__(self, seen): return next(self.plan) * 0 + super().__call__(seen)\n"
        )
    with (crane / "task.py").open("a") as task:
        task.write(
            "\n    def shape(self, engine, ids, draws, variables):\n"
            "        assert variables['payload'].any(), 'no payload'\n"
        )
    found = ceilings(base="base.py:Planned", base_options={"aim": 0.02})
    assert found.errors == {"nominal physics": "AssertionError: no payload"}
    longer = next(one for one in found.tried if one.obstacle.name == "twice the time")
    assert longer.scores.diverged.all()


@pytest.mark.parametrize("name", ["insert", "quadruped", "so101", "trifinger", "walker"])
def test_each_obstacle_of_a_shipped_task_can_be_removed(name):
    one = experiment(name, episode_seconds=0.12)
    trial = Trial(one, Contender("", one.base_controller_spec()))
    for obstacle in obstacles(trial, seeds(1), "mujoco"):
        assert obstacle.name not in [part.name for part in obstacle.parts]
        for removed in (obstacle, *obstacle.parts[:1]):
            env = removed.removed.simulate(1, "mujoco", 1)
            env.reset(np.ones(1, dtype=bool), seeds(1))
            assert not env.step(env.spec.idle_action[None]).diverged.any()
            assert (env.observation == env.truth)[:, env.exact].all()


def test_what_there_was_no_time_for_is_said(crane):
    found = ceilings(episode_seconds=0.6, seconds=-1)
    assert "twice the time" in found.untried and "time allowed" in diagnose(found).sentence


def test_compare_leads_with_the_cause_and_links_each_failure(crane, tmp_path, page):
    words = ["+env=crane", "env.base_options.reach=0", "episodes=12", "margin_episodes=0"]
    done = command("compare", *words, "video.episodes=0", "threads=1", "out=out", cwd=crane)
    figures = json.loads((crane / "out" / "verdict.json").read_text())
    failed, sentence = figures["failed_episodes"], figures["diagnosis"]["sentence"]
    assert figures["base"]["failures_by_phase"] == {"travel": len(failed)}
    assert {one["score"]["episodes"] for one in figures["ceilings"]} == {len(failed)}
    assert done.stdout.startswith(figures["sentence"]) and "'travel'" in sentence
    assert [done.stdout.count(one) for one in (figures["sentence"], sentence)] == [1, 1]

    page.goto((crane / "out" / "report.html").as_uri())
    assert page.inner_text("main").split("\n\n")[1].startswith(sentence)
    assert page.locator("#replays a").all_inner_texts() == list(map(str, failed))
    page.locator("#replays a").last.click()
    page.locator("#title", has_text=f"Episode {failed[-1]}").wait_for()
    assert "failure" in page.inner_text("#endings")
    name, *words = shlex.split(page.inner_text("#command").partition("residual_rl.")[2])
    again = command(name, *words, "video.seconds=0", cwd=crane)
    assert again.stdout.startswith("base: failure"), again.stderr
