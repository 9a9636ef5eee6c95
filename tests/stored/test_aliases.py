"""Every name in the alias table leads somewhere."""

import importlib

import pytest

from residual_rl.core import aliases
from tests.support import experiment, run_config


@pytest.mark.parametrize("old", aliases.MOVED_MODULES)
def test_an_old_module_name_gives_the_moved_module(old):
    moved = importlib.import_module(f"residual_rl.{aliases.MOVED_MODULES[old]}")
    assert importlib.import_module(f"residual_rl.{old}") is moved


@pytest.mark.parametrize("name", aliases.RENAMED)
def test_an_old_name_in_a_module_gives_the_renamed_thing(name):
    module = importlib.import_module(f"residual_rl.{name}")
    for old, new in aliases.RENAMED[name].items():
        home, _, new = new.rpartition(":")
        renamed = getattr(importlib.import_module(f"residual_rl.{home or name}"), new)
        assert getattr(module, old) is renamed
    assert not hasattr(module, "NeverExisted")


def test_old_settings_still_apply():
    config = run_config(widening={"enabled": True, "most": 2.0})
    assert (config.settings.adr.enabled, config.settings.adr.most) == (True, 2.0)
    assert config.problem is config.experiment
    door = experiment("door", vision={"shake_m": 0.25})
    assert door.settings.vision.perturbation_m == 0.25
