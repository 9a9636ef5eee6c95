"""`minutes`, on a clock that only the simulations' steps move, so that no test waits or races."""

import dataclasses
import json
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from residual_rl import UserError, api
from residual_rl.analysis import comparison, playing
from residual_rl.config.plan import Plan
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.storage.checkpoint import load_checkpoint
from residual_rl.training import trainer
from residual_rl.training.commands import train as command
from residual_rl.training.recipe.budget import Budget
from residual_rl.training.timing import pace, planning
from residual_rl.training.timing.course import Course
from residual_rl.training.timing.pace import Pace
from tests.support import run_config


class Slider(gym.Env):
    observation_space = action_space = gym.spaces.Box(-9.0, 9.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1)
        return self.place, {}

    def step(self, action):
        self.place = self.place + 0.1 * action
        return self.place, -float(self.place[0] ** 2), False, False, {}


def homing(observation, gain=1.0):
    return -gain * observation


SLIDER = {
    "env": {"id": Slider, "episode_steps": 4},
    "base": homing,
    "algo": {"name": "ppo", "envs": 32, "rollout_steps": 4, "hidden": [8], "epochs": 1},
    "normalization": "none",
    "evaluation": {"times": 2},
    "threads": 1,
}


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """Each step of each simulation takes `step_s`, and nothing else takes any time."""
    clock, step = types.SimpleNamespace(now=0.0, step_s=0.002), BatchEnv.step

    def slow_step(env, commands):
        clock.now += clock.step_s * env.running.sum()
        return step(env, commands)

    monkeypatch.setattr(BatchEnv, "step", slow_step)
    for module in (playing, pace, trainer, command, comparison):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.chdir(tmp_path)
    return clock


def outcome(folder):
    state = load_checkpoint(Path(folder, "checkpoints", "latest.safetensors"))
    weights = {name: value.tolist() for name, value in state["actor"].items()}
    result = json.loads(Path(folder, "result.json").read_text())
    return weights, [{**row, "seconds": 0} for row in state["metrics"]], result["residual"]


def plan(**changes):
    return Plan(search_share=1.0, episodes=8, final_episodes=8, **changes)


def test_a_course_without_cuts_is_that_of_the_steps():
    course = Course(1000, 4)
    assert [course.legs_done(steps) for steps in (0, 249, 250, 999, 1010)] == [0, 0, 1, 3, 4]
    assert [course.steps_left(steps) for steps in (0, 999, 1010)] == [1000, 1, 0]
    assert course.progress(300) == 0.3


def test_a_cut_ends_a_leg_and_moves_the_schedules_on():
    course = Course(1000, 4, plan(cuts=(300, 400, 400)))
    assert [course.legs_done(steps) for steps in (299, 300, 399, 400)] == [1, 2, 2, 4]
    assert [course.progress(steps) for steps in (299, 300)] == [0.299, 0.5]
    assert course.steps_left(400) == 0
    open_ended = Course(1000, 2, plan(open_ended=True, cuts=(5000,)))
    assert [open_ended.progress(steps) for steps in (4999, 9000)] == [0.0, 0.5]
    assert open_ended.steps_left(9000) > 0


def test_a_slower_task_gets_smaller_counts_but_for_those_that_were_given():
    config = run_config(recipe="full", steps=600_000)
    evaluation = dataclasses.replace(config.evaluation, times=10, episodes=256, final_episodes=1000)
    settings = dataclasses.replace(config.settings, evaluation=evaluation)
    config = dataclasses.replace(config, settings=settings)
    quick, slow = (Pace((8,), (8 * episode_s,)) for episode_s in (0.001, 0.05))
    assert not planning.is_shrunk(config, planning.plan_for(config, quick, 600, ()))
    fitted = planning.plan_for(config, slow, 600, ())
    # A tenth of the time is 1,200 episodes, for twelve evaluations or for three final scores.
    assert (fitted.episodes, fitted.final_episodes) == (64, 250)
    budget = Budget.of(dataclasses.replace(config, plan=fitted))
    assert budget.allows_search and budget.round_episodes < Budget.of(config).round_episodes / 4
    assert planning.plan_for(config, slow, 600, ["evaluation.episodes"]).episodes == 256


def test_short_of_time_the_retuning_keeps_its_size_and_the_later_stages_give_way():
    config = run_config(recipe="full", steps=600_000)
    pace = Pace((8,), (8 * 0.04,), has_errors=True)
    planned = dataclasses.replace(config, plan=planning.plan_for(config, pace, 600, ()))
    assert Budget.of(planned).round_episodes > 190
    assert planning.stage_seconds(planned, pace, "retune") < 0.7 * 600
    assert planning.early_seconds(planned, pace) > 600


