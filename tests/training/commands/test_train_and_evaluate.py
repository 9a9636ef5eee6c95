import csv
import json
import os
import shlex
import shutil
import subprocess
import sys

import gymnasium as gym
import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import residual_rl
from residual_rl.cli.arguments import for_hydra
from residual_rl.config import catalog
from residual_rl.config.experiment import parse_terms
from residual_rl.config.randomization_file import write_randomization
from tests.support import QUICK, TINY_SEARCH, command
from tools import fetch_v4


def test_a_run_folder_holds_what_the_manual_says(push_run):
    result = json.loads((push_run / "result.json").read_text())
    assert result["steps"] == 3200 and result["seconds"] > 0
    assert {"episodes", "success_rate", "mean_return"} <= set(result["base"]) & set(
        result["residual"]
    )
    rows = list(csv.DictReader((push_run / "metrics.csv").read_text().splitlines()))
    assert [row["steps"] for row in rows] == ["0", "1728", "3200"]  # rollouts of 192
    logged = EventAccumulator(str(push_run / "tensorboard")).Reload().Scalars("success_rate")
    assert [event.value for event in logged] == [float(row["success_rate"]) for row in rows]
    assert [path.name for path in push_run.parent.iterdir()] == [push_run.name]


def test_evaluate_repeats_the_runs_own_score_and_prints_a_command_that_pastes(push_run, tmp_path):
    done = command("evaluate", f"run={push_run}", "episodes=16", "out=score.json", cwd=tmp_path)
    score = json.loads((tmp_path / "score.json").read_text())
    result = json.loads((push_run / "result.json").read_text())
    assert score["mean_return"] == pytest.approx(result["residual"]["mean_return"], rel=0.05)
    assert shlex.split(done.stdout.split("Next: ")[1])[-1] == f"run={push_run}"


def test_a_loaded_policy_drives_our_environment_and_v4(push_run):
    policy = residual_rl.load(push_run, "latest")
    env = gym.make("ResidualRL/Push-v0")
    assert policy(env.reset(seed=0)[0]) in env.action_space
    assert fetch_v4.success_rate(policy, "FetchPush-v4", 5) >= 0.8


def test_resume_goes_on_to_more_steps(push_run, tmp_path):
    shutil.copytree(push_run, tmp_path / "run")
    assert command("train", "resume=run", "steps=4000", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "run" / "result.json").read_text())["steps"] == 4000


def test_a_tasks_learner_settings_apply_unless_the_caller_gives_others(tmp_path):
    command("train", "+env=slide", "algo.initial_std=0.5", "steps=0", *QUICK, "out=r", cwd=tmp_path)
    algo = yaml.safe_load((tmp_path / "r" / "config.yaml").read_text())["algo"]
    assert (algo["rollout_steps"], algo["initial_std"]) == (50, 0.5)


def test_tuned_parameters_serve_evaluate_and_train(tmp_path):
    slow = ["env=reach", "env.base_params.gain=1", "episodes=20"]
    assert command("tune", *slow, *TINY_SEARCH, "out=t.yaml", cwd=tmp_path).returncode == 0
    command("evaluate", *slow, "policy=base", "base_params=t.yaml", "out=s.json", cwd=tmp_path)
    command("evaluate", *slow, "policy=base", "out=slow.json", cwd=tmp_path)
    tuned, untuned = (json.loads((tmp_path / f).read_text()) for f in ("s.json", "slow.json"))
    assert tuned["mean_return"] > untuned["mean_return"]
    command("train", "+env=reach", "base_params=t.yaml", "steps=0", *QUICK, "out=r", cwd=tmp_path)
    gain = next(line for line in (tmp_path / "t.yaml").read_text().splitlines() if "gain" in line)
    assert gain in (tmp_path / "r" / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train", "choose a task"),
        ("train +env=psuh", "Did you mean 'push'"),
        ("train +env=push algo=sarsa2", "a2c, bc, ddpg"),
        ("train +env=push algo.epoch=3", "algo.epochs"),
        ("train +env=push steps=many", "whole number"),
        ("train +env=push steps", "name=value"),
        ("train +env=push env.hidden=[nose]", "grip_position"),
        ("train resume=nowhere", "does not exist"),
        ("evaluate +env=push randomization.mass.parameter=weight", "friction, mass"),
        ("evaluate +env=door engine=reference", "Valid: mujoco"),
        ("evaluate +env=push episodes=0", "between 1"),
        ("evaluate +env=push policy=residual", "run=DIR"),
        ("tune +env=push base_params=nowhere.yaml", "not a file"),
        ("compare +env=push camera=drone", "angled"),
        ("compare +env=push require=better", "run=DIR"),
        ("compare runs=.", "no finished run"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, words, message):
    done = command(*words.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1 and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_is_never_overwritten(push_run):
    before = (push_run / "result.json").read_bytes()
    done = command("train", "+env=push", f"out={push_run}", cwd=push_run.parent)
    assert done.returncode == 2 and "resume=" in done.stderr
    assert (push_run / "result.json").read_bytes() == before


@pytest.mark.parametrize("name", ["train", "evaluate", "tune", "compare"])
def test_help_shows_an_example_and_the_tasks(tmp_path, name):
    text = command(name, "--help", cwd=tmp_path).stdout
    assert f"python -m residual_rl.{name}" in text and "pick_and_place" in text


def test_output_that_nobody_reads_ends_quietly():
    words = [sys.executable, "-m", "residual_rl.train", "--help"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_training_and_tuning_fit_their_batches_to_pybullet(tmp_path):
    quick = [word for word in QUICK if "envs" not in word]
    short = ["+env=reach", "engine=bullet", "env.episode_steps=5"]
    done = command(
        "train", *short, *quick, "steps=320", "normalization=none", "out=run", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    algo = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["algo"]
    assert (algo["envs"], algo["rollout_steps"]) == (32, 200)
    search = ["search.generations=1", "search.population=4", "search.episodes=9", "episodes=4"]
    assert command("tune", *short, *search, "out=tuned.yaml", cwd=tmp_path).returncode == 0


def test_a_command_that_only_runs_a_network_keeps_torch_to_one_thread(push_run, tmp_path):
    script = (
        "import runpy; runpy.run_module('residual_rl.evaluate', run_name='__main__');"
        "import torch; print(torch.get_num_threads())"
    )
    words = [sys.executable, "-c", script, f"run={push_run}", "episodes=1"]
    env = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    assert subprocess.check_output(words, cwd=tmp_path, env=env).split()[-1] == b"1"


@pytest.mark.parametrize("name", catalog.choices("randomization"))
def test_a_randomization_file_means_the_same_on_the_command_line(name, tmp_path):
    terms = parse_terms(catalog.read("randomization", name))
    write_randomization(file := tmp_path / "terms.yaml", terms, "")
    words = for_hydra("train", ["+env=reach", f"randomization={file}"])
    assert parse_terms(catalog.composed("train", words).get("randomization", {})) == terms
