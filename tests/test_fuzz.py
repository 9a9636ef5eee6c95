"""Every reader takes a garbled file or refuses it. FUZZ_ROUNDS=2000 makes a longer run."""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import zipfile

import pytest

import residual_rl
from residual_rl import UserError
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.randomization_file import read_randomization
from residual_rl.data.demonstrations.sources import read_demonstrations
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.models.loading import load_model
from residual_rl.training.image_sets import read_set
from tests.data.demonstrations import files
from tests.data.recordings import test_recordings as tables
from tests.models import test_loading as models
from tests.support import ROOT, experiment, garbled

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
STORED = ROOT / "tests" / "stored" / "v1"
DEGREES = {"joint_position": {"unit": "deg"}, "command": {"unit": "deg"}}
MJCF = """<mujoco><worldbody><body name="a"><joint name="j" range="-1 1"/><geom size="0.1"/></body>
</worldbody></mujoco>"""


def demonstrations(path):
    return list(read_demonstrations(path, print))


def recordings(path):
    return read_recordings(path, tables.Arm(), DEGREES if "lerobot" in path.name else {})


def estimated(path):
    vision = {**vars(experiment("biased_push").settings.vision), "estimator": str(path)}
    return experiment("biased_push", vision=vision)


def model(path):
    return load_model(path / "r.urdf")


# For each reader: what it opens, and the files in that which are garbled.
READERS = {
    "run": (residual_rl.load, "push_ppo", "config.yaml"),
    "checkpoint": (residual_rl.load, "push_ppo", "checkpoints/best.safetensors"),
    "manifest": (residual_rl.load, "reach_bundle", "manifest.json"),
    "network": (residual_rl.load, "reach_bundle", "policy.onnx"),
    "estimator": (lambda path: estimated(path).simulate(1, "mujoco", 1), "estimator.onnx", ""),
    "parameters": (lambda path: apply_base_params(experiment(), str(path)), "push_tuned.yaml", ""),
    "randomization": (read_randomization, "fitted.yaml", ""),
    "images": (lambda path: read_set(path, experiment("biased_push")), "images.safetensors", ""),
    "log": (lambda path: read_recordings(path, experiment("reach").task, {}), "reach.jsonl", ""),
    "log as a demonstration": (demonstrations, "converted.jsonl", ""),
    "minari": (demonstrations, "reach_minari", "data/metadata.json"),
    "lerobot info": (demonstrations, "lerobot_demos", "meta/info.json"),
    "lerobot recording": (recordings, "lerobot", "meta/info.json"),
    "lerobot table": (recordings, "lerobot", "data/chunk-000/file-000.parquet"),
    "table": (recordings, "table.csv", ""),
    "bag": (recordings, "bag", "bag.mcap"),
    "urdf": (model, "robot", "r.urdf"),
    "mesh": (model, "robot", "meshes/part.stl"),
    "mjcf": (load_model, "model.xml", ""),
}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = shutil.copytree(STORED, tmp_path_factory.mktemp("fuzz") / "samples")
    for name in ("lerobot", "lerobot_demos", "robot", "robot/meshes"):
        (folder / name).mkdir()
    files.lerobot(folder / "lerobot_demos")
    tables.write_lerobot(folder / "lerobot", ["file-000"])
    tables.write_bag(folder / "bag", tables.StoragePlugin.MCAP)
    (folder / "table.csv").write_text(tables.text())
    (folder / "robot/r.urdf").write_text(models.URDF)
    (folder / "robot/meshes/part.stl").write_text(f"solid\n{models.TEXT_STL}endsolid\n")
    (folder / "model.xml").write_text(MJCF)
    return folder


@pytest.mark.parametrize("name", READERS)
def test_a_garbled_file_is_read_or_refused_in_one_line(samples, name):
    read, opened, part = READERS[name]
    file, draws, refused = samples / opened / part, random.Random(name), 0
    whole = file.read_bytes()
    read(samples / opened)
    try:
        for _ in range(ROUNDS):
            file.write_bytes(garbled(whole, draws))
            try:
                read(samples / opened)
            except UserError as error:
                assert len(str(error)) < 2000
                refused += 1
    finally:
        file.write_bytes(whole)
    assert refused


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def huge_array(path):
    header = str({"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}).encode()
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("Observation.npy", "Action.npy"):
            archive.writestr(
                name, b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header
            )


_REFUSE_EACH = """
import sys
from pathlib import Path
import residual_rl
from residual_rl.data.demonstrations.sources import read_source
from residual_rl.models.xml_files import read_xml
from residual_rl.data.formats.csv_file import read_csv
from residual_rl.storage.yaml_files import read_yaml
for path in sorted(Path().iterdir()):
    readers = {".yaml": read_yaml, ".urdf": read_xml, ".csv": read_csv, "": residual_rl.load}
    try:
        list(readers.get(path.suffix, read_source)(path))
    except residual_rl.UserError as error:
        print(error)
"""


def test_whatever_is_too_large_or_deep_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "bundle").mkdir()
    for name in ("large.yaml", "large.urdf", "large.csv", "large.jsonl", "bundle/manifest.json"):
        sparse(tmp_path / name, 4 * 10**9)
    huge_array(tmp_path / "huge.npz")
    (tmp_path / "deep.yaml").write_text("a: " + "[" * 100_000)
    (tmp_path / "deep.urdf").write_text("<a>" * 100_000 + "</a>" * 100_000)
    (tmp_path / "deep.jsonl").write_text(
        json.dumps({"format_version": 1}) + "\n" + "[" * 10**6 + "\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", _REFUSE_EACH],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9)),
    )
    refusals = done.stdout.splitlines()
    assert len(refusals) == 9, done.stderr
    assert all("limit" in line or "too deeply" in line for line in refusals), refusals
