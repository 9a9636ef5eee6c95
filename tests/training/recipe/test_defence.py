"""`train` against a gain that rests on the simulator, and the margins of `compare`.

A cart steps towards zero by `gain` times its place. A gain of 1 is there in one step, and so wins
any search. With one step of latency it swings for ever, while a gain of 0.25 hardly notices.
"""

import gymnasium as gym
import numpy as np
import pytest

from residual_rl import api
from residual_rl.analysis.margins.errors import standard_errors
from residual_rl.storage.checkpoint import load_checkpoint
from residual_rl.training.placement import Placement
from residual_rl.training.recipe import defence, simulations
from residual_rl.training.timing.timekeeper import Timekeeper
from tests.training.recipe.support import stopped_after_one_stage

LATE = {"late": {"parameter": "action_delay", "distribution": "constant", "value": 1}}


class Cart(gym.Env):
    observation_space = action_space = gym.spaces.Box(-9.0, 9.0, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1, 1)
        return self.place, {}

    def step(self, action):
        self.place = self.place + action
        distance = abs(self.place.item())
        return self.place, -distance, False, False, {"is_success": distance < 0.1}


def homing(observation, gain=0.25):
    return -gain * observation


@pytest.fixture(scope="module", autouse=True)
def moderate_errors_alone():
    """Two steps late, any gain much above the base's swings too, and so nothing could be cured."""

    def moderate(*arguments):
        return [error for error in standard_errors(*arguments) if not error.is_large]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(defence, "standard_errors", moderate)
        yield


def train(out, gains=(0.1, 1.0), base=homing, **stages):
    env = {"id": Cart, "episode_steps": 6, "objective": "success", "base_ranges": {"gain": gains}}
    env |= {"default_search": {"generations": 9, "population": 16, "episodes": 12}}
    env |= {"default_steps": {"on_policy": 96}}
    return api.train(
        env=env,
        base=base,
        steps=96,
        stages={"trim": False, **stages},
        algo={"name": "ppo", "envs": 16, "hidden": [8], "epochs": 1},
        normalization="none",
        evaluation={"times": 1, "episodes": 32, "final_episodes": 64},
        threads=1,
        out=out,
    )


def success_when_late(run, out):
    return api.evaluate(run=run, randomization=LATE, episodes=100, threads=1, out=out).success_rate


@pytest.fixture(scope="module")
def defended(tmp_path_factory):
    return train(tmp_path_factory.mktemp("defended"))


def test_the_error_joins_the_search_and_the_gain_then_survives_it(defended, tmp_path):
    assert "50 ms more latency" in defended.joined_errors
    assert "These errors joined the randomization: " in str(defended)
    assert defended.stages[0].kept and defended.base.success_rate < 0.7
    assert defended.residual.success_rate > 0.9
    assert success_when_late(defended, tmp_path / "late.json") > 0.85


def test_without_the_defence_the_gain_is_lost_and_compare_says_so(tmp_path, page):
    run = train(tmp_path / "run", margins=False)
    assert run.residual.success_rate == 1 and "joined_errors" not in run
    assert success_when_late(run, tmp_path / "late.json") < 0.5
    extras = {"episodes": 160, "video": {"episodes": 0}, "threads": 1}
    verdict = api.compare(run=run, **extras, out=tmp_path / "verdict")
    late = next(one for one in verdict.margins if one.name == "50 ms more latency")
    assert late.falls_below and late.base.episodes == late.residual.episodes
    assert late.base.success_rate > 0.7 > 0.5 > late.residual.success_rate
    assert verdict.verdict["base"] == "better" and "falls clearly below the base" in str(verdict)
    page.goto((verdict.path / "report.html").as_uri())
    assert page.inner_text("#margins-sentence") == verdict.margins_sentence
    assert page.eval_on_selector("#margins", "image => image.naturalWidth") > 0


def test_a_search_that_the_error_does_not_turn_is_drawn_back(tmp_path, monkeypatch):
    monkeypatch.setattr(simulations, "CURING_ROUNDS", 0)
    run = train(tmp_path / "run")
    assert run.stages[0].kept and 0.25 < run.shipped_params["gain"] < 0.75
    assert success_when_late(run, tmp_path / "late.json") > 0.85


def test_a_run_that_is_short_of_time_keeps_nothing_that_it_could_not_cure(tmp_path, monkeypatch):
    monkeypatch.setattr(Timekeeper, "has_time", lambda self, stage, player: False)
    run = train(tmp_path / "run")
    assert run.stages[0].relied_on and run.shipped_params["gain"] == 0.25


def test_a_collapse_under_a_large_error_that_the_base_survives_counts(tmp_path, monkeypatch):
    # By hand, two steps late: a gain of 0.25 ends at 6% of its start, and one of 0.4 at 44%.
    monkeypatch.setattr(defence, "standard_errors", standard_errors)
    run = train(tmp_path / "run")
    assert "100 ms more latency" in run.joined_errors
    assert run.shipped_params["gain"] < 0.35


def test_a_policy_that_never_fails_gets_the_errors_that_hurt_it_for_its_residual(tmp_path):
    # By hand, a gain of 0.7 ends at 9.7% of its start with late commands, and at 33% with late
    # readings. The goal is 10%.
    def quick(observation, gain=0.7):
        return -gain * observation

    stages = {"retune": False, "predictor": False}
    run = train(tmp_path / "rare", base=quick, enough=0.98, **stages)
    assert run.base.success_rate == 1
    assert run.joined_errors == ["readings 50 ms late"]
    assert "joined_errors" not in train(tmp_path / "usual", base=quick, enough=1.0, **stages)


def test_a_stage_that_cannot_be_cured_is_not_kept(tmp_path):
    run = train(tmp_path / "run", gains=(0.9, 1.1))
    retune = run.stages[0]
    assert retune.after > retune.before + 0.2 and not retune.kept
    assert f"What helped relied on {retune.relied_on}, so the run ships the base" in str(run)
    assert "50 ms" in retune.relied_on and run.shipped_params["gain"] == 0.25
    extras = {"episodes": 8, "margin_episodes": 0, "video": {"episodes": 0}, "threads": 1}
    verdict = api.compare(run=run, **extras, out=tmp_path / "verdict")
    assert verdict.sentence.endswith(f"was not kept, as it relied on {retune.relied_on}.")


def test_a_resumed_run_goes_on_under_the_errors_that_it_found(defended, tmp_path, monkeypatch):
    with stopped_after_one_stage():
        train(tmp_path)
    trained_in = []

    def noting(self, config, experiment, simulations=Placement.simulations):
        trained_in.append(experiment.randomization)
        return simulations(self, config, experiment)

    monkeypatch.setattr(Placement, "simulations", noting)
    resumed = api.train(resume=tmp_path, objects=[Cart, homing])
    assert resumed.residual == defended.residual
    assert resumed.joined_errors == defended.joined_errors
    latency = trained_in[-1]["error: longer latency"]
    assert latency.value == 1 and 0.2 < latency.share <= 0.5
    latest = "checkpoints/latest.safetensors"
    np.testing.assert_equal(
        *(load_checkpoint(r.path / latest)["actor"] for r in (resumed, defended))
    )
