"""Fitting the simulator to recordings, and learning from them."""

import json

import numpy as np
import pytest

import residual_rl
from residual_rl.config.randomization_file import read_randomization
from residual_rl.config.run import Run
from residual_rl.core.controller import Controller
from residual_rl.core.episode import Recording
from residual_rl.learn.buffers.recorded import as_episode
from tests.deploy.bench import PATIENT
from tests.support import QUICK, TINY_SEARCH, command, constant, experiment, started


def played(one, count, actor=None):
    env, controller = started(one, count), Controller(one.controller_spec(2), count, actor)
    seen, decisions, rewards = [env.observation], [], []
    for _ in range(env.spec.episode_steps):
        decisions.append(controller(env.observation))
        rewards.append(env.step(decisions[-1].command).reward)
        seen.append(env.observation)
    return np.array(seen), decisions, np.array(rewards)


def test_identify_recovers_what_the_motion_shows_and_admits_the_rest(inside, page):
    hidden = {
        "payload": constant("payload", 1.2),
        "friction": constant("joint_friction", 2.5, "all"),
        "delay": constant("target_delay", 2),
        "noise": constant("sensor_noise", 1e-4, "joint_position"),
    }
    one = experiment("arm", hidden)
    seen, decisions, _ = played(one, 8)
    sent = np.array([decision.command for decision in decisions])
    names = [joint.name for joint in one.task.joints]
    header = ["t", *(f"<b>{n} (deg)" for n in names), *(f"command.position.{n}" for n in names)]
    (inside / "logs").mkdir()
    for n in range(8):  # the speeds are not recorded
        table = np.column_stack([0.04 * np.arange(50), np.degrees(seen[:-1, n, :7]), sent[:, n]])
        np.savetxt(inside / "logs" / f"<i>{n}.csv", table, delimiter=";", header=";".join(header))
    (inside / "map.yaml").write_text("joint_position: <b>*\n")
    words = [
        "logs=logs",
        "columns=map.yaml",
        "windows=64",
        "window_steps=8",
        "threads=1",
        "out=fit",
    ]
    nothing = (
        "randomization.spare={parameter:friction,target:all,distribution:uniform,low:0.5,high:1}"
    )
    known = "servo_stiffness", "servo_lag", "joint_stiffness", "joint_lag", "rotors"
    words += [f"randomization.{name}=null" for name in known]
    done = command("identify", "+env=arm", nothing, *words, cwd=inside)
    assert done.returncode == 0, done.stderr
    fit = json.loads((inside / "fit" / "fit.json").read_text())
    found = {name: one["value"] for name, one in fit["parameters"].items() if one["determined"]}
    assert found == pytest.approx(
        {"payload": 1.2, "joint_friction": 2.5, "delay": 2, "ramp": 0}, rel=0.1, abs=0.05
    )
    assert "spare: the recordings do not determine it" in done.stdout
    errors = fit["held_out_errors"]["joint_position"]
    assert errors["fitted"] < errors["before"] / 3

    terms = read_randomization(inside / "fit" / "randomization.yaml")
    assert terms["delay"].support == (2, 2) and terms["spare"].support == (0.5, 1)
    assert np.mean(terms["payload"].support) == pytest.approx(found["payload"], rel=1e-3)
    page.goto((inside / "fit" / "report.html").as_uri())
    assert "determine 4 of 5" in page.inner_text("h1") and not page.query_selector("i, b")
    words = ["randomization=fit/randomization.yaml", "randomization.spare=null", "steps=0", *QUICK]
    assert (done := command("train", "+env=arm", *words, "out=run", cwd=inside)).returncode == 0
    assert Run.open(inside / "run").config.experiment.randomization == {
        name: term for name, term in terms.items() if name != "spare"
    }


def test_a_recording_becomes_the_episode_that_training_would_have_stored():
    one, random = experiment("push", {}, bounds={"hand": 0.1}), np.random.default_rng(0)
    seen, decisions, rewards = played(one, 1, lambda features: random.uniform(-1, 1, (1, 3)))
    sent = np.concatenate([decision.command for decision in decisions])
    episode = as_episode(Recording("", seen[:, 0], sent), one.controller_spec(2), one.task)
    for name in ("base_action", "phase", "jerk"):
        expected = np.concatenate([getattr(decision, name) for decision in decisions])
        np.testing.assert_allclose(getattr(episode, name)[0, :-1], expected)
    np.testing.assert_allclose(episode.reward[0, :-1], rewards[:, 0])
    unlimited = np.abs(sent[:, :3]) < 1
    residuals = np.concatenate([decision.residual for decision in decisions])
    np.testing.assert_allclose(episode.residual[0, :-1][unlimited], residuals[unlimited])


def test_a_fine_tuned_run_can_be_compared_and_its_logs_start_another(tmp_path):
    task = ["+env=reach", "env.episode_steps=12", "env.action_repeat=2", *QUICK]
    assert command("train", *task, "steps=0", "out=sim", cwd=tmp_path).returncode == 0
    words = ["run=sim", "minutes=0.032", "algo.critic_warmup_steps=6", "ramp_seconds=0.01"]
    done = command("finetune", *words, "robot.real_time=true", *PATIENT, "out=real", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "too little of the robot's time is left" in done.stdout
    log = residual_rl.read_log(tmp_path / "real/rollout/episode_0001.jsonl")
    steps = [step for step in log["steps"] if step["stage"] == "run"]
    assert [s["asked"] for s in steps[::2]] == [s["asked"] for s in steps[1::2]]
    assert "learned on a robot" in command("train", "resume=real", cwd=tmp_path).stderr
    done = command(
        "compare",
        "run=real",
        "episodes=4",
        "video.episodes=0",
        *TINY_SEARCH,
        "sweep_episodes=0",
        "margin_episodes=0",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr

    again = [*task, "logs=real", "steps=0", "out=again"]
    assert "cannot learn from logs" in command("train", *again, cwd=tmp_path).stderr
    assert command("train", *again, "algo=td3", cwd=tmp_path).returncode == 0
    rows = Run.open(tmp_path / "again").checkpoint("latest")["loop"]["replay"]["rows"]
    np.testing.assert_allclose(rows["command"][:6], [s["command"] for s in steps[::2]], atol=1e-6)
