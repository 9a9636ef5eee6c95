import json
import os
from pathlib import Path

from tests.support import command


def test_robot_sim_needs_nothing_that_windows_lacks(reach, tmp_path):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).with_name("like_windows"))}
    words = f"bundle={reach}", "robot=sim", "episodes=1", "guards.sensor_timeout_s=2", "out=logs"
    done = command("rollout", *words, cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("like Windows") >= 2  # the command, and the simulated robot's process
    result = json.loads((tmp_path / "logs/result.json").read_text())
    assert result["episodes"] == 1 and result["stopped"] is None
