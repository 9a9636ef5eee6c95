import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import QUICK, ROBOTS, ROOT, TINY_SEARCH, command

PAGE = ROOT / "docs" / "tutorials" / "urdf.md"
SHORTER = {
    "residual_rl.check": ["episodes=30"],
    "residual_rl.train": ["steps=1600", *QUICK],
    "residual_rl.compare": [
        "episodes=16",
        "sweep_episodes=0",
        "margin_episodes=0",
        "video.episodes=1",
        "video.seconds=0.4",
        *TINY_SEARCH,
    ],
    "residual_rl.export": ["episodes=8"],
    "residual_rl.rollout": ["guards.sensor_timeout_s=2"],
}


def follow(page, shorter, folder):
    """Run a page's commands, with these words in place of any settings of the same names."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    script = "".join(blocks).replace("\\\n", "")
    for name, words in shorter.items():
        (line,) = re.findall(rf"{name} .*", script)
        given = [word.partition("=")[0] for word in words]
        kept = [word for word in line.split() if word.partition("=")[0] not in given]
        script = script.replace(line, " ".join([*kept, *(f"'{word}'" for word in words)]))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-e", "-c", script], cwd=folder, env=os.environ | path, capture_output=True
    )
    assert done.returncode == 0, done.stderr


def test_the_grasping_tutorial_goes_from_a_scene_to_a_second_models_fit(tmp_path):
    shutil.copytree(PAGE.parents[2] / "examples/drawer", tmp_path / "examples/drawer")
    scoring = ["evaluation.times=1", "evaluation.episodes=2", "evaluation.final_episodes=2"]
    shorter = {
        "residual_rl.train": ["recipe=residual", "steps=0", "normalization=none", *scoring],
        "residual_rl.export": ["episodes=8"],
        "residual_rl.rollout": ["episodes=3"],
        "residual_rl.identify": ["windows=8", "threads=1"],
    }
    follow(PAGE.with_name("grasping.md"), shorter, tmp_path)
    fit = json.loads((tmp_path / "drawer/fit/fit.json").read_text())
    assert 0.29 < fit["parameters"]["gripper_speed"]["value"] < 0.31


def test_the_tutorial_takes_an_arm_from_its_urdf_to_a_report_and_a_robot(tmp_path, opengl):
    follow(PAGE, SHORTER, tmp_path)
    folder = tmp_path / "my_task"
    assert json.loads((folder / "verdict" / "verdict.json").read_text())["base"]["episodes"] == 16
    assert (folder / "verdict" / "comparison.mp4").exists()
    own = [*folder.glob("*.py"), *folder.glob("conf/*/*.yaml")]
    assert sum(bool(line.strip()) for file in own for line in file.read_text().splitlines()) < 90
    assert (folder / "logs" / "episode_0001.jsonl").exists()


def test_new_refuses_before_it_writes(kuka, tmp_path):
    model = f"model={ROBOTS / 'kuka_iiwa/model.urdf'}"
    for words, cause in (
        ([kuka, model], "exists; choose another name"),
        (["push", model], "named 'push' already"),
        (["a", model, "tip=hand"], "unknown link for tip= 'hand'"),
        (["a", f"model={ROBOTS / 'kuka_iiwa/model_for_sdf.urdf'}"], "link_0.stl is missing"),
    ):
        done = command("new", *words, cwd=tmp_path)
        assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_the_gymnasium_tutorials_blocks_make_one_program(tmp_path):
    page = PAGE.with_name("gymnasium.md").read_text()
    program = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    shorter = {
        "minutes=2": "steps=32, threads=1, evaluation=dict(times=1, episodes=2, final_episodes=2)",
        'out="verdict"': (
            'out="verdict", episodes=2, sweep_episodes=0, margin_episodes=0,'
            "video=dict(episodes=0), search=dict(generations=1, population=4, episodes=2)"
        ),
    }
    for written, short in shorter.items():
        assert written in program
        program = program.replace(written, short)
    (tmp_path / "pendulum.py").write_text(program)
    done = subprocess.run([sys.executable, "pendulum.py"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "verdict/verdict.json").read_text())["base"]["episodes"] == 2
