import contextlib
import io
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import residual_rl
from residual_rl import UserError, api
from residual_rl.analysis.statistics import ERROR_RATE, PairedTest
from residual_rl.config import catalog
from residual_rl.config.run import Run
from residual_rl.core.controller import Controller
from residual_rl.core.episode import Recording
from residual_rl.deploy.player import Episode
from residual_rl.learn.deadline import FAILURE_COST
from residual_rl.training.on_robot import exploring
from residual_rl.training.on_robot.ledger import Played
from residual_rl.training.on_robot.predictor_update import with_updated_predictor
from residual_rl.training.on_robot.residual_update import ResidualUpdate, learner_config
from residual_rl.training.on_robot.trial import chance_for
from tests.support import seeds

STORED = Path(__file__).parents[1] / "stored"
# The robot's commands arrive three steps late, and the simulator's at once.
ON_TIME = {"delay": {"parameter": "action_delay", "distribution": "integer", "low": 0, "high": 0}}
LATE = {"delay": {"low": 3, "high": 3}}
SEARCH = {"generations": 9, "population": 16, "episodes": 8}
QUICK = {
    "threads": 1,
    "algo": {"envs": 16},
    "evaluation": {"times": 1, "episodes": 32, "final_episodes": 4},
    "stages": {"predictor": False, "trim": False, "enough": 0.5},
}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A base that is as fast as it can be, and so rings when its commands are late."""
    env = {"name": "reach", "episode_steps": 20, "default_search": SEARCH}
    env |= {
        "base_params": {"gain": 20.0},
        "default_steps": {"on_policy": 1600, "after_stages": 1600},
    }
    folder = tmp_path_factory.mktemp("start")
    (terms := folder / "terms.yaml").write_text(json.dumps(ON_TIME))
    return api.train(env=env, randomization=terms, steps=0, out=folder / "run", **QUICK).path


def tuned(start, out, **settings):
    settings = {"minutes": 1.2, "ramp_seconds": 1, "randomization": LATE, "threads": 1} | settings
    return api.finetune(run=start, out=out, **settings)


@pytest.fixture(scope="module")
def improved(start, tmp_path_factory):
    return tuned(start, tmp_path_factory.mktemp("tuned") / "run")


def logs_of(run):
    return [residual_rl.read_log(path) for path in sorted(run.glob("rollout/*.jsonl"))]


def test_a_refit_finds_the_delay_and_wins_its_trial(start, improved, tmp_path):
    assert improved.improved and improved.shipped == "refit"
    assert Run.open(improved.path).config.experiment.randomization["delay"].support == (3, 3)
    before, after = (
        api.evaluate(run=run, randomization=LATE, episodes=64, out=tmp_path / f"{n}.json")
        for n, run in enumerate((start, improved))
    )
    assert before.success_rate < 0.5 and after.success_rate > 0.8
    assert api.export(run=improved, episodes=4, out=tmp_path / "bundle").adaptation


def test_a_trial_is_of_pairs_in_random_order_and_the_robots_time_is_counted(improved):
    logs, trial = logs_of(improved.path), improved.stages[0]
    played = [log for log in logs if log["slot"][0] == "trial of refit"]
    pairs = list(zip(played[::2], played[1::2], strict=True))
    assert len(pairs) == trial.pairs and all(a["seed"] == b["seed"] for a, b in pairs)
    assert len({log["seed"] for log in played}) == len(pairs)
    assert {a["slot"][1] for a, _ in pairs} == {"start", "refit"}
    gains = [log["end"]["success"] * (1 if log["slot"][1] == "refit" else -1) for log in played]
    assert sum(gains) == trial.wins - trial.losses
    steps = sum(step["stage"] == "run" for log in logs for step in log["steps"])
    assert improved.robot_minutes == pytest.approx(steps * 0.04 / 60, abs=0.01)
    assert improved.robot_minutes <= 1.2


def test_a_challenger_fades_in_before_its_trial(improved):
    first = next(log for log in logs_of(improved.path) if log["slot"][1] == "refit")
    shares = [step["residual_share"] for step in first["steps"] if step["stage"] == "run"]
    assert first["slot"][0] == "ramp" and shares[0] == 0 and 0 < shares[-1] < 1


def test_with_nothing_to_gain_the_run_ships_its_start_and_spares_the_robot(start, tmp_path):
    run = tuned(start, tmp_path / "run", randomization={})
    assert not run.improved and run.robot_minutes < 0.6
    assert json.loads((run.path / "result.json").read_text())["improved"] is False
    was, now = (Run.open(one) for one in (start, run.path))
    assert now.policy()[0].base_params == was.policy()[0].base_params
    for name, weights in was.checkpoint("best")["actor"].items():
        np.testing.assert_array_equal(now.checkpoint("best")["actor"][name], weights)
    with pytest.raises(UserError, match="learned on a robot"):
        api.train(resume=run.path)


@pytest.mark.parametrize("kept", [0.2, 0.9])
def test_a_killed_run_goes_on_and_plays_no_finished_episode_again(improved, tmp_path, kept):
    """What a kill leaves: no result, the logs so far, and the last of them cut in mid-line."""
    folder = shutil.copytree(improved.path, tmp_path / "run")
    logs = sorted(folder.glob("rollout/*.jsonl"))
    whole, (cut, *lost) = logs[: int(kept * len(logs))], logs[int(kept * len(logs)) :]
    for path in (*lost, folder / "result.json", folder / "config.yaml"):
        path.unlink()
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    before = {path: path.read_bytes() for path in (*whole, cut)}
    run = api.finetune(resume=folder)
    assert run.improved and all(path.read_bytes() == text for path, text in before.items())
    finished = [tuple(log["slot"]) for log in logs_of(folder) if log["end"]]
    assert len(set(finished)) == len(finished) == run.robot_episodes - 1


def test_resuming_refuses_what_would_change_the_plan(improved, tmp_path):
    for settings, message in (
        ({"seed": 3}, "leave out seed="),
        ({"robot": "ros2"}, "learned on robot=sim"),
        ({"out": tmp_path}, "leave out out="),
    ):
        with pytest.raises(UserError, match=message):
            api.finetune(resume=improved.path, **settings)
    with pytest.raises(UserError, match=r"has no finetune\.yaml"):
        api.finetune(resume=tmp_path)


def test_a_failed_pre_flight_check_leaves_nothing(start, tmp_path):
    with pytest.raises(UserError, match="engine"):
        tuned(start, tmp_path / "run", robot={"engine": "ode"})
    assert [path.name for path in (tmp_path / "run").iterdir()] in ([], [".lock"])


def test_repeated_challenges_by_equal_policies_rarely_promote_one():
    assert sum(map(chance_for, range(1, 10_000))) < ERROR_RATE
    random, promoted = np.random.default_rng(0), 0
    for _ in range(150):
        won = False
        for challenge in (1, 2, 3):
            wins = np.cumsum(random.random(60) < 0.5)
            looks = (PairedTest(w, n + 1 - w, 0) for n, w in enumerate(wins.tolist()))
            won |= any(test.is_better(chance_for(challenge)) for test in looks)
        promoted += won
    assert promoted / 150 <= ERROR_RATE
    # By hand: the mean of (1 + stake)^n over the ten stakes passes 40 at n = 8, and 120 at n = 10.
    needed = [
        next(n for n in range(99) if PairedTest(n, 0, 0).is_better(chance_for(k))) for k in (1, 2)
    ]
    assert needed == [8, 10]


def test_an_algo_setting_explores_on_the_robot_and_the_actor_moves(start, tmp_path):
    algo = {"critic_warmup_steps": 20, "batch_size": 32, "updates_per_step": 0.2}
    run = tuned(start, tmp_path / "run", minutes=0.8, algo=algo, stages={"refit": False})
    log = next(log for log in logs_of(run.path) if log["slot"][0] == "exploring")
    assert np.std([step["residual"] for step in log["steps"] if step["stage"] == "run"]) > 0.05
    assert Run.open(run.path / "policies/residual").checkpoint("best")["actor"]["head.weight"].any()
    assert run.stages[2].pairs and not run.improved
    assert not Run.open(run.path).checkpoint("best")["actor"]["head.weight"].any()


@pytest.mark.parametrize(("successes", "left", "played"), [("y" * 40, 1, 40), ("n" * 40, 1 / 8, 8)])
def test_exploration_shrinks_and_then_ends_if_success_falls(successes, left, played):
    slots, learner = [], SimpleNamespace(exploration=1.0, explore=None)

    def episode(slot):
        slots.append(slot)
        return Played(
            None, 1, Episode(0, None, {"success": np.array([successes[slot.number] == "y"])})
        )

    driving = SimpleNamespace(
        session=lambda *policies, actor: contextlib.nullcontext(),
        episode=episode,
        ledger=SimpleNamespace(recording=lambda played: []),
    )
    with contextlib.redirect_stdout(io.StringIO()):
        exploring.explore(driving, SimpleNamespace(name=""), learner, 40, usual=0.95)
    assert (learner.exploration, len(slots)) == (left, played)


def recorded(config, count, terms):
    experiment = type(config.experiment).from_config(config.to_config()["env"], terms)
    env = experiment.simulate(count, "mujoco", 1)
    env.reset(np.ones(count, dtype=bool), seeds(count))
    controller, seen, sent = Controller(config.controller_spec(), count), [env.observation], []
    while env.running.any():
        sent.append(controller(seen[-1]).command)
        env.step(sent[-1])
        seen.append(env.observation)
    pairs = zip(np.swapaxes(seen, 0, 1), np.swapaxes(sent, 0, 1), strict=True)
    return experiment, [Recording("", *pair) for pair in pairs]


def test_the_predictor_learns_a_delay_that_training_lacked():
    config = Run.open(STORED / "v2/reach_predictor").config
    late = {"delay": {"parameter": "action_delay", "distribution": "constant", "value": 4}}
    robot, recordings = recorded(config, 40, late)
    updated = with_updated_predictor(config, robot.randomization, recordings[:32])

    def miss(one):
        predictor, errors = one.record.adaptation.predictor, []
        grip = config.experiment.spec.observation["grip_position"]
        for recording in recordings[32:]:
            memory, seen = predictor.inputs(1), recording.observation[:, None]
            for now, later, command in zip(seen, seen[4:], recording.command, strict=False):
                errors.append(np.abs(predictor(memory(now), now) - later)[0, grip])
                memory.record(command[None])
        return np.mean(errors)

    assert miss(updated) < 0.6 * miss(config)
    with pytest.raises(UserError, match="no delay"):
        with_updated_predictor(config, {}, recordings)


def test_a_recurrent_policy_is_taken_over_by_a_plain_actor_that_answers_like_it():
    run = Run.open(STORED / "v1/reach_gru")
    algo = catalog.composed("finetune", [])["algo"] | {"batch_size": 8}
    config = learner_config(run, algo, run.config.experiment.randomization)
    learner = ResidualUpdate(run, config, steps=600, seed=0)
    learner.exploration = 0.0
    controller_spec, actor, _ = run.policy()
    (recording,) = recorded(config, 1, {})[1]
    old, new = (
        Controller(controller_spec, 1, actor),
        Controller(config.controller_spec(), 1, learner.explore),
    )
    was, now = (
        np.array([one(row[None]).residual for row in recording.observation]) for one in (old, new)
    )
    assert not config.controller_spec().memory
    assert np.abs(now - was).mean() < 0.5 * np.abs(was).mean()

    for success in (True, False):
        learner.learn(recording, success, explored=False)
    rewards = learner._real.state()["rows"]["reward"].reshape(2, -1)
    assert (rewards[0] - rewards[1]).round(2).tolist() == [0] * (len(rewards[0]) - 2) + [
        FAILURE_COST,
        0,
    ]


def test_at_a_terminal_one_key_aborts_and_one_key_judges(start, tmp_path):
    bundle = api.export(run=start, episodes=4, out=tmp_path / "bundle").path
    ours, theirs = pty.openpty()
    words = [f"bundle={bundle}", "operator=true", "episodes=2", "env.episode_steps=75", "out=out"]
    command = [sys.executable, "-m", "residual_rl.rollout", *words, "guards.sensor_timeout_s=2"]
    process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, cwd=tmp_path)

    def press(keys, after):
        shown = b""
        while not shown.endswith(after):
            shown += process.stdout.read(1) or pytest.fail(shown.decode())
        os.write(ours, keys)

    try:
        press(b"\n", after=b"when ready. ")
        while (tmp_path / "out/episode_0001.jsonl").read_text().count('"run"') < 2:
            time.sleep(0.02)
        os.write(ours, b" ")
        press(b"\n", after=b"when ready. ")
        press(b"n", after=b"or Enter] ")
        assert process.wait(60) == 0
    finally:
        process.send_signal(signal.SIGKILL)
    aborted, judged = (residual_rl.read_log(p) for p in sorted(tmp_path.glob("out/*.jsonl")))
    assert "aborted" in aborted["end"]["cut_short"] and len(aborted["steps"]) < 70
    assert not aborted["end"]["success"] and not judged["end"]["success"]
    assert judged["end"]["score"]["settle_steps"] < 75  # the sensors had said yes
