"""A task's own measures and causes of failure, and limits on them, from a step to the verdict."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from residual_rl import UserError, api
from residual_rl.analysis import verdict
from residual_rl.analysis.limits import LimitPrices, wins_within_limits
from residual_rl.analysis.report import comparison_page
from residual_rl.analysis.scoring import Contender, score
from residual_rl.analysis.tuning.retuning import tune
from residual_rl.config.recipe import Stage
from residual_rl.config.search import Search
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Outcome, joined
from residual_rl.core.measures import SUCCESS, Measure
from residual_rl.robot.limits import RunLimits
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.toolkit import BasePolicy, ModelTask, Tunable, failure, measure
from residual_rl.training.history import best_of
from residual_rl.training.recipe.choice import Choice
from residual_rl.training.recipe.summary import stage_lines
from tests.support import seeds
from tests.toolkit.support import GANTRY


@dataclass(frozen=True)
class Dash(ModelTask):
    """The faster the carriage goes, the more goals it passes in time."""

    episode_seconds: float = 0.6

    def draw_goal(self, draws):
        return draws.uniform("goal", 3, 0.0, 0.4)

    @measure("peak", "m/s")
    def top_speed(self, truth):
        return self.read(truth, "joint_velocity.across")[:, 0]

    @measure("sum", "s")
    def cycle_time(self, truth):
        return self.control_period_s * ~self.succeeded(truth)

    @failure("it left the table")
    def overran(self, truth):
        return self.read(truth, "joint_position.across")[:, 0] > 0.45

    def succeeded(self, truth):
        return (self.read(truth, "joint_position.across") > self.read(truth, "desired_goal.x"))[
            :, 0
        ]

    def reward_of(self, truth):
        return -self.cycle_time(truth)


class Steady(BasePolicy):
    tunables = {"speed": Tunable(0.2, 0.05, 1.2)}  # noqa: RUF012
    memory = {"target": (4,)}  # noqa: RUF012

    def act(self, observation):
        self.state["target"][:, 0] += 0.04 * self.params["speed"]
        return self.state["target"]


@pytest.fixture(scope="module")
def dash(tmp_path_factory):
    (model := tmp_path_factory.mktemp("dash") / "gantry.xml").write_text(GANTRY)

    def simulations(**limits):
        task = Dash(model=str(model), physics_step_s=0.01)
        env = BatchEnv(task, {}, 64, threads=1, limits=RunLimits(simulated=False))
        env.spec = env.spec.limited(limits)
        return env

    return simulations


def at(env, speed):
    return ControllerSpec(env.spec, Steady, {"speed": speed}, {})


def test_a_score_has_the_peak_and_counts_the_cause(dash):
    env = dash()
    slow, fast = (score(env, at(env, v), None, seeds(8)).summary() for v in (0.3, 1.2))
    assert slow["top_speed"] == pytest.approx(0.3, rel=0.1) and slow["failures"]["overran"] == 0
    assert fast["failures"] == dict.fromkeys(slow["failures"], 0) | {"overran": 8}
    assert fast["success_rate"] == 0  # although it was past the goal


def test_a_search_stops_at_the_limit(dash):
    search = Search(generations=25, population=8, episodes=8)
    free, held = (
        tune(e, at(e, 0.2), search, 0).params["speed"] for e in (dash(), dash(top_speed=0.4))
    )
    assert 0.3 < held < 0.42 and free > 0.6


def test_a_retuning_that_breaks_a_limit_is_drawn_back_within_it(tmp_path, monkeypatch):
    monkeypatch.setattr(LimitPrices, "costs", lambda self, scores, is_new: 0.0)
    (model := tmp_path / "gantry.xml").write_text(GANTRY)
    env = {"model": str(model), "physics_step_s": 0.01, "guards": {"simulated": False}}
    env |= {"limits": {"top_speed": 0.47}, "default_steps": {"on_policy": 96}}
    env |= {"default_search": {"generations": 15, "population": 16, "episodes": 12}}
    run = api.train(
        env={"task": Dash, **env},
        base=Steady,
        steps=96,
        stages={"trim": False, "margins": False},
        algo={"name": "ppo", "envs": 16, "hidden": [8], "epochs": 1},
        evaluation={"times": 1, "episodes": 32, "final_episodes": 64},
        threads=1,
        out=tmp_path / "run",
    )
    # The search, which is blind to the limit here, goes from a speed of 0.2 to above 0.5.
    assert run.stages[0].kept and 0.3 < run.tuned_params["speed"] < 0.5
    assert run.tuned_base.top_speed < 0.47


def test_neither_the_choice_nor_the_verdict_prefers_a_policy_that_breaks_a_limit(dash, page):
    for limits, kept, word in (({}, True, "better"), ({"top_speed": 0.4}, False, "worse")):
        env = dash(**limits)
        slow, fast = (Contender("", at(env, speed)) for speed in (0.2, 0.7))
        trial = Choice(env, slow, 64, 0).challenge(fast)
        assert trial.kept == kept
        (line,) = stage_lines([Stage("retune", **vars(trial))], SUCCESS)
        assert ("not kept, as it broke env.limits more;" in line) != kept
        assert Choice(env, fast, 64, 0).challenge(slow).kept != kept
        pair = (score(env, one.controller_spec, None, seeds(64)) for one in (slow, fast))
        figures = verdict.judge(dict(zip(("base", "residual"), pair, strict=True)), SUCCESS)
        assert figures["verdict"] == {"base": word}
    figures["sentence"] = verdict.sentence(figures, SUCCESS)
    assert "The policy breaks the limit on top speed" in figures["sentence"]
    labels = {"base": "base", "residual": "residual"}
    page.set_content(comparison_page({**figures, "env": "dash"}, env.spec, labels, None, ""))
    assert "at most 0.4 m/s" in page.inner_text("#limits") and "broken" in page.inner_text(
        "#limits"
    )
    assert "Top speed" in page.inner_text("#scores") and "left the table" in page.inner_text(
        "#failures"
    )


@pytest.mark.parametrize(
    ("overruns", "by_objective", "wins"),
    [
        (slice(100, 118), False, False),  # by hand: 2 fewer among 38 that differ, so z is 0.3
        (slice(100, 118), True, True),
        (slice(100, 105), False, True),  # 15 fewer among 25, so z is 3.0
        (slice(100, 121), True, False),
    ],
)
def test_breaking_a_limit_less_by_chance_is_no_win(dash, overruns, by_objective, wins):
    env = dash(overran=0.01)
    scores = score(env, at(env, 0.2), None, seeds(400))

    def overrunning(rows):
        cause = np.full(400, -1)
        cause[rows] = scores.causes.index("overran")
        return dataclasses.replace(scores, cause=cause)

    held = overrunning(slice(0, 20))
    assert wins_within_limits(overrunning(overruns), held, by_objective) == wins


@pytest.mark.parametrize("episodes", [16, 64, 128])
@pytest.mark.parametrize(("share", "is_dear"), [(0.03, True), (0.002, False)])
def test_a_rare_cause_is_priced_by_its_limit_in_a_generation_of_any_size(
    dash, episodes, share, is_dear
):
    env = dash(overran=0.01)
    scores = score(env, at(env, 0.2), None, seeds(episodes))
    random = np.random.default_rng(0)
    prices = LimitPrices()
    is_new = np.arange(episodes) > 0  # the first is a replayed failure, whose cost shows the price
    charged = []
    for _ in range(400):
        overran = ~is_new | (random.random(episodes) < share)
        cause = np.where(overran, scores.causes.index("overran"), -1)
        charged.append(prices.costs(dataclasses.replace(scores, cause=cause), is_new)[0])
    assert (np.median(charged) > 1.0) == is_dear


def test_a_checkpoint_within_the_limits_is_chosen_over_a_more_successful_one():
    rows = [
        {"success_rate": s, "mean_return": 0, "limit_excess": e}
        for s, e in ((0.9, 0.1), (0.7, 0), (0.6, 0))
    ]
    assert best_of(rows) is rows[1]


def test_a_limit_must_name_a_measure_or_a_cause(dash):
    assert len(dash(overran=0.01, timeout=0.5, settle_seconds=1).spec.limits) == 3
    with pytest.raises(UserError, match="top_speed"):
        dash(top_sped=1)


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=6), st.integers(0, 3))
def test_repeated_steps_join_as_each_measure_says(values, idle):
    total = Measure("total", "", -1, "")
    kinds = {
        total: sum,
        dataclasses.replace(total, name="mean", averaged=True): np.mean,
        dataclasses.replace(total, name="peak", peak=True): max,
    }
    no = np.zeros(1, dtype=bool)
    steps = [
        Outcome(no, no, no, no, no, {m.name: np.array([v]) for m in kinds})
        for v in [*values, *[99] * idle]
    ]
    whole = joined(steps, [~no] * len(values) + [no] * idle, list(kinds))
    for kind, answer in kinds.items():
        assert whole.measures[kind.name][0] == pytest.approx(answer(values), abs=1e-9)
