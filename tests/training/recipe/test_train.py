"""`train` with the full recipe, from its settings to its files."""

import shutil

import numpy as np
import pytest

import residual_rl
from residual_rl import UserError, api
from residual_rl.analysis import judging
from residual_rl.analysis.tuning.retuning import Retuned
from residual_rl.config.recipe import RECORD_FILE
from residual_rl.config.run import Run
from residual_rl.learn.derived_settings import over_a_good_base
from residual_rl.storage.checkpoint import load_checkpoint
from residual_rl.training.recipe.budget import Budget
from residual_rl.training.recipe.summary import bound_advice
from tests.support import run_config
from tests.training.recipe.support import HURRIED, stopped_after_one_stage, train

NAMES = ["retune", "predictor", "retune_again", "trim", "residual"]
NO_EXTRAS = {"ceilings": False, "sweep_episodes": 0, "margin_episodes": 0, "video": {"episodes": 0}}


def by_name(result):
    return {stage.name: stage for stage in result.stages}


def test_the_recipe_beats_a_rival_that_had_as_long_a_search(recipe_run):
    stages = by_name(recipe_run)
    assert list(stages) == NAMES and stages["predictor"].kept
    assert all(stage.steps > 0 and stage.seconds >= 0 for stage in stages.values())
    assert recipe_run.search_episodes.tuned_base >= recipe_run.search_episodes.recipe > 0
    shipped, rival, base = (recipe_run[key] for key in ("residual", "tuned_base", "base"))
    assert shipped.success_rate > rival.success_rate > base.success_rate + 0.5
    assert shipped.settle_seconds < rival.settle_seconds
    assert sum(base.failures.values()) == round(base.episodes * (1 - base.success_rate))
    assert "a predictor" in str(recipe_run) and "  gain: " in str(recipe_run)


def test_the_base_of_every_score_is_the_one_that_was_given(recipe_run, tmp_path):
    task = {key: HURRIED[key] for key in ("env", "randomization")}
    plain = api.evaluate(**task, episodes=512, out=tmp_path / "plain.json")
    stored = api.evaluate(run=recipe_run, policy="base", episodes=512, out=tmp_path / "base.json")
    assert plain.mean_return == stored.mean_return == recipe_run.base.mean_return


def test_compare_uses_the_stored_rival_and_reports_the_stages(
    recipe_run, tmp_path, monkeypatch, page
):
    monkeypatch.setattr(judging, "retune", None)
    verdict = api.compare(run=recipe_run, episodes=2000, out=tmp_path / "a", **NO_EXTRAS)
    assert verdict.tuned_params == recipe_run.tuned_params
    assert verdict.verdict == {"base": "better", "tuned_base": "better"}
    page.goto((verdict.path / "report.html").as_uri())
    assert "grip_position.x" in page.inner_text("#predicted")
    assert page.locator("#stages tr").count() == 1 + len(NAMES)
    assert str(verdict.base.failures.timeout) in page.inner_text("#failures")


def test_a_rival_for_other_conditions_is_tuned_anew(recipe_run, tmp_path, monkeypatch):
    searches = []
    monkeypatch.setattr(judging, "retune", lambda _, one, *a: searches.append(one) or Retuned({}))
    api.compare(run=recipe_run, randomization="none", episodes=4, out=tmp_path, **NO_EXTRAS)
    assert searches[0].generations * searches[0].batch >= recipe_run.search_episodes.recipe


def test_a_run_that_is_stopped_between_stages_resumes_to_the_same_policy(recipe_run, tmp_path):
    with stopped_after_one_stage():
        train(tmp_path)
    assert [stage.name for stage in Run.open(tmp_path).config.record.stages] == ["retune"]
    resumed = api.train(resume=tmp_path, threads=2)
    assert resumed.residual == recipe_run.residual and resumed.tuned_base == recipe_run.tuned_base
    ours, theirs = (
        load_checkpoint(run.path / "checkpoints/latest.safetensors")["actor"]
        for run in (resumed, recipe_run)
    )
    assert all((ours[name] == theirs[name]).all() for name in ours)


