"""Each script of examples/ runs as it is written, but with small settings laid over its own."""

import functools
import runpy

import pytest

from residual_rl import api
from residual_rl.config.catalog import merged
from tests.manual import ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SHORTER = {
    "train": {
        "steps": 256,
        "algo": {"envs": 4},
        "normalization": "none",
        "threads": 1,
        "evaluation": {"times": 1, "episodes": 2, "final_episodes": 2},
    },
    "evaluate": {"episodes": 2},
    "compare": {
        "episodes": 2,
        "sweep_episodes": 0,
        "margin_episodes": 0,
        "ceilings": False,
        "threads": 1,
        "video": {"episodes": 0},
        "search": {"generations": 1, "population": 4, "episodes": 2},
    },
    "export": {"episodes": 8},
    "identify": {"windows": 16, "threads": 1},
    "rollout": {"episodes": 1, "guards": {"sensor_timeout_s": 2}},
}
PRINTS = {
    "fit_to_logs": "action_delay: 2 steps",
    "gymnasium_env": "degrees from upright",
    "insertion": "held-out episodes",
    "own_controller": "On the nominal robot",
    "own_driver": "With the base driving: success 100.0%",
    "own_task": "held-out episodes",
    "train_and_compare": "The bundle is in bundles",
}


def shortened(function, changes, **settings):
    return function(**merged(settings, changes))


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_it_is_short_and_runs(script, tmp_path, monkeypatch, capsys):
    assert len(script.read_text().splitlines()) < 40
    monkeypatch.chdir(tmp_path)
    for name, changes in SHORTER.items():
        monkeypatch.setattr(api, name, functools.partial(shortened, getattr(api, name), changes))
    runpy.run_path(str(script), run_name="__main__")
    assert PRINTS[script.stem] in capsys.readouterr().out
