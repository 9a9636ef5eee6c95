"""Each case of `cases.py`, through the functions that a user calls."""

import os
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

from residual_rl import UserError, api
from residual_rl.analysis import repeatability, verdict
from residual_rl.analysis.scoring import Contender, score, score_each
from residual_rl.config.run import Run
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.forgiving import forgiving_call
from residual_rl.storage.run_folder import RunFolder
from residual_rl.training.recipe.choice import Choice
from tests.analysis import cases
from tests.analysis.cases import NO_EXTRAS, Point, train
from tests.learn.toy import SPEC
from tests.support import experiment, seeds

RETUNING_ALONE = {"stages": {"trim": False}}
gym.register("Stiff-v0", cases.Stiff, max_episode_steps=10)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_diverged_episode_is_the_worst_however_little_it_cost():
    one = experiment("gym", {}, id="Stiff-v0")
    env, idle = one.simulate(32, "gymnasium", 1), Contender("", one.base_controller_spec())
    wild = Contender("", one.controller_spec(0), lambda features: np.ones((32, 1)))
    scores = score_each(env, {"base": idle, "residual": wild}, seeds(96))
    assert scores["residual"].diverged.all()
    assert (scores["residual"].returns == scores["base"].returns.min()).all()
    assert verdict.judge(scores, env.spec.objective)["verdict"] == {"base": "worse"}
    assert not Choice(env, idle, 96, 0).challenge(wild).kept


def test_a_gain_does_not_excuse_diverging():
    def greedy(features):
        """It blows up only from the furthest starts, which are the worst episodes anyway."""
        return np.where(np.abs(features[:, :1]) > 0.9, 1.0, -0.5 * np.sign(features[:, :1]))

    one = experiment("gym", {}, id="Stiff-v0")
    env, idle = one.simulate(64, "gymnasium", 1), Contender("", one.base_controller_spec())
    risky = Contender("", one.controller_spec(0), greedy)
    judged = verdict.judge(
        score_each(env, {"base": idle, "residual": risky}, seeds(256)), env.spec.objective
    )
    assert judged["paired"]["base"]["interval"][0] > 0
    assert judged["verdict"] == {"base": "undecided"}
    assert not Choice(env, idle, 256, 0).challenge(risky).kept


def test_a_run_does_not_ship_a_residual_that_blows_the_simulation_up():
    run = train("run", cases.Stiff, cases.gentle, 30, 4000, {"recipe": "residual"})
    assert any(row["excess_divergence"] for row in RunFolder(run.path).curve())
    assert run.best_steps == 0
    judged = api.compare(run=run, episodes=32, **NO_EXTRAS)
    assert judged.verdict == {"base": "undecided", "tuned_base": None}
    assert judged.sentence.startswith("The run ships the base, with nothing learned.")
    assert "retuned base" not in (judged.path / "report.html").read_text()


def test_the_meaning_of_termination_is_asked_for_and_the_rule_is_printed(tmp_path):
    with pytest.raises(UserError, match="a success or a failure"):
        train("run", cases.EndsAtGoal, cases.proportional, 20, objective="success")
    assert not list(tmp_path.iterdir())
    env = {"id": cases.EndsAtGoal, "episode_steps": 40, "objective": "success"}
    for meaning, rate, rule in (("success", 1, "terminates before"), ("failure", 0, "lasts to")):
        told = env | {"terminated_means": meaning}
        scored = api.evaluate(env=told, base=cases.proportional, episodes=16)
        assert scored.success_rate == rate and rule in str(scored)


@pytest.mark.parametrize(
    ("env", "base", "advice"),
    [
        (cases.Lottery, cases.proportional, r"same seed.*self\.np_random"),
        (cases.OwnDice, cases.proportional, r"same seed.*self\.np_random"),
        (cases.Gusty, cases.proportional, r"at step 1.*self\.np_random"),
        (Point, cases.remembering, "keeps state in 'memory'"),
        (Point, cases.Summing, "keeps state in 'seen'"),
        (Point, cases.dithering, "draws random numbers"),
        (Point, cases.ByTheClock, r"wall clock \(time\.monotonic\)"),
    ],
)
def test_what_does_not_repeat_stops_every_command(env, base, advice, tmp_path, monkeypatch):
    monkeypatch.setattr(repeatability, "_SLOW_REPLAY_S", 0.2)
    task = {"env": {"id": env, "episode_steps": 10}, "base": base}
    for command in (api.train, api.evaluate, api.compare):
        with pytest.raises(UserError, match=advice):
            command(**task)
    assert not list(tmp_path.iterdir())
    assert not api.check(**task, episodes=1).passed


def test_a_clock_that_changes_no_command_is_allowed(monkeypatch):
    monkeypatch.setattr(repeatability, "_SLOW_REPLAY_S", 0.05)
    env = {"id": Point, "episode_steps": 10}
    timed, plain = (api.evaluate(env=env, base=b, episodes=4) for b in (cases.Timing, cases.gentle))
    assert timed.mean_return == plain.mean_return


