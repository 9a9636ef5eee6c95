import json
import types

import numpy as np
import pytest

from residual_rl.data.demonstrations.teleoperation import Window
from residual_rl.training.demo_recording import from_person
from tests.data.demonstrations import files
from tests.support import command, experiment


def summary(folder, *arguments):
    done = command("demos", *arguments, "out=summary.json", "overwrite=true", cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "summary.json").read_text())


def test_record_convert_and_inspect(tmp_path, push_run):
    for words in (
        [f"record={push_run}", "episodes=3", "only_successes=true", "out=my démos"],
        ["convert=my démos", "+env=push", "format=minari", "out=set"],
    ):
        done = command("demos", *words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    logs, minari = (
        summary(tmp_path, "inspect=my démos"),
        summary(tmp_path, "inspect=set", "+env=push"),
    )
    assert (logs["episodes"], logs["steps"], logs["success_rate"]) == (3, 150, 1.0)
    assert minari["returns"] == logs["returns"] and minari["outside_bound"] == 0.0


def test_a_failed_conversion_leaves_nothing_and_a_format_without_rewards_has_no_return(tmp_path):
    files.stable_baselines(tmp_path, rewards=np.array([0, 0, 0, 0, np.nan]))
    done = command("demos", "convert=expert.npz", "out=new", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "NaN" in done.stderr
    assert not list((tmp_path / "new").glob("*.jsonl"))
    assert summary(tmp_path, f"inspect={files.lerobot(tmp_path)}")["mean_return"] is None


@pytest.fixture
def pygame(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    return pygame


@pytest.mark.parametrize("alone", [True, False])
def test_a_person_drives_alone_or_corrects_the_base(pygame, opengl, monkeypatch, alone):
    def press(key, kind=pygame.KEYDOWN):
        return [pygame.event.Event(kind, key=key)]

    space = press(pygame.K_SPACE)
    discarded = [[], space, press(pygame.K_BACKSPACE)]
    kept = [space, press(pygame.K_d), press(pygame.K_d, pygame.KEYUP)]
    script = iter([*discarded, *kept, press(pygame.K_ESCAPE)])
    monkeypatch.setattr(pygame.event, "get", lambda: next(script))
    task = experiment("reach", None, episode_steps=2, bounds={"hand": 0.25})
    controller_spec = (task.from_scratch() if alone else task).controller_spec(0)
    env = task.simulate(1, "mujoco", 1)
    (episode,) = from_person(
        env, controller_spec, 5, False, 0, False, 100.0, ["ws", "ad", "rf"], ()
    )
    base = controller_spec.base(task.spec, 1, controller_spec.base_params)
    for seen, sent, pressed in zip(
        episode.observation["observation"], episode.action, [0.25, 0], strict=False
    ):
        change = [0, -pressed * (1.0 if alone else 0.25), 0, 0]
        np.testing.assert_allclose(sent, np.clip(base(seen[None])[0] + change, -1, 1))


def test_a_gamepads_axes_have_a_dead_zone_and_may_be_reversed(pygame, monkeypatch):
    pad = types.SimpleNamespace(get_numaxes=lambda: 3, get_axis=[0.05, 0.55, -1.0].__getitem__)
    monkeypatch.setattr(pygame.joystick, "get_count", lambda: 1)
    monkeypatch.setattr(pygame.joystick, "Joystick", lambda number: pad)
    window = Window(["x", "y", "z"], [], [-2, 1, 3], 0.001)
    assert window.ask(np.zeros((4, 4, 3), np.uint8)).tolist() == pytest.approx([-0.5, 0.0, -1.0])
    window.close()
