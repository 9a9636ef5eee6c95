"""Bundles of random networks, a robot that obeys at once, and stand-in processes."""

import contextlib
import dataclasses
import json
import math
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import torch

from residual_rl import Reading, Robot, read_log
from residual_rl.config import catalog
from residual_rl.config.experiment import open_bundle
from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.core.settings import parse
from residual_rl.deploy.exporting import build_bundle, write_bundle
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.stand_ins.faults import Faults, FaultSettings
from residual_rl.deploy.timing import SimulatedClock
from residual_rl.deploy.trials import RolloutSettings, Trials
from residual_rl.learn.learner import to_arrays
from residual_rl.learn.networks.actors_and_critics import ActorNetwork
from residual_rl.robot.rig import pose_channels
from residual_rl.storage import manifest
from residual_rl.storage.checkpoint import save_checkpoint
from tests import forked
from tests.support import run_config, stand_in_settings, wait_until

ROOT = Path(__file__).parents[2]
ONCE = ["mode=full", "episodes=1", "out=out"]
UNATTENDED = ["operator=false"]
# Loaded test machines stall, and these tests are not about speed.
PATIENT = ["guards.sensor_timeout_s=1.0", "guards.pose_timeout_s=1.5"]


def random_run(folder, name, options=None, algo="ppo", bias=0.0, **changes):
    config = run_config(algo, name, **changes).to_config()
    run = Run(folder, RunConfig.from_config(catalog.merged(config, {"env": options or {}})))
    controller_spec, settings = run.config.controller_spec(), run.config.algo
    torch.manual_seed(0)
    actor = ActorNetwork(
        controller_spec.features.size,
        controller_spec.residual_size,
        settings.hidden,
        settings.layer_norm,
        0.01,
    )
    torch.nn.init.normal_(actor.head.weight, std=0.05)
    torch.nn.init.constant_(actor.head.bias, bias)
    actor.normalizer.observe(0.3 + 0.5 * torch.randn(50, controller_spec.features.size))
    (folder / "checkpoints").mkdir(parents=True)
    run.write_config()
    weights = {"steps": 0, "actor": to_arrays(actor.state_dict())}
    save_checkpoint(run.checkpoint_path("best"), weights)
    return run


def random_bundle(folder, name, options=None, episodes=32, **changes):
    run = random_run(folder / "run", name, options, **changes)
    (folder / "bundle").mkdir()
    write_bundle(folder / "bundle", *build_bundle(run, "best", episodes, 1))
    return folder / "bundle"


def rig_of(bundle):
    return json.loads((Path(bundle) / "manifest.json").read_text())["rig"]


class Obedient(Robot):
    """Its joints are wherever they were last told to be. `trouble` may spoil each reading."""

    def __init__(self, bundle, offset=0.0, trouble=lambda robot, values: 0.0, note=None):
        rig, self._trouble, self._note = rig_of(bundle), trouble, note
        self.outputs = {f"position.{j['name']}": j["unit"] for j in rig["joints"]}
        self.inputs = dict(self.outputs)
        self.values = {f"position.{j['name']}": j["start"] + offset for j in rig["joints"]}
        for name in rig["objects"]:
            self.inputs |= pose_channels(name)
            self.values |= zip(pose_channels(name), [1.45, 0.8, 0.425, 1, 0, 0, 0], strict=True)
        self.began_at, self.sent, self.stopped_after = dict(self.values), [], None

    def read(self):
        values = dict(self.values)
        return Reading(values, self._trouble(self, values) or 0.0)

    def write(self, command):
        self.sent.append(dict(command))
        self.values |= command
        return command

    def stop(self):
        self.stopped_after = len(self.sent)
        if self._note:
            Path(self._note).write_text(json.dumps(self.sent))


