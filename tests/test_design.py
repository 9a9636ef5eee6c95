"""The rules of docs/design.md that `lint-imports` cannot see."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_package_and_the_bases_need_neither_torch_nor_a_simulator():
    code = (
        "import sys, residual_rl, residual_rl_envs.fetch, residual_rl_envs.door;"
        "import residual_rl_envs.trifinger, residual_rl_envs.walker;"
        "print(sorted({'torch', 'mujoco', 'pybullet', 'hydra'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_one_file_has_ray_and_no_learner_or_task_is_named_outside_its_own():
    sources = {path: path.read_text() for path in (ROOT / "residual_rl").rglob("*.py")}
    with_ray = [
        path.name for path, text in sources.items() if re.search(r'needed\("ray|import ray', text)
    ]
    assert with_ray == ["workers.py"]
    for path, text in sources.items():
        assert "residual_rl_envs." not in text or path.name == "references.py", path
        assert "learn.algorithms." not in text or path.parent.name == "algorithms", path
