"""What a run or a bundle may name, and what it knows of the code that it was trained with."""

import shutil
import sys

import pytest
import yaml

import residual_rl
from residual_rl import UserError, api
from tests.deploy.bench import edit_manifest
from tests.manual import ROOT

TINY = {
    "steps": 16,
    "recipe": "residual",
    "algo": {"envs": 2, "hidden": [8]},
    "normalization": "none",
    "evaluation": {"times": 1, "episodes": 2, "final_episodes": 2},
    "threads": 1,
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A new project, whose base also uses a module and a data file, with a run and a bundle."""
    folder = tmp_path_factory.mktemp("stored") / "arm"
    api.new(out=folder, model=ROOT / "examples/arm.urdf")
    (folder / "helper.py").write_text("def share():\n    return 1.0\n")
    (folder / "scale.txt").write_text("1.0")
    imports = "from pathlib import Path\nfrom helper import share\nimport numpy as np\n"
    scale = "SCALE = float(Path(__file__).with_name('scale.txt').read_text())\n"
    edit(folder / "base.py", "import numpy as np\n", imports + scale)
    edit(folder / "base.py", "speeds = self.gain", "speeds = SCALE * share() * self.gain")
    env = {"name": "arm", "episode_seconds": 0.2}
    run = api.train(env=env, project=folder, out=folder / "run", **TINY)
    api.export(run=run, episodes=2, threads=1, out=folder / "bundle")
    return folder


@pytest.fixture
def project(trained, tmp_path, monkeypatch):
    folder = shutil.copytree(trained, tmp_path / "arm")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RESIDUAL_RL_PROJECT", str(folder))
    return folder


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def store(project, **env):
    config = yaml.safe_load((project / "run/config.yaml").read_text())
    config["env"] = env if "task" in env else config["env"] | env
    (project / "run/config.yaml").write_text(yaml.safe_dump(config))
    edit_manifest(project / "bundle", lambda data: data.update(env=config["env"]))


def is_refused_everywhere(message):
    for use in (
        lambda: api.export(run="run", episodes=1),
        lambda: api.train(resume="run"),
        lambda: api.load("run"),
        lambda: api.rollout(bundle="bundle", robot="sim", episodes=1),
    ):
        with pytest.raises(UserError, match=message):
            use()
    return True


@pytest.mark.parametrize("process", [False, True])
def test_a_stored_base_cannot_be_what_a_file_only_imports(project, process):
    chunks = {"steps": int(process), "process": process}
    store(project, base="test_arm.py:subprocess.run", base_chunks=chunks, base_params={})
    assert is_refused_everywhere("only imports 'subprocess'")


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("base.py:Path.touch", "only imports 'Path'"),
        ("base.py:Controller.__init__", "Python's own"),
        ("script.py:anything", "unknown function or class in script.py"),
    ],
)
def test_a_file_is_not_run_to_find_out(project, base, message):
    (project / "script.py").write_text("open('ran', 'w').close()\n")
    store(project, base=base)
    assert is_refused_everywhere(message) and not (project / "ran").exists()


def test_a_name_from_another_file_of_the_project_is_the_users_own(project):
    (project / "mine.py").write_text("from base import Controller as Mine\n")
    env = {"name": "arm", "episode_seconds": 0.2}
    own, same = ({**env, "base": base} for base in ("base.py:Controller", "mine.py:Mine"))
    assert len({api.evaluate(env=one, episodes=1).mean_return for one in (own, same)}) == 1


@pytest.mark.parametrize(
    "env",
    [
        {"id": "canary:Pendulum-v1"},
        {"id": "ResidualRL/Push-v0", "options": {"name": "gym", "id": "canary:Pendulum-v1"}},
    ],
)
def test_a_stored_id_imports_no_module_that_the_project_does_not(
    project, tmp_path, monkeypatch, env
):
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed/canary.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path / "installed")
    store(project, name="gym", task="gym:Gym", base="none", default_steps={}, **env)
    assert is_refused_everywhere("would import 'canary'") and "canary" not in sys.modules


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"name": "x/../../../elsewhere"}, "no slash"),
        ({"model": "../model.xml"}, "may not choose"),
    ],
)
def test_a_stored_file_chooses_no_path(project, env, message):
    store(project, **env)
    assert is_refused_everywhere(message)


def test_a_model_that_came_with_a_bundle_is_not_read(project):
    shutil.copy(project / "model.xml", project / "bundle")
    store(project, model="bundle/model.xml")
    with pytest.raises(UserError, match="may not choose"):
        residual_rl.load("bundle")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("base.py", "PERIOD_S = 0.04", "PERIOD_S = 0.01"),
        ("base.py", "is None:", "is None or observation['tip_position'][2] > 9:"),
        ("helper.py", "1.0", "0.5"),
        ("task.py", "start + offset", "start - offset"),
        ("model.xml", "<worldbody>", '<worldbody><geom size="0.1" pos="0.3 0 0.3"/>'),
    ],
)
def test_an_edit_that_changes_behaviour_is_refused_by_its_files_name(project, file, old, new):
    edit(project / file, old, new)
    assert is_refused_everywhere(f"{file} changed after the policy")
    assert f"{file} changed after training" in api.evaluate(run="run", episodes=1).warnings[0]


def test_a_changed_data_file_shows_in_the_commands(project):
    (project / "scale.txt").write_text("-1.0")
    assert is_refused_everywhere("what base.py:Controller commands|commands come out different")


def test_a_changed_default_is_not_hidden_by_the_stored_value(project):
    edit(project / "base.py", "gain=6.0", "gain=1.0")
    with pytest.raises(UserError, match=r"gain in base\.py"):
        api.export(run="run", episodes=1)


def test_an_edit_that_changes_nothing_passes(project):
    edit(project / "base.py", "Moves the joint targets", "Shifts the targets")
    edit(project / "base.py", "        rows = ", "        # The Jacobian\n\n        rows = ")
    edit(project / "base.py", "error", "miss")
    edit(project / "base.py", "observation):", "observation: dict):")
    edit(project / "helper.py", "def share", "import os\ndef unused():\n    os.sync()\ndef share")
    edit(project / "model.xml", "<worldbody>", "<!-- mine -->\n\n<worldbody>")
    (project / "task.py").write_bytes((project / "task.py").read_bytes().replace(b"\n", b"\r\n"))
    assert api.export(run="run", episodes=1, threads=1).sources.keys() >= {"base.py", "model.xml"}
    assert api.train(resume="run").steps == 16
    assert api.load("bundle") is not None


def test_another_kind_of_command_needs_a_bound_of_its_own(project):
    with pytest.raises(UserError, match=r"env\.bounds\.position does not apply"):
        api.train(env={"name": "arm", "control": "torque"}, **TINY)
    assert not (project / "runs").exists()