def roll_out(
    folder, robot, out, mode="full", actor=None, steps=12, change=None, clock=None, **guards
):
    """One episode in this process, as `rollout` plays it, by default on a simulated clock.

    Returns the log's steps of the run.
    """
    bundle, experiment = open_bundle(folder)
    task = dataclasses.replace(experiment.task, episode_steps=steps)
    bundle.actor = actor or bundle.actor
    (change or (lambda bundle: None))(bundle)
    limits = parse(GuardSettings, {"residual_deadline": 0.9, **guards}, "guards")
    settings = RolloutSettings(
        **dict.fromkeys(("bundle", "goal", "out")),
        **{"robot": {"name": "custom"}, "mode": mode, "episodes": 1, "seed": 0},
        **{"ramp_seconds": 0.2, "guards": limits, "operator": False, "accept": ()},
    )
    with supervised(robot, bundle, task, limits, clock or SimulatedClock()) as supervisor:
        Trials(settings, bundle, Runtime(supervisor, bundle)).run(out)
    return [s for s in read_log(out / "episode_0001.jsonl")["steps"] if s["stage"] == "run"]


def assert_within_limits(bundle, commands, speed_share=1.0, slack=1e-9):
    """Every command is finite, in range, and no further from the last than its speed allows."""
    period_s = json.loads((bundle / "manifest.json").read_text())["interface"]["control_period_s"]
    assert len(commands) > 1
    for joint in (j for j in rig_of(bundle)["joints"] if j["max_speed"]):
        name = joint["name"]
        positions = np.array([c.get(f"position.{name}", math.nan) for c in commands])
        given = positions[[f"position.{name}" in c for c in commands]]
        assert (given >= joint["low"] - slack).all() and (given <= joint["high"] + slack).all()
        reach = speed_share * joint["max_speed"] * period_s
        assert not (np.abs(np.diff(positions)) > reach + slack).any()
        assert all(abs(c.get(f"torque.{name}", 0.0)) <= joint["max_torque"] for c in commands)


def start(name, *arguments, cwd, prefix=()):
    words = [*prefix, sys.executable, "-m", f"residual_rl.{name}", *map(str, arguments)]
    return subprocess.Popen(
        words, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@contextlib.contextmanager
def stand_in(*arguments, cwd, network=None, variables=()):
    words = [*arguments, "record=received.jsonl"]
    env = os.environ | dict(variables)
    process = forked.Started("residual_rl.stand_in", words, cwd, env, network)
    try:
        said = ""
        while "Ready" not in said:
            line = process.stdout.readline()
            assert line, said
            said += line
        yield process
    finally:
        process.kill()
        process.communicate()


@contextlib.contextmanager
def served(server):
    """Run a sound stand-in in a thread of this process."""
    done = threading.Event()
    sound = Faults(stand_in_settings(FaultSettings, "faults"))

    def serve():
        while not done.is_set():
            server.run(sound, server.plant.seconds + 0.2, None)

    server.publish(server.plant.tick())
    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        server.close()


def received(folder):
    return [json.loads(line) for line in (folder / "received.jsonl").read_text().splitlines()]


def wait_for_steps(out, count=5):
    log = out / "episode_0001.jsonl"
    wait_until(lambda: log.exists() and log.read_text().count('"stage": "run"') >= count)


def edit_manifest(folder, change, sign=True):
    data = json.loads((folder / "manifest.json").read_text())
    checksum = data.pop("checksum")
    change(data)
    data["checksum"] = manifest._checksum(data) if sign else checksum
    (folder / "manifest.json").write_text(json.dumps(data))


def rollout(*arguments, cwd, network=None, variables=()):
    words = [*PATIENT, *UNATTENDED, *arguments]
    env = os.environ | dict(variables)
    process = forked.Started("residual_rl.rollout", words, cwd, env, network)
    text = process.communicate()[0]
    assert "Traceback" not in text, text
    return process.returncode, text


def result(folder):
    return json.loads((folder / "out" / "result.json").read_text())


def servos(bundle):
    ids = (f"robot.ids.{j['name']}={7 - n}" for n, j in enumerate(rig_of(bundle)["joints"]))
    return ["robot=dynamixel", "robot.port=bus", *ids, "robot.reversed=[elbow_flex_joint]"]