def test_a_run_uses_its_minutes_and_its_plan_repeats_it_on_a_slower_machine(clock, capsys):
    first = api.train(**SLIDER, minutes=1, out="first", progress=True)
    assert 54 < clock.now < 66
    assert [stage.name for stage in first.stages if stage.steps] == ["retune", "trim", "residual"]
    assert "Plan for minutes=1" in capsys.readouterr().out and "add plan=first" in str(first)
    clock.step_s *= 3
    api.train(**SLIDER, minutes=1, plan="first", out="again")
    assert outcome("again") == outcome("first")


def test_a_stopped_run_resumes_with_the_time_that_it_had_left(clock):
    short = {**SLIDER, "recipe": "residual", "minutes": 0.2}
    stopped = api.train(**short, out="run", callback=lambda row: not row["steps"])
    with pytest.raises(UserError, match="unfinished"):
        api.train(**short, plan="run", out="again")
    clock.step_s *= 2
    resumed = api.train(resume=stopped)
    assert 10.8 < resumed.seconds < 13.2
    api.train(**short, plan="run", out="again")
    assert outcome("again") == outcome("run")
    assert api.train(resume=stopped, steps=resumed.steps + 256).steps == resumed.steps + 256


def test_a_task_of_ones_own_has_ten_minutes_unless_steps_are_given(clock):
    few = {**SLIDER, "recipe": "residual"}
    few["env"] = {**few["env"], "default_steps": {"on_policy": 2560}}
    api.train(**few, out="fits")
    api.train(**few, minutes=None, out="free")
    assert outcome("fits") == outcome("free") and Plan.load(Path("free")) is None
    clock.now, clock.step_s = 0.0, 0.25
    assert api.train(**few, out="cut").steps < 2560
    assert 540 < clock.now < 660
    assert api.train(**few, steps=2560, out="asked").steps == 2560


def test_a_stage_is_skipped_if_the_machine_has_slowed_down(clock, monkeypatch):
    lines = planning.plan_lines

    def slow_down(*arguments):
        clock.step_s *= 4
        return lines(*arguments)

    monkeypatch.setattr(planning, "plan_lines", slow_down)
    result = api.train(**SLIDER, minutes=1, out="run")
    assert result.stages[3].skipped == "no time is left for it"
    assert clock.now < 66


def test_a_slow_task_is_retuned_briefly_before_anything_else_is_tried(clock):
    clock.step_s = 0.012
    result = api.train(**SLIDER, minutes=1, out="run")
    assert Plan.load(Path("run")).retune_rounds < 6
    assert result.stages[0].kept and result.stages[3].skipped == "no time is left for it"
    assert clock.now < 66


def deadbeat(observation, gain=10.0):
    return -gain * observation


def test_a_shortened_retuning_that_shows_no_gain_goes_on_once_if_there_is_time(clock):
    def searched(folder):
        return json.loads(Path(folder, "result.json").read_text())["search_episodes"]

    best_already = {**SLIDER, "base": deadbeat, "minutes": 2}
    result = api.train(**best_already, out="run")
    assert not result.stages[0].kept
    assert clock.now < 132

    dataclasses.replace(Plan.load(Path("run")), skipped=("retune further",)).save(Path("run"))
    api.train(**best_already, plan="run", out="short")
    assert searched("run")["tuned_base"] >= 2 * searched("short")["tuned_base"] > 0
    assert searched("run")["recipe"] == searched("run")["tuned_base"]


def test_a_shipped_task_has_no_limit():
    assert not run_config().experiment.is_users_own


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"minutes": 1, "steps": 5}, "leave one of them out"),
        ({"minutes": 0}, "minutes"),
        ({"minutes": float("nan")}, "minutes"),
        ({"plan": "nowhere"}, "has no plan.json"),
    ],
)
def test_a_limit_that_cannot_hold_is_refused(clock, given, message):
    with pytest.raises(UserError, match=message):
        api.train(**SLIDER, **given)


def test_compare_says_its_verdict_first_and_keeps_its_sweeps_within_their_time(clock, capsys):
    noise = {"parameter": "sensor_noise", "target": "all", "distribution": "constant", "value": 0.1}
    task = {key: SLIDER[key] for key in ("env", "base", "threads")}
    task |= {"randomization": {"noise": noise}, "episodes": 40, "ceilings": False}
    # The verdict takes 0.32 s, and a sweep of four values 0.032 s for each of its episodes.
    extras = {"minutes": 0.012, "margin_episodes": 0, "video": {"episodes": 0}}
    fewer = api.compare(**task, **extras, out="fewer", progress=True)
    assert fewer.sweeps.noise.episodes == 15
    assert capsys.readouterr().out.startswith(fewer.sentence)
    none = api.compare(**task, minutes=0, out="none")
    assert none.sentence == fewer.sentence and not len(none.sweeps)
    assert [line.split(";")[0] for line in none.warnings] == [
        "No time was left for the margins",
        "No time was left to sweep noise",
        "No time was left for a video",
    ]