def test_a_residual_that_does_harm_is_not_shipped(tmp_path):
    reckless = {**HURRIED["algo"], "actor_learning_rate": 1.0, "max_kl": 1e9}
    result = train(tmp_path, algo=reckless, stages={"predictor": False, "trim": False})
    residual = by_name(result)["residual"]
    assert residual.after < residual.before and not residual.kept and result.best_steps == 0
    assert result.residual == result.tuned_base
    assert "Retuning was all that helped" in str(result)


def test_given_parameters_skip_the_first_stage_and_are_the_base(tmp_path):
    (tmp_path / "mine.yaml").write_text("gain: 6.0\n")
    result = train(tmp_path / "run", base_params=tmp_path / "mine.yaml", stages={"trim": False})
    assert "base_params=" in by_name(result)["retune"].skipped
    assert result.search_episodes.tuned_base >= result.search_episodes.recipe > 0
    assert Run.open(result.path).policy()[0].original_params["gain"] == 6.0


def test_a_wrapped_controller_without_parameters_gets_a_predictor(tmp_path):
    def servo(observation):
        return [*(25 * (observation["desired_goal"] - observation["achieved_goal"])), 0]  # fixed

    result = train(tmp_path, base=servo, stages={"trim": False})
    stages = by_name(result)
    assert "no number that may be retuned" in stages["retune"].skipped and stages["predictor"].kept
    assert result.tuned_base == result.base
    assert result.residual.success_rate > result.base.success_rate + 0.2


def test_no_steps_is_the_untouched_base(tmp_path):
    result = train(tmp_path, steps=0)
    assert result.residual == result.base == result.tuned_base
    assert not any(stage.kept or stage.steps for stage in result.stages)


def test_learning_from_scratch_skips_the_stages_of_a_base(tmp_path):
    result = train(tmp_path, base="none", steps=320)
    assert {stage.skipped for stage in result.stages[:-1]} == {"there is no base"}
    assert result.steps == 320 and result.shipped_params == {}


def test_a_predictor_can_be_had_with_the_parameters_untouched(tmp_path):
    result = train(tmp_path, stages=dict.fromkeys(("retune", "retune_again", "trim"), False))
    assert by_name(result)["predictor"].kept and result.shipped_params == {"gain": 30.0}


def test_the_residual_runs_however_few_episodes_fail_and_stops_if_it_gains_nothing(tmp_path):
    frozen = {"algo": HURRIED["algo"] | {"actor_learning_rate": 0.0}, "evaluation": {"times": 4}}
    result = train(tmp_path, randomization="none", stages={"enough": 0.9, "patience": 1}, **frozen)
    stages = by_name(result)
    assert "delayed, noisy or biased" in stages["predictor"].skipped
    assert "stages.enough" in stages["trim"].skipped
    assert not stages["residual"].skipped and not stages["residual"].kept
    assert 0 < result.steps < 800
    resumed = api.train(resume=result, steps=1760)
    assert resumed.steps == 1760 and "residual alone" in resumed.warnings[0]


def test_a_wider_bound_is_suggested_only_where_it_binds_and_failures_remain():
    advice = [
        bound_advice({"success_rate": success, "time_at_bound": at_bound})
        for success, at_bound in ((0.8, 0.4), (0.99, 0.4), (0.8, 0.05))
    ]
    assert "40% of steps" in advice[0][0] and advice[1:] == [[], []]


def test_budgets_shrink_with_steps():
    episodes = [
        (budget := Budget.of(run_config(recipe="full", steps=steps))).generations * budget.batch
        for steps in (6_000, 150_000, 600_000, 6_000_000)
    ]
    assert episodes == pytest.approx([0, 640, 2560, 2560], rel=0.03)


def test_the_learners_settings_follow_from_the_task_unless_they_are_typed():
    late = {"action_delay": {"high": 6}}
    derived = run_config(recipe="full", randomization=late, steps=None)
    assert (derived.settings.history, derived.algo.discount) == (6 + 2 + 3 + 1, 0.998)  # and servos
    assert (derived.algo.rollout_steps, derived.algo.noise_correlation) == (50, 0.85)
    assert derived.settings.replay_failures and derived.steps == 1_500_000
    assert run_config("ppo", "hook", recipe="full", steps=None).steps == 3_000_000
    plain = run_config(recipe="full", stages={"derive": False}, steps=None)
    assert (plain.algo.discount, plain.steps, plain.settings.replay_failures) == (0.98, 600_000, 0)
    typed = run_config(
        recipe="full", randomization=late, history=1, algo_settings={"discount": 0.5}
    )
    assert (typed.settings.history, typed.algo.discount) == (1, 0.5)
    alone = run_config(randomization=late)
    assert (alone.settings.history, alone.algo.discount, alone.settings.deadline) == (
        3,
        0.98,
        False,
    )


