"""The real LeRobot, in an environment of its own, as a driver and as a frozen policy."""

import json
import os
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from residual_rl import UserError, api, read_log
from residual_rl.config.policy_process import VARIABLE
from residual_rl.config.project import Project
from residual_rl.deploy.robots import lerobot
from residual_rl.deploy.stand_ins.feetech import TORQUE
from tests.deploy.bench import ONCE, PATIENT
from tests.so101 import (
    JOINTS,
    LEROBOT,
    TICK,
    in_lerobot_units,
    needs_lerobot,
    serving,
    write_calibration,
)
from tests.support import experiment, started

SAVE_A_POLICY = """
import json, sys, torch
from lerobot.configs.types import FeatureType as Kind, PolicyFeature
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors

sizes = {"observation.state": (Kind.STATE, 6), "observation.environment_state": (Kind.ENV, 3)}
config = ACTConfig(
    input_features={name: PolicyFeature(kind, (size,)) for name, (kind, size) in sizes.items()},
    output_features={"action": PolicyFeature(Kind.ACTION, (6,))},
    chunk_size=5, n_action_steps=5, dim_model=32, dim_feedforward=32, n_encoder_layers=1,
    device="cpu",
)
spread = {"mean": torch.full((6,), 20.0), "std": torch.full((6,), 5.0)}
stats = {"observation.state": spread, "action": spread}
before, after = make_pre_post_processors(config, dataset_stats=stats)
policy = get_policy_class("act")(config)
for part in (policy, before, after):
    part.save_pretrained("act")
given = {name: torch.tensor(values) for name, values in json.loads(sys.argv[1]).items()}
print(json.dumps([after(policy.select_action(before(given)))[0].tolist() for _ in range(5)]))
"""


def in_lerobots_python(*words, cwd):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_LEROBOT_HOME": str(cwd)}
    offline.pop("PYTHONPATH", None)  # it must run what is installed there
    return subprocess.run([LEROBOT, *words], cwd=cwd, env=offline, capture_output=True, text=True)


def roll_out(bundle, folder, *words):
    robot = ["robot=lerobot", "robot.type=so101_follower", "robot.port=bus", "robot.id=arm"]
    robot += [f"robot.options.calibration_dir={folder}", "robot.options.num_read_retries=20"]
    words = [f"bundle={bundle}", *robot, *ONCE, *PATIENT, "guards.latency_s=1.0", *words]
    words += ["operator=false", "accept=[limp_on_connect]"]
    return in_lerobots_python("-m", "residual_rl.rollout", *words, cwd=folder)


@needs_lerobot
@pytest.mark.parametrize("degrees", ["true", "false"])
def test_lerobots_own_robot_drives_the_stand_in(bundle, tmp_path, degrees):
    with serving(bundle, tmp_path) as (_, server):
        goals = []
        server.note = goals.append
        done = roll_out(bundle, tmp_path, f"robot.options.use_degrees={degrees}")
    assert done.returncode == 0, done.stderr
    steps = read_log(tmp_path / "out/episode_0001.jsonl")["steps"]
    # What our side sent, in radians, is what the servos' goal registers then mean.
    assert goals[-1] == pytest.approx(steps[-1]["sent"], abs=1.01 * TICK)
    (final,) = (step for step in steps if step["stage"] == "final")
    assert list(final["sensors"].values()) == pytest.approx(server.plant.position, abs=0.1)
    assert all(servo.table[TORQUE] for servo in server._servos.values())


@needs_lerobot
def test_motors_that_differ_from_the_calibration_are_refused(bundle, tmp_path):
    with serving(bundle, tmp_path, homing_offset=40):
        done = roll_out(bundle, tmp_path)
    assert done.returncode == 2 and "do not match" in done.stderr and "Traceback" not in done.stderr


@needs_lerobot
def test_an_act_checkpoint_plays_as_in_lerobot(tmp_path, monkeypatch):
    env = started(experiment("so101", {}))
    seen, layout = env.observation.copy(), env.spec.observation
    features = {
        "observation.state": in_lerobot_units(seen[0, :6], "degrees").tolist(),
        "observation.environment_state": seen[0, layout["desired_goal"]].tolist(),
    }
    done = in_lerobots_python("-c", SAVE_A_POLICY, json.dumps(features), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    write_calibration(tmp_path / "arm.json")
    monkeypatch.setenv(VARIABLE, LEROBOT)
    options = {"path": "act", "calibration": "arm.json", "environment_state": ["desired_goal"]}
    with Project(tmp_path).active():
        one = experiment(
            "so101", {}, base="lerobot:Policy", base_options=options, base_chunks={"steps": 5}
        )
    base = one.base(one.spec, 1)
    ours = in_lerobot_units(np.concatenate([base(seen) for _ in range(5)]), "degrees")
    np.testing.assert_allclose(ours, json.loads(done.stdout.splitlines()[-1]), atol=0.15)


def test_without_lerobot_the_driver_says_where_to_install(bundle, tmp_path):
    with pytest.raises(UserError, match="beside LeRobot"):
        api.rollout(
            bundle=bundle, robot={"name": "lerobot", "type": "so101_follower"}, out=tmp_path / "o"
        )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"input_features": {"observation.images.top": {"type": "VISUAL"}}}, "reads observation"),
        ({"n_obs_steps": 2}, "reads past steps"),
        ({"input_features": ["state"]}, "does not list its input_features"),
    ],
)
def test_a_checkpoint_that_reads_a_camera_is_refused_at_once(tmp_path, config, message):
    (tmp_path / "act").mkdir()
    (tmp_path / "act/config.json").write_text(json.dumps(config))
    base = {"base": "lerobot:Policy", "base_chunks": {"steps": 5}}
    with Project(tmp_path).active(), pytest.raises(UserError, match=message):
        experiment("so101", {}, base_options={"path": "act", "calibration": "a.json"}, **base)


@pytest.mark.parametrize(
    ("more_features", "model", "unit", "message"),
    [
        (["x.vel", "y.vel", "theta.vel"], "sts3215", None, "takes x.vel, y.vel, theta.vel"),
        ([], "scs0009", None, "not 4096 to a turn"),
        ([], "sts3215", "deg", "Leave out robot.unit"),
    ],
)
def test_a_robot_that_is_more_than_angles_is_refused(
    monkeypatch, more_features, model, unit, message
):
    """The features and servos are those of LeKiwi, Hope Jr's hand and an arm in percent."""
    motor = SimpleNamespace(model=model, norm_mode=SimpleNamespace(value="range_m100_100"))
    bus = SimpleNamespace(motors=dict.fromkeys(JOINTS, motor), apply_drive_mode=True)
    bus.model_resolution_table = {"sts3215": 4096, "scs0009": 1024}
    features = dict.fromkeys([*(f"{name}.pos" for name in JOINTS), *more_features], float)
    monkeypatch.setattr(
        lerobot, "_made", lambda _: SimpleNamespace(action_features=features, bus=bus)
    )
    settings = lerobot.Settings(
        name="lerobot", type="it", port=None, id=None, options={}, unit=unit
    )
    with pytest.raises(UserError, match=message):
        lerobot.LeRobotRobot(settings, experiment("so101", {}).task.rig())
