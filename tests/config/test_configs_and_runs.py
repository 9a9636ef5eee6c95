"""A project's YAML as people save it, and runs and comparisons that were killed."""

import re
import shutil
from pathlib import Path

import pytest

from residual_rl import UserError, api
from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.storage.outputs import replacing_together
from tests.support import STORED, command

SAVED = {
    "document mark": lambda text: f"---\n{text}...\n".encode(),
    "comment first": lambda text: f"%YAML 1.1\n---\n# My arm\n{text}".encode(),
    "no header": lambda text: text.replace("# @package _global_", "").encode(),
    "byte order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "windows-1252": lambda text: f"{text}# 90°\n".encode("cp1252"),
    "quoted numbers": lambda text: re.sub(r": (\d[\d.]*)", r': "\1"', text).encode(),
}


def task_of(folder):
    with Project(folder).active():
        config = catalog.task_config("arm_v1")
        return Experiment.from_config(config["env"], config["randomization"]).to_config()


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(STORED / "projects" / "arm_v1", tmp_path / "it's [a], b")


@pytest.mark.parametrize("way", SAVED)
def test_a_projects_configs_read_the_same_however_they_were_saved(project, way):
    clean = task_of(project)
    for file in project.glob("conf/*/*.yaml"):
        file.write_bytes(SAVED[way](file.read_text()))
    assert task_of(project) == clean


def test_a_config_is_the_callers_own_and_follows_an_edited_project(project):
    catalog.task_config("push")["randomization"]["friction"].clear()
    assert catalog.task_config("push")["randomization"]["friction"]["parameter"] == "friction"
    file = project / "conf/env/arm_v1.yaml"
    with Project(project).active():
        assert catalog.task_config("arm_v1")["env"]["episode_seconds"] == 2
        file.write_text(file.read_text().replace("episode_seconds: 2.0", "episode_seconds: 3.0"))
        assert catalog.task_config("arm_v1")["env"]["episode_seconds"] == 3


def test_the_command_line_reads_them_so_too(project):
    file = project / "conf/env/arm_v1.yaml"
    file.write_bytes(SAVED["document mark"](file.read_text()))
    done = command("evaluate", "+env=arm_v1", "episodes=2", "threads=1", cwd=project)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", ["a: [1\nb: 2\n", "a: 1\n---\nb: 2\n", "- 1\n", "7\n"])
def test_a_faulty_config_is_named(project, text):
    (project / "conf/randomization/arm_v1.yaml").write_text(text)
    with pytest.raises(UserError, match=r"randomization/arm_v1\.yaml"):
        task_of(project)


def test_compare_says_that_a_run_is_unfinished(tmp_path):
    run = shutil.copytree(STORED / "v1" / "push_ppo", tmp_path / "run")
    (run / "result.json").unlink(missing_ok=True)
    (params := tmp_path / "params.yaml").write_text("params: {}\n")
    quick = {
        "episodes": 2,
        "sweep_episodes": 0,
        "margin_episodes": 0,
        "video": {"episodes": 0},
        "threads": 1,
    }
    judged = api.compare(run=run, base_params=params, out=tmp_path / "out", **quick)
    assert judged.unfinished.startswith("The run is unfinished")
    assert judged.outcome.summary.startswith(judged.unfinished)
    assert judged.unfinished in (tmp_path / "out" / "report.html").read_text()


def test_old_and_new_files_never_stand_side_by_side(tmp_path, monkeypatch):
    names, states = ["report", "video", "verdict"], []

    def look():
        states.append({n: (tmp_path / n).read_text() for n in names if (tmp_path / n).exists()})

    def watched(change):
        return lambda *words, **options: (change(*words, **options), look())

    for name in names:
        (tmp_path / name).write_text("old")
    for change in ("unlink", "replace"):
        monkeypatch.setattr(Path, change, watched(getattr(Path, change)))
    with replacing_together(tmp_path, names) as staged:
        for name in ("verdict", "report"):
            (staged / name).write_text("new")
            look()
    assert len(states[1]) == 3 and states[-1] == {"report": "new", "verdict": "new"}
    for state in states:
        assert len(set(state.values())) <= 1 and ("report" in state or "verdict" not in state)