@pytest.mark.parametrize(
    ("env", "deadline", "sizes", "discount", "noise"),
    [
        ("push", True, (256, 50, 1600), 1 - 1 / 500, 0.35),
        ("door", True, (192, 80, 1920), 1 - 1 / 800, 0.35),
        ("insert", True, (256, 64, 2048), 0.999, 0.175),
        ("insert", False, (256, 32, 800), 1 - 1 / 40, 0.125),
    ],
)
def test_a_deadline_gives_ppo_large_updates_and_a_long_horizon(
    env, deadline, sizes, discount, noise
):
    given = run_config("ppo", env, algo_settings={"envs": 256, "batch_size": 800})
    algo = over_a_good_base(given.algo, given.experiment.spec, deadline, pixels=False, typed=())
    assert (algo.envs, algo.rollout_steps, algo.batch_size) == sizes
    assert (algo.discount, algo.initial_std) == pytest.approx((discount, noise))


@pytest.mark.parametrize(
    ("env", "changes", "size"),
    [
        ("push", {}, 2.0),
        ("push", {"penalties": {"size": 0.1}}, 0.1),
        ("push", {"deadline": False}, 0.02),
        ("noisy_hook", {}, 0.0),
    ],
)
def test_wide_exploration_pays_for_the_residuals_size(env, changes, size):
    assert run_config("ppo", env, recipe="full", **changes).settings.penalties.size == size


@pytest.mark.parametrize("algo", ["ddpg", "td3"])
def test_an_actor_that_climbs_a_critic_is_held_near_a_good_base(algo):
    derived = run_config(algo, recipe="full", steps=None)
    assert (derived.algo.actor_l2, derived.algo.n_step) == (0.5, 5)
    assert (derived.steps, derived.algo.critic_warmup_steps) == (1_500_000, 60_000)
    assert (derived.algo.envs, derived.algo.updates_per_step) == (128, 0.015)
    usual = run_config(algo, steps=None)
    assert (usual.steps, usual.algo.actor_l2 < 0.1) == (300_000, True)
    # Few steps would leave too few updates at the lower rate.
    short = run_config(algo, recipe="full", steps=50_000)
    assert (short.algo.actor_l2, short.algo.updates_per_step) == (0.5, usual.algo.updates_per_step)
    # Without a deadline, the size of the rewards is unknown.
    unscaled = run_config(algo, recipe="full", steps=None, deadline=False)
    assert (unscaled.steps, unscaled.algo.actor_l2) == (300_000, usual.algo.actor_l2)


@pytest.mark.parametrize("adr", [False, True])
def test_a_tasks_replays_give_way_to_adr(adr):
    config = run_config(env="trifinger", adr={"enabled": adr})
    assert config.settings.replay_failures is not adr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "ful"}, "Did you mean 'full'"),
        ({"recipe": "residual", "stages": {"trim": False}}, "only to recipe=full"),
        ({"recipe": "residual", "deadline": True}, "deadline=true does not apply"),
        ({"replay_failures": True, "adr": {"enabled": True}}, "does not apply with adr"),
        ({"stages": {"enough": 98}}, "between 0 and 1"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path, **settings)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("harm", ["missing", "damaged"])
def test_a_run_never_drives_without_its_predictor_in_silence(recipe_run, tmp_path, harm):
    file = shutil.copytree(recipe_run.path, tmp_path / "run") / RECORD_FILE
    assert np.isfinite(residual_rl.load(file.parent)(np.ones(16))).all()
    if harm == "missing":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:-9] + b"different")
    for use in (residual_rl.load, lambda run: api.train(resume=run)):
        with pytest.raises(UserError, match=rf"{RECORD_FILE} is {harm}"):
            use(file.parent)