@pytest.mark.parametrize(
    ("options", "most"),
    [({}, 0.2), ({"base_params": {"max_speed": 0.123456}}, 0.123456)],
)
def test_retuning_never_loosens_a_cap(options, most):
    tuned = api.tune(
        env={"id": Point, "episode_steps": 8, **options},
        base=cases.capped,
        search={"generations": 6},
        episodes=4,
    )
    assert tuned.params.max_speed <= most and tuned.params.gain != 2.0


def test_a_cap_with_a_range_of_its_own_may_rise():
    env = {"id": Point, "episode_steps": 8, "base_ranges": {"max_speed": [0.1, 0.5]}}
    tuned = api.tune(env=env, base=cases.capped, search={"generations": 6}, episodes=4)
    assert 0.3 < tuned.params.max_speed <= 0.5


def test_a_whole_number_gain_is_retuned_and_the_sentence_names_what_ships():
    run = train("run", Point, cases.whole_gain, 8, settings=RETUNING_ALONE)
    assert run.tuned_params.gain > 2 and run.best_steps == 0
    judged = api.compare(run=run, episodes=200, **NO_EXTRAS)
    assert judged.sentence.startswith(
        "The run ships the retuned base, with nothing learned. It is better than the base ("
    )
    assert "residual" not in judged.sentence


@pytest.mark.parametrize(
    ("base", "name", "given", "most"),
    [(cases.blended, "share", 0.5, 1.0), (cases.fussy, "gain", 1.0, 2.0)],
)
def test_a_candidate_that_breaks_the_controller_fails_alone(base, name, given, most):
    run = train("run", Point, base, 8, settings=RETUNING_ALONE)
    assert given < run.tuned_params[name] <= most
    assert run.residual.diverged == 0 and run.residual.mean_return > run.base.mean_return


class Batched(BasePolicy):
    tunables = {"gain": Tunable(1.0, 0.5, 4.0)}  # noqa: RUF012
    memory = {"calls": ()}  # noqa: RUF012

    def act(self, observation):
        self.state["calls"] += 1
        assert (self.params["gain"] < 2).all()
        return (0.1 * self.params["gain"] * self.state["calls"])[:, None]


def test_one_bad_candidate_does_not_fail_a_whole_batch():
    base = Batched(SPEC, 3, {"gain": np.array([1.0, 3.0, 1.5])})
    forgiving_call(base, np.zeros((3, 2)))
    actions, broken = forgiving_call(base, np.zeros((3, 2)))
    assert broken.tolist() == [False, True, False]
    assert actions[:, 0] == pytest.approx([0.2, 0.0, 0.3])


def test_the_base_as_given_is_not_forgiven():
    env = experiment("gym", {}, id="Stiff-v0").simulate(2, "gymnasium", 1)
    given = ControllerSpec(env.spec, Batched, {"gain": 3.0}, {})
    with pytest.raises(AssertionError):
        score(env, given, None, seeds(2))
    assert score(env, given.adapted(Adaptation({"gain": 2.5})), None, seeds(2)).diverged.all()


def test_an_exit_in_a_controller_is_an_error():
    with pytest.raises(UserError, match=r"called exit in cases\.py"):
        train("run", Point, cases.quitting, 8)


def test_an_unfinished_run_is_neither_exported_nor_better():
    settings = {"recipe": "residual", "algo": {"envs": 8, "actor_learning_rate": 0.01}}
    run = train("run", Point, cases.gentle, 8, 4000, settings)
    judging = {"run": run, "episodes": 200, "require": "better", **NO_EXTRAS}
    judged = api.compare(**judging)
    assert judged.passed and judged.verdict == {"base": "better", "tuned_base": None}
    assert judged.sentence.startswith("The base with a residual is better than the base (")
    (run.path / "result.json").unlink()
    assert not api.compare(**judging).passed
    with pytest.raises(UserError, match=r"unfinished.*resume="):
        api.export(run=run)


@pytest.mark.skipif(os.name != "posix", reason="modes are Unix's")
def test_a_colleague_can_read_a_checkpoint():
    run = train("run", Point, cases.gentle, 8, steps=0)
    modes = {path.stat().st_mode for path in run.path.rglob("*.safetensors")}
    assert modes == {(run.path / "config.yaml").stat().st_mode}


class Wide(Point):
    observation_space = gym.spaces.Box(-9, 9, (10_000,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.rest = self.np_random.uniform(-1, 1, 9999)
        return np.r_[self.x, self.rest], {}

    def step(self, action):
        observation, *rest = super().step(action)
        return np.r_[observation, self.rest], *rest


def test_the_widest_observation_is_trimmed_in_little_memory():
    tracemalloc.start()
    try:
        short = {"generations": 14, "population": 8, "episodes": 8}
        run = train("run", Wide, cases.gentle, 2, steps=32, default_search=short)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with run.project.active():
        trim = Run.open(run.path).config.record.adaptation.trim
    assert np.flatnonzero(trim.reading_gain != 1).tolist() == [0]
    assert peak < 500e6  # one matrix of 10,000 by 10,000 takes 800 MB
