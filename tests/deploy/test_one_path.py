"""Training's path and a rollout's, given the same episode, agree step for step."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from residual_rl import Reading, Robot, api, read_log
from residual_rl.analysis.playing import play
from residual_rl.config.experiment import open_bundle
from residual_rl.core.controller import Controller
from residual_rl.deploy.stand_ins.in_process import InProcessRobot
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.robot.rig import Tracker
from tests.deploy.bench import Obedient, random_bundle
from tests.support import constant

STORED = Path(__file__).parents[1] / "stored"
LATE = {"late": constant("target_delay", 2.0), "ramp": constant("target_ramp", 0)}


class Rehearsal(InProcessRobot):
    """The bundle's own simulation behind joint targets, 80 ms late and with an exact tracker."""

    def __init__(self, bundle):
        opened, experiment = open_bundle(bundle)
        rig = dataclasses.replace(opened.manifest.rig, tracker=Tracker())
        late = experiment.from_config(opened.manifest.env, LATE, opened.path)
        super().__init__(Plant(late, rig, "mujoco"))


def through_rollout(bundle, out, **settings):
    robot = {
        "name": "custom",
        "driver": f"{__name__}:Rehearsal",
        "options": {"bundle": str(bundle)},
    }
    done = api.rollout(bundle=bundle, robot=robot, mode="full", episodes=1, out=out, **settings)
    log = read_log(out / "episode_0001.jsonl")
    return done, log, [step for step in log["steps"] if step["stage"] == "run"]


def through_training(bundle, seed):
    opened, experiment = open_bundle(bundle)
    env = experiment.from_config(opened.manifest.env, LATE, opened.path).simulate(3, "mujoco", 1)
    controller = Controller(opened.controller_spec, 3, opened.actor)
    rows = [
        (decision.observation[1], env.joints.sent[1], decision.command[1], decision.asked[1])
        for _, decision, _ in play(env, controller, np.array([7, seed, 8], dtype=np.uint64))
    ]
    return map(np.array, zip(*rows, strict=True))


def assert_paths_agree(bundle, out, tolerance, **settings):
    _, log, steps = through_rollout(bundle, out, **settings)
    observations, targets, commands, asked = through_training(bundle, log["seed"])
    sent = [list(step["sent"].values()) for step in steps]
    np.testing.assert_allclose([s["observation"] for s in steps], observations, atol=tolerance)
    np.testing.assert_allclose(sent, targets, atol=tolerance)
    np.testing.assert_allclose([s["command"] for s in steps], commands, atol=100 * tolerance)
    assert np.abs(commands - asked).max() > 1e-3, "no limit bit, so this shows nothing of them"


def test_a_cartesian_task_gives_the_same_observations_and_joint_targets(tmp_path):
    bundle = random_bundle(tmp_path, "pick_and_place", {"guards": {"speed_share": 0.8}})
    # Only a robot has a workspace, and here a descending target leads the hand out of it.
    assert_paths_agree(bundle, tmp_path / "out", 1e-6, guards={"workspace": {"margin_m": 1.0}})


def test_a_joint_task_gives_the_same_observations_and_joint_targets(in_arm, tmp_path):
    limits = {"guards": {"speed_share": 0.1, "tracking_rad": 0.02}, "physics_step_s": 0.01}
    few = {"episodes": 2, "final_episodes": 2}
    place = {"project": in_arm, "threads": 1}
    run = api.train(
        env={"name": "mine", **limits}, steps=0, evaluation=few, out=tmp_path / "run", **place
    )
    bundle = api.export(run=run, episodes=32, out=tmp_path / "bundle", **place).path
    assert_paths_agree(bundle, tmp_path / "out", 1e-9, project=in_arm)


class Counting(Robot):
    """Keeps the time that it is given."""

    made = []  # noqa: RUF012

    def __init__(self, bundle):
        self._arm, self.seconds = Obedient(bundle), 0.0
        self.inputs, self.outputs, self.write = self._arm.inputs, self._arm.outputs, self._arm.write
        self.made.append(self)

    def advance(self, seconds):
        assert seconds > 0
        self.seconds += seconds

    def read(self):
        return Reading(self._arm.read().values)


def test_a_driver_that_advances_gets_all_of_the_time_and_none_is_slept(
    reach, tmp_path, monkeypatch
):
    monkeypatch.setattr("residual_rl.deploy.timing.Clock.sleep", lambda *_: pytest.fail("slept"))
    robot = {"name": "custom", "driver": f"{__name__}:Counting", "options": {"bundle": str(reach)}}
    api.rollout(bundle=reach, robot=robot, mode="full", episodes=1, out=tmp_path / "out")
    steps = read_log(tmp_path / "out" / "episode_0001.jsonl")["steps"]
    times = [step["read_at"] for step in steps if "read_at" in step]
    assert np.diff(times) == pytest.approx(0.04) and len(times) == 21
    assert times[-1] <= Counting.made[-1].seconds < times[-1] + 0.5


def test_a_rollout_says_what_its_verdict_does_not_cover(reach, tmp_path):
    usual = through_rollout(reach, tmp_path / "usual")[0]
    slower = through_rollout(reach, tmp_path / "slower", guards={"speed_share": 0.5})[0]
    welded = through_rollout(STORED / "v2" / "reach_bundle", tmp_path / "welded")[0]
    assert usual.not_covered == []
    assert "guards.speed_share is 0.5, and training had 1" in slower.not_covered[0]
    assert "never trained on an arm with joints" in welded.not_covered[0]
