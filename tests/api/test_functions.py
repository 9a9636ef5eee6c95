"""Each function does what its command does, and behaves as a library should."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from threadpoolctl import threadpool_info, threadpool_limits

import residual_rl
from residual_rl import UserError, api
from tests.manual import ROOT
from tests.support import QUICK, command

SMALL = {
    "recipe": "residual",
    "algo": {"name": "ppo", "envs": 16, "critic_warmup_steps": 0, "hidden": [16]},
    "evaluation": {"times": 2, "episodes": 8, "final_episodes": 16},
}
SEARCH = {"generations": 2, "population": 4, "episodes": 2}


def weights(run, which="latest"):
    arrays = load_file(os.path.join(run, "checkpoints", f"{which}.safetensors"))  # noqa: PTH118
    return {name: array.tolist() for name, array in arrays.items() if name.startswith("/actor")}


def test_train_compare_and_export_print_nothing_and_return_their_files(tmp_path, capfd):
    random_state = torch.get_rng_state()
    run = api.train(env="push", steps=800, out=tmp_path / "run ${x}", **SMALL)
    score = api.evaluate(run=run, episodes=np.int64(16), out=tmp_path / "score.json")
    tuned = api.tune(env="push", search=SEARCH, episodes=4, out=tmp_path / "tuned.yaml")
    judged = api.compare(
        run=run,
        base_params=tuned,
        episodes=8,
        sweep_episodes=0,
        margin_episodes=0,
        ceilings=False,
        video={"episodes": 0},
        require="better",
        out=tmp_path / "verdict",
    )
    bundle = api.export(run=run, episodes=4, out=tmp_path / "bundle")

    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert run.path == tmp_path / "run ${x}"
    for result, file in [
        (run, "result.json"),
        (score, ""),
        (judged, "verdict.json"),
        (bundle, "manifest.json"),
    ]:
        stored = json.loads((result.path / file).read_text())
        assert {key: getattr(result, key) for key in stored} == stored
    assert score.success_rate == run.residual.success_rate
    assert judged.tuned_params == tuned.params
    assert judged.verdict["tuned_base"] != "better" and not judged.passed
    assert isinstance(residual_rl.load(bundle), residual_rl.Policy)
    with pytest.raises(AttributeError, match="residual"):
        run.residul  # noqa: B018


def test_a_function_and_its_command_give_the_same_run(tmp_path):
    words = ["randomization.friction.low=0.4", "adr.enabled=true", "env.bounds.hand=0.25"]
    done = command("train", "+env=push", "steps=800", *QUICK, *words, "out=shell", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    run = api.train(
        env={"name": "push", "bounds": {"hand": 0.25}},
        steps=800,
        adr={"enabled": True},
        out=tmp_path / "python",
        **SMALL,
        **{"randomization.friction.low": 0.4},
    )
    assert (run.path / "config.yaml").read_text() == (tmp_path / "shell/config.yaml").read_text()
    assert weights(run) == weights(tmp_path / "shell") != weights(run, "step-0")


def test_a_callback_stops_training_and_the_run_resumes_to_the_same_weights(tmp_path):
    seen, settings = [], {**SMALL, "env": "reach", "steps": 3200}
    settings["evaluation"] = {**SMALL["evaluation"], "times": 4}

    def until_it_has_learned_once(row):
        seen.append(row.steps)
        return np.bool_(row.steps == 0)

    stopped = api.train(callback=until_it_has_learned_once, out=tmp_path / "a", **settings)
    assert seen == [0, stopped.steps] and 0 < stopped.steps < 3200
    resumed, whole = api.train(resume=stopped), api.train(out=tmp_path / "b", **settings)
    assert resumed.steps == whole.steps >= 3200 and weights(resumed) == weights(whole)


def test_progress_is_shown_if_asked(tmp_path, capsys):
    api.evaluate(env="reach", episodes=2, out=tmp_path / "score.json", progress=True)
    assert "scoring" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("function", "settings", "message"),
    [
        (api.train, {}, "choose a task"),
        (api.train, {"env": "psuh"}, "Did you mean 'push'"),
        (api.train, {"env": 3}, "must be a name"),
        (api.train, {"env": "push", "algo": {"epoch": 3}}, "algo.epochs"),
        (api.train, {"env": "push", "steps": "many"}, "whole number"),
        (api.train, {"env": "push", "steps": {1, 2}}, "steps is a set"),
        (api.train, {"env": "push", "callback": 3}, "callback must be a function"),
        (api.train, {"env": "push", "project": "nowhere"}, "not a folder"),
        (api.evaluate, {"env": "push", "episods": 3}, "Did you mean 'episodes'"),
        (api.evaluate, {"run": "nowhere"}, "does not exist"),
        (api.evaluate, {"env": "push", "randomization": "nowhere.yaml"}, "not a file"),
        (api.export, {}, "name the run"),
        (api.rollout, {"robot": "abb"}, "unknown robot"),
        (api.new, {"out": "arm"}, "a model"),
    ],
)
def test_bad_input_raises_and_writes_nothing(function, settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        function(**settings)
    assert not list(tmp_path.iterdir())


def test_it_works_inside_a_program_that_uses_hydra_itself(tmp_path):
    import hydra

    (tmp_path / "theirs.yaml").write_text("mine: 1")
    (tmp_path / "conf").mkdir()  # with a project, nothing is taken from an earlier composition
    with hydra.initialize_config_dir(str(tmp_path), "their_job", version_base="1.2"):
        score = api.evaluate(env="reach", episodes=2, out=tmp_path / "a.json", project=tmp_path)
        config = hydra.compose("theirs", return_hydra_config=True)
    assert score.episodes == 2 and config.mine == 1
    assert (config.hydra.job.name, config.hydra.runtime.version_base) == ("their_job", "1.2")


def test_the_rollout_command_starts_with_what_a_robots_computer_has(tmp_path):
    absent = ["torch", "mujoco", "gymnasium", "tqdm", "cloudpickle", "onnx", "safetensors"]
    absent += ["jinja2", "matplotlib", "scipy", "tensorboardX", "PIL"]
    bundle = ROOT / "tests/stored/v1/reach_bundle"
    code = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}));"
        "runpy.run_module('residual_rl.rollout', run_name='__main__')"
    )
    words = [sys.executable, "-c", code, f"bundle={bundle}", "robot=custom"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert "robot=custom needs robot.driver" in done.stderr


def test_numpy_has_one_thread_during_a_call_and_gets_its_own_back(tmp_path):
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = []

    def idle(observation):
        seen.append(seen[0] if seen else threads())
        return [0.0] * 4

    with threadpool_limits(2, user_api="blas"):
        api.evaluate(env="reach", base=idle, policy="base", episodes=1, out=tmp_path / "a.json")
        assert seen[0] == {1} and threads() == {2}
