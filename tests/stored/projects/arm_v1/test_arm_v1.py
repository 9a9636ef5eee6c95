import subprocess
import sys
from pathlib import Path


def test_nothing_would_waste_a_training_run():
    command = [sys.executable, "-m", "residual_rl.check", "+env=arm_v1"]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
