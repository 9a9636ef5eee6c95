import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.own.conftest import ROBOTS
from tests.support import QUICK, TINY_SEARCH, command

PAGE = Path(__file__).parents[2] / "docs" / "tutorials" / "urdf.md"
SHORTER = {
    "residual_rl.check": ["episodes=30"],
    "residual_rl.train": ["steps=1600", *QUICK],
    "residual_rl.compare": [
        "episodes=16",
        "sweep_episodes=0",
        "margin_episodes=0",
        "video.episodes=1",
        *TINY_SEARCH,
    ],
    "residual_rl.export": ["episodes=8"],
    "residual_rl.rollout": ["guards.sensor_timeout_s=2"],
}


def test_the_tutorial_takes_an_arm_from_its_urdf_to_a_report_and_a_robot(tmp_path, opengl):
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL))
    for name, words in SHORTER.items():
        assert name in script
        script = script.replace(name, " ".join([name, *(f"'{word}'" for word in words)]))
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-e", "-c", script], cwd=tmp_path, env=os.environ | path, capture_output=True
    )
    assert done.returncode == 0, done.stderr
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
