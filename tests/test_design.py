"""The import rules of docs/design.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = [
    *("core", "tasks", "storage", "sim", "models", "toolkit", "learn", "data", "config"),
    *("analysis", "deploy", "training", "api"),
]
MAY_IMPORT = {layer: set(LAYERS[: index + 1]) for index, layer in enumerate(LAYERS)}


def imports(folder):
    files = list(folder.rglob("*.py"))
    assert files
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    plain = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    return plain | {node.module for node in nodes if isinstance(node, ast.ImportFrom)}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_layers_import_only_downwards(layer):
    found = imports(ROOT / "residual_rl" / layer)
    ours = {name.split(".")[1] for name in found if name.startswith("residual_rl.")}
    assert ours <= MAY_IMPORT[layer]
    assert layer == "config" or not any(name.startswith(("hydra", "omegaconf")) for name in found)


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
