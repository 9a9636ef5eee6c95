import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from residual_rl.analysis import verdict, video
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, score, score_each
from residual_rl.analysis.sweeps import sweep, sweep_values
from residual_rl.analysis.tuning.retuning import tune
from residual_rl.config.search import Search
from residual_rl.task.randomization import Term
from tests.support import TASKS, constant, experiment, seeds


def outcomes_only(success, settle_steps=1):
    settle_steps = np.broadcast_to(settle_steps, success.shape)
    return SimpleNamespace(success=success, settle_steps=settle_steps, of=lambda measure: success)


def test_tuning_lowers_a_gain_that_delay_makes_unstable():
    one, search = experiment("reach", {"delay": constant("action_delay", 2)}), Search(8, 8, 4)
    tuned = one.with_base_params(
        tune(one.simulate(search.batch, "mujoco", 1), one.base_controller_spec(), search, 0).params
    )
    env = one.simulate(32, "mujoco", 1)
    before, after = (
        score(env, p.base_controller_spec(), None, seeds(32)).success.mean() for p in (one, tuned)
    )
    assert tuned.settings.base_params["gain"] < 20 and before < 0.5 and after == 1


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_sweeps_pass_the_range_with_values_that_the_simulator_accepts(name, options):
    one = experiment(name, **options)
    for key, term in one.randomization.items():
        values = sweep_values(term)
        assert values[0] <= term.support[0]
        if term.parameter == "target_ramp":  # which cannot pass 1
            assert values[-1] == 1
        else:
            assert values[-1] > term.support[1]
        for value in (values[0], values[-1]):
            dataclasses.replace(one, randomization={key: term.fixed_at(value)}).simulate(
                1, "mujoco", 1
            )


def test_a_delay_in_seconds_is_not_swept_in_whole_steps():
    values = sweep_values(experiment("trifinger").randomization["camera_delay"])
    assert values == pytest.approx([-0.1, -0.04, 0.02, 0.08, 0.2])


def one_batch(one, episodes):
    return Player(one.simulate(episodes, "mujoco", 1))


def test_a_sweep_shows_where_the_base_breaks():
    delay = Term("action_delay", "integer", (), 0, 2)
    one = experiment("reach", {"action_delay": delay.to_config()}, arm="mocap")
    contenders = {"base": Contender("base", one.base_controller_spec())}
    figures = sweep("action_delay", one, one_batch, contenders, seeds(32))
    assert figures["values"] == [0, 1, 2, 3, 4]
    assert figures["success_rate"]["base"][0] == 1 and figures["success_rate"]["base"][-1] < 0.3


@pytest.mark.parametrize("name", experiment().randomization)
def test_a_sweeps_ends_equal_simulations_that_are_built_with_those_values(name):
    one = experiment(episode_steps=15)
    slow = one.with_base_params({"travel_gain": 10.0})
    specs = {"base": one.base_controller_spec(), "slow": slow.base_controller_spec()}
    contenders = {key: Contender(key, spec) for key, spec in specs.items()}
    figures = sweep(name, one, one_batch, contenders, seeds(2))
    for end in (0, -1):
        held = one.randomization[name].fixed_at(figures["values"][end])
        built = dataclasses.replace(one, randomization={**one.randomization, name: held})
        scores = score_each(one_batch(built, 2), contenders, seeds(2))
        for measure in one.spec.reported:
            swept = [figures[measure.name][key][end] for key in scores]
            assert swept == pytest.approx([own.of(measure).mean() for own in scores.values()])


def test_a_controller_with_two_names_plays_once_and_counts_twice():
    one, counted = experiment("reach"), []
    base, slow = (p.base_controller_spec() for p in (one, one.with_base_params({"gain": 0.5})))
    specs = {"base": base, "same": base, "slow": slow}
    contenders = {key: Contender(key, spec) for key, spec in specs.items()}
    scores = score_each(one.simulate(8, "mujoco", 1), contenders, seeds(8), counted.append)
    assert scores["same"] is scores["base"] and sum(counted) == 24
    assert (scores["slow"].returns != scores["base"].returns).all()


def test_the_video_shows_typical_episodes_and_then_the_policys_losses():
    outcomes = {"base": [0, 1, 0, 0, 1], "tuned_base": [0, 1, 0, 1, 1], "residual": [1, 1, 0, 0, 1]}
    scores = {key: outcomes_only(np.array(row, bool)) for key, row in outcomes.items()}
    expected = [(1, "Typical episode"), (3, "The policy lost"), (2, "Every policy failed")]
    assert video.choose_episodes(scores, typical=1, lost=3) == expected


def test_typical_episodes_are_in_proportion_and_a_rare_outcome_is_not_among_them():
    base = np.array([1] + [0] * 60 + [1] * 39, bool)
    residual = np.array([0] + [1] * 99, bool)
    scores = {"base": outcomes_only(base), "residual": outcomes_only(residual)}
    chosen = video.choose_episodes(scores, typical=5, lost=1)
    assert [index for index, _ in chosen] == [1, 61, 2, 62, 3, 0]


def test_an_episode_that_begins_at_its_goal_is_not_shown_as_typical():
    scores = outcomes_only(np.ones(4, bool), settle_steps=[0, 0, 7, 5])
    chosen = video.choose_episodes({"base": scores}, typical=3, lost=0)
    assert [index for index, _ in chosen] == [2, 3, 0]


def test_a_filmed_episode_ends_as_it_was_scored():
    one = experiment()
    env, base = one.simulate(4, "mujoco", 1), Contender("base", one.base_controller_spec())
    scored = score(env, base.controller_spec, None, seeds(10)).success.tolist()
    assert len(set(scored)) == 2

    def succeeded(row):
        return one.task.succeeded(env.truth)[row]

    filmed = [video.film(env, base, seeds(10), i, succeeded, 10.0).images[-1] for i in range(10)]
    assert filmed == scored


def test_the_worst_dip_is_measured_from_the_base():
    rows = [
        {"steps": s, "success_rate": r, "base_success_rate": 0.5}
        for s, r in enumerate([0.5, 0.3, 0.9])
    ]
    figures = verdict.learning_figures(rows)
    assert (figures["worst_dip"], figures["worst_dip_steps"]) == (pytest.approx(0.2), 1)
