import contextlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

import residual_rl
from residual_rl import UserError, api
from residual_rl.config.experiment import open_bundle
from tests.deploy.bench import ROOT, edit_manifest, random_bundle
from tests.support import TASKS, command, started


@pytest.mark.parametrize(
    ("name", "options", "changes"),
    [*((*task, {}) for task in TASKS), ("push", {}, {"algo": "td3", "base": "none"})],
)
def test_a_bundle_gives_the_checkpoints_commands_over_a_whole_episode(
    name, options, changes, tmp_path
):
    bundle = random_bundle(tmp_path, name, options, episodes=1, **changes)
    exported, trained = residual_rl.load(bundle), residual_rl.load(tmp_path / "run")
    env = started(open_bundle(bundle)[1])
    while env.running[0]:
        expected = trained(env.observation)
        np.testing.assert_allclose(exported(env.observation), expected, atol=1e-5, rtol=0)
        env.step(expected)


def test_the_manifest_says_what_goes_in_and_out(push):
    interface = json.loads((push / "manifest.json").read_text())["interface"]
    assert interface["control_period_s"] == 0.04
    assert interface["observation"]["object_position.z"] == "m"
    assert interface["command"]["hand.x"] == {
        "unit": "5 cm",
        "low": -1,
        "high": 1,
        "residual_bound": 0.5,
    }
    assert interface["network_output"] == ["hand.x", "hand.y", "hand.z"]
    assert len(interface["network_input"]) == residual_rl.load(push)._controller_spec.features.size


def test_a_bundle_runs_with_numpy_and_onnxruntime_alone(trifinger):
    code = f"""
import importlib.abc, importlib.util, sys, sysconfig
sysconfig.get_paths()  # it imports a standard module that the list of them lacks
allowed = {{"numpy", "onnxruntime", "residual_rl", "residual_rl_envs", *sys.stdlib_module_names}}
class Only(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name.split(".")[0] not in allowed:
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Only())
real = importlib.util.find_spec
importlib.util.find_spec = lambda name: real(name) if name.split(".")[0] in allowed else None
import residual_rl
policy = residual_rl.load({str(trifinger)!r})
print(policy([0.1] * policy._controller_spec.spec.observation.size).shape)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "(9,)\n", done.stderr


def cut(file, folder):
    (folder / file).write_bytes((folder / file).read_bytes()[:900])


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda b: cut("policy.onnx", b), "policy.onnx is damaged, cut short"),
        (lambda b: cut("manifest.json", b), "manifest.json is damaged or cut short"),
        (lambda b: (b / "policy.onnx").unlink(), "policy.onnx is missing"),
        (lambda b: (b / "manifest.json").unlink(), "has no manifest.json"),
        (lambda b: (b / "manifest.json").write_text("[" * 100_000), "nested too deeply"),
        (
            lambda b: edit_manifest(b, lambda m: m["rig"]["joints"][0].update(high=9), sign=False),
            "was changed",
        ),
        (lambda b: edit_manifest(b, lambda m: m.update(format_version=4)), "upgrade residual-rl"),
        (
            lambda b: edit_manifest(b, lambda m: m["env"].update(base="os:System")),
            "not a BasePolicy",
        ),
        (
            lambda b: edit_manifest(b, lambda m: m["env"]["base_params"].update(gain=1)),
            "come out different",
        ),
        (
            lambda b: edit_manifest(b, lambda m: m["interface"].update(control_period_s=1)),
            "control_period_s",
        ),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(reach, tmp_path, harm, message):
    harm(copy := shutil.copytree(reach, tmp_path / "copy"))
    with pytest.raises(UserError, match=message):
        residual_rl.load(copy)


def test_a_manifest_saved_again_by_an_editor_still_loads(reach, tmp_path):
    copy = shutil.copytree(reach, tmp_path / "copy")
    text = json.dumps(json.loads((copy / "manifest.json").read_text()), indent="\t", sort_keys=True)
    (copy / "manifest.json").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert (
        residual_rl.load(copy)(np.zeros(16)).tolist()
        == residual_rl.load(reach)(np.zeros(16)).tolist()
    )


def test_export_writes_a_bundle_and_replaces_nothing_unasked(push_run, tmp_path):
    words = [f"run={push_run}", "episodes=2"]
    done = command("export", *words, "out=my bundle", cwd=tmp_path)
    assert "rollout bundle='my bundle'" in done.stdout, done.stderr
    assert "overwrite=true" in command("export", *words, "out=my bundle", cwd=tmp_path).stderr
    refused = command("export", *words, f"out={push_run}", "overwrite=true", cwd=tmp_path)
    assert refused.returncode == 2 and "is not empty" in refused.stderr


def test_the_stored_bundle_and_log_of_format_1_still_open():
    stored = ROOT / "tests" / "stored" / "v1"
    policy, log = (
        residual_rl.load(stored / "reach_bundle"),
        residual_rl.read_log(stored / "reach.jsonl"),
    )
    steps = [step for step in log["steps"] if step["stage"] == "run"]
    assert len(steps) == 5 and log["end"].keys() == {"success", "returns"}
    for step in steps:
        np.testing.assert_allclose(policy(step["observation"]), step["command"], atol=1e-5)


def test_a_bundle_that_fails_its_check_replaces_nothing(arm, tmp_path):
    project = shutil.copytree(arm, tmp_path / "mine")
    before = {path.name: path.read_bytes() for path in (project / "position").iterdir()}
    (project / "position_run/provenance.safetensors").unlink()  # as in a run of format 2
    source = (project / "base.py").read_text()
    noisy = "return super().__call__(observation) + np.random.default_rng().normal(0, 0.01, 3)"
    (project / "base.py").write_text(source.replace("return super().__call__(observation)", noisy))
    place = {"project": project, "out": project / "position", "overwrite": True}
    with pytest.raises(UserError, match=r"nothing was written.*come out different"):
        api.export(run=project / "position_run", episodes=1, **place)
    assert {path.name: path.read_bytes() for path in (project / "position").iterdir()} == before


@pytest.mark.parametrize(("error", "opens"), [(2e-4, True), (8e-4, False)])
def test_the_checks_tolerance_grows_with_the_commands_range(in_arm, tmp_path, error, opens):
    def shift(data):  # of torques from -40 to 40 N m
        data["test_vectors"][0]["commands"][0][0] += error

    edit_manifest(copy := shutil.copytree(in_arm / "torque", tmp_path / "copy"), shift)
    with contextlib.nullcontext() if opens else pytest.raises(UserError, match="different"):
        residual_rl.load(copy)
