"""Bundles of the whole recipe: the retuned base and its predictor, and the user's own base."""

import json
import shutil

import numpy as np
import pytest

import residual_rl
from residual_rl import UserError, api, read_log
from residual_rl.config.experiment import open_bundle
from residual_rl.config.run import Run
from residual_rl.core.controller import Controller
from residual_rl.deploy.timing import SimulatedClock
from residual_rl.storage import manifest
from tests.deploy.bench import ROOT, Obedient, edit_manifest, roll_out
from tests.support import experiment, started

STORED = ROOT / "tests" / "stored" / "v2"
BUNDLE = STORED / "reach_bundle"
TRUSTING = {"out_of_distribution_margin": 10}


def replayed(controller_spec, steps, actor=None):
    controller = Controller(controller_spec, 1, actor)
    return [controller(np.array([step["observation"]])).command[0] for step in steps]


@pytest.mark.parametrize("name", ["reach_predictor", "reach_trim"])
def test_an_exported_adaptation_gives_the_runs_commands(name, tmp_path):
    bundle = api.export(run=STORED / name, episodes=2, threads=1, out=tmp_path / "bundle").path
    exported, trained = residual_rl.load(bundle), residual_rl.load(STORED / name)
    opened, task = open_bundle(bundle)
    assert opened.controller_spec.adaptation.corrects
    env = started(task)
    while env.running[0]:
        expected = trained(env.observation)
        np.testing.assert_allclose(exported(env.observation), expected, atol=1e-5)
        env.step(expected)


def test_the_stored_bundle_and_log_of_format_2_still_open():
    policy, log = residual_rl.load(BUNDLE), read_log(STORED / "reach.jsonl")
    steps = [step for step in log["steps"] if step["stage"] == "run"]
    assert len(steps) == 9 and all(step["residual_share"] == 1 for step in steps)
    for step in steps:
        np.testing.assert_allclose(policy(step["observation"]), step["command"], atol=1e-5)


@pytest.mark.parametrize("harm", ["scale", "garble", "drop"])
def test_the_check_on_opening_covers_the_predictor(harm, tmp_path):
    def change(data):
        weights = data["adaptation"]["predictor"]
        scale = manifest.packed(1.1 * manifest.unpacked(weights.pop("scale")))
        weights |= {"scale": {"scale": scale}, "garble": {"scale": {"$npy": "AAAA"}}}.get(harm, {})

    edit_manifest(copy := shutil.copytree(BUNDLE, tmp_path / "copy"), change)
    with pytest.raises(UserError, match="come out different" if harm == "scale" else "manifest"):
        residual_rl.load(copy)


def test_shadow_drives_with_the_users_parameters_and_ramp_starts_from_them(tmp_path):
    shipped = open_bundle(BUNDLE)[0].controller_spec
    users = experiment("reach").base_controller_spec()
    assert shipped.original_params == users.base_params != shipped.base_params
    runs = {}
    for mode in ("shadow", "ramp"):
        (out := tmp_path / mode).mkdir()
        clock = SimulatedClock()
        runs[mode] = roll_out(BUNDLE, Obedient(BUNDLE), out, mode, clock=clock, **TRUSTING)
    commands = [step["asked"] for step in runs["shadow"]]
    np.testing.assert_allclose(commands, replayed(users, runs["shadow"]), atol=1e-12)
    assert np.abs([step["correction"] for step in runs["shadow"]]).max() > 0.01

    ramp, retuned = runs["ramp"], shipped.adapted(type(shipped.adaptation)(shipped.base_params))
    shares = np.array([[step["residual_share"]] for step in ramp])
    assert shares[[0, 1, 5], 0] == pytest.approx([0, 0.2, 1])
    blend = (1 - shares) * replayed(users, ramp) + shares * replayed(retuned, ramp)
    np.testing.assert_allclose([step["base_action"] for step in ramp], blend, atol=1e-9)
    assert ramp[0]["asked"] == ramp[0]["base_action"] and ramp[6]["asked"] != list(blend[6])


@pytest.mark.parametrize("guard", ["out of distribution", "failed actor"])
def test_the_predictor_fades_out_with_the_residual(guard, tmp_path):
    def distrust(bundle):
        experience = bundle.manifest.experience
        object.__setattr__(experience, "highest", np.add(experience.highest, -9 * velocity))
        object.__setattr__(experience, "lowest", np.add(experience.lowest, -9 * velocity))

    layout = experiment("reach").spec.observation
    velocity = layout.pack(1, grip_velocity=1.0)[0]
    trouble = {"actor": lambda features: 1 / 0} if guard == "failed actor" else {"change": distrust}
    steps = roll_out(BUNDLE, Obedient(BUNDLE), tmp_path, **trouble)[5:]
    assert np.abs([step["correction"] for step in steps]).max() > 0.01
    assert all(step["asked"] == pytest.approx(step["base_action"]) for step in steps)


def test_ab_sets_the_whole_policy_against_the_users_base(tmp_path):
    robot = Obedient(BUNDLE)
    guards = {"sensor_timeout_s": 2.0, "residual_deadline": 0.9}
    api.rollout(
        bundle=BUNDLE,
        robot=robot,
        mode="ab",
        episodes=2,
        guards=guards,
        operator=False,
        out=tmp_path,
    )
    logs = {log["policy"]: log for log in map(read_log, tmp_path.glob("*.jsonl"))}
    base, whole = ([s for s in logs[n]["steps"] if "command" in s] for n in ("base", "residual"))
    users = experiment("reach").base_controller_spec()
    np.testing.assert_allclose([s["asked"] for s in base], replayed(users, base), atol=1e-9)
    assert np.abs(np.subtract([s["asked"] for s in whole], replayed(users, whole))).max() > 0.01


def test_finetuning_keeps_the_adaptation(tmp_path):
    robot = Obedient(BUNDLE)
    source, guards = Run.open(STORED / "reach_predictor"), {"sensor_timeout_s": 2.0}
    run = api.finetune(
        run=source.path, robot=robot, minutes=0.01, guards=guards, operator=False, out=tmp_path
    )
    before, after = (one.policy()[0].adaptation for one in (source, Run.open(run.path)))
    assert json.dumps(manifest.packed(after.state())) == json.dumps(manifest.packed(before.state()))
    assert not run.improved and 0 < run.steps <= 0.01 * 60 * 25 + 9
