"""ONNX models whose weights are in a second file, as PyTorch exports them by default."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import residual_rl
from residual_rl import UserError
from residual_rl.core.controller import Controller
from residual_rl.storage import kept_networks, onnx_files
from residual_rl.storage.bundle import onnx_session
from tests.support import INPUTS, QUICK, command, experiment

NETWORKS = INPUTS / "networks"
SEEN = np.array([0.6, -0.8, 0.3])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder. It holds one network's weights, and newer/ another's of the same name."""
    copy = shutil.copytree(NETWORKS, tmp_path / "networks")
    monkeypatch.chdir(copy)
    return copy


def action_of(file):
    one = experiment("gym", {}, id="Pendulum-v1", base=str(file))
    return Controller(one.base_controller_spec(), 1)(np.pad(SEEN, (0, 4))[None]).command[0]


def expected_of(whole):
    network = ReferenceEvaluator(onnx.load(NETWORKS / whole))
    return network.run(None, {network.input_names[0]: SEEN[None].astype(np.float32)})[0][0]


def test_weights_come_from_beside_the_model(folder, monkeypatch):
    older, newer = expected_of("whole.onnx"), expected_of("newer_whole.onnx")
    assert abs(older - newer) > 0.01
    (folder / "latest.onnx").symlink_to("newer/policy.onnx")
    assert action_of("newer/policy.onnx") == pytest.approx(newer, abs=1e-5)
    assert action_of("latest.onnx") == pytest.approx(newer, abs=1e-5)
    monkeypatch.chdir(folder.parent)
    assert action_of("networks/policy.onnx") == pytest.approx(older, abs=1e-5)


def test_no_session_takes_weights_from_the_working_folder(folder):
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnx_session((folder / "newer/policy.onnx").read_bytes())


def test_networks_that_differ_only_in_weights_are_kept_under_different_names(folder):
    files = ("policy.onnx", "newer/policy.onnx")
    assert len({kept_networks.locate(file, None, "base")[1] for file in files}) == 2


def test_a_run_and_its_bundle_hold_the_weights(folder):
    task = ["+env=gym", "env.id=Pendulum-v1", "env.episode_steps=5", "env.base=newer/policy.onnx"]
    done = command("train", *task, "steps=0", *QUICK, "out=run", cwd=folder)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(folder / "newer")
    done = command("export", "run=run", "episodes=2", "out=bundle", cwd=folder)
    assert done.returncode == 0, done.stderr
    shutil.rmtree(folder / "run")
    action = residual_rl.load(folder / "bundle")(SEEN)
    assert action == pytest.approx(expected_of("newer_whole.onnx"), abs=1e-5)


def test_a_run_that_kept_no_weights_opens_once_they_are_put_in_it(folder):
    graph = (folder / "newer/policy.onnx").read_bytes()
    name = f"base-{kept_networks._digest(graph)}.onnx"
    (folder / "run").mkdir()
    (folder / "run" / name).write_bytes(graph)
    with pytest.raises(UserError, match=r"policy.onnx.data, which is not beside it; copy .*run"):
        kept_networks.locate(name, folder / "run", "base")
    shutil.copy(folder / "newer/policy.onnx.data", folder / "run")
    path, kept_name = kept_networks.locate(name, folder / "run", "base")
    kept_networks.keep(path, folder / kept_name)
    assert kept_networks.locate(kept_name, folder, "base")[1] == kept_name


def test_weights_that_are_cut_short_elsewhere_or_too_large_are_refused(folder, monkeypatch):
    model = onnx.load("newer/policy.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = entry.value.replace("policy", "../policy")
    Path("newer/outside.onnx").write_bytes(model.SerializeToString())
    Path("newer/policy.onnx.data").write_bytes(bytes(100))
    for file in ("newer/outside.onnx", "newer/policy.onnx"):
        with pytest.raises(UserError, match="cut short, a link, or outside the model's folder"):
            action_of(file)
    monkeypatch.setattr(onnx_files, "MAX_NETWORK_BYTES", 1000)
    with pytest.raises(UserError, match="limit of 1,000 bytes"):
        action_of("policy.onnx")
