"""`replay`, its page and its viewer, as a user meets them."""

import contextlib
import json
import re
import socket
import threading

import numpy as np
import pytest

from residual_rl import UserError, api, read_log
from residual_rl.analysis.playback.simulated import record
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender
from tests.support import experiment, seeds

HOSTILE = "</script><img src=x onerror=alert(1)> $$x$$"
NO_VIDEO = {"video": {"seconds": 0}}


def watched(page):
    """Return a list that gathers a page's errors, and its requests to any other place."""
    trouble = []
    own = ("data:", "blob:", "file:", "http://127.0.0.1:")
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog))
    page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
    return trouble


@pytest.fixture
def log(crane, tmp_path):
    """A rollout on a simulated crane that answers two steps later than its model does."""
    quick = {"algo": {"envs": 2}, "evaluation": {"times": 1, "episodes": 2, "final_episodes": 2}}
    run = api.train(
        env="crane", recipe="residual", steps=0, normalization="none", out=tmp_path / "run", **quick
    )
    bundle = api.export(run=run, episodes=4, out=tmp_path / "bundle")
    late = {"delay": {"low": 2, "high": 2}}
    api.rollout(
        bundle=bundle, robot="sim", episodes=1, randomization=late, out=tmp_path / "rollout"
    )
    return tmp_path / "rollout" / "episode_0001.jsonl"


def test_a_recorded_episode_is_the_scored_one_to_the_last_bit():
    one = experiment("push", episode_steps=12)
    weights = np.random.default_rng(0).normal(size=(one.controller_spec(0).features.size, 3))
    policy = Contender("", one.controller_spec(0), lambda features: np.tanh(features @ weights))
    env = one.simulate(4, "mujoco", 1)
    waves = Player(env).waves(policy.controller_spec, policy.actor, seeds(8))
    traced = [type(wave)(**vars(wave) | {"traced": True}) for wave in waves]
    scored = np.concatenate([played.series["truth"] for played in Player(env).play(traced)], 1)
    indices = [6, 2, 3]  # two of them share a row
    for index, track in zip(indices, record(env, policy, seeds(8), indices), strict=True):
        np.testing.assert_array_equal(track.readings["true"], scored[:, index])
        correction = track.commands["asked"] - track.commands["base"]
        assert np.abs(correction).max() == pytest.approx(0.5, abs=0.01)


def test_a_guard_is_named_in_just_the_steps_where_it_changed_the_command(crane):
    one = experiment("crane", guards={"speed_share": 0.3})
    base = Contender("", one.base_controller_spec())
    (track,) = record(one.simulate(1, "mujoco", 1), base, seeds(1), [0])
    changed = np.abs(track.commands["sent"] - track.commands["asked"]).max(axis=1) > 1e-9
    assert changed.any() and not changed.all()
    assert [bool(names) for names in track.guards] == changed.tolist()
    assert "rate: up" in set().union(*track.guards)


def test_the_page_follows_its_cursor_offline_and_keeps_names_as_text(crane, tmp_path, opengl, page):
    base = crane / "base.py"
    base.write_text(base.read_text().replace('"hold"', repr(HOSTILE)))
    result = api.replay(env="crane", episode=3, out=tmp_path / "out", video={"width": 200})
    assert result.tracks[0].last_phase == HOSTILE and 0 < result.drawn.payload < 0.3

    trouble = watched(page)
    page.goto((result.path / "replay.html").as_uri())
    assert page.inner_text("#phases") == "phase: travel"
    assert f"{result.drawn.payload:.3g} kg" in page.inner_text("#drawn")
    page.locator("#scrubber").fill("50")
    assert page.inner_text("#phases") == f"phase: {HOSTILE}"
    assert page.evaluate("document.querySelector('video').currentTime") == pytest.approx(2.02)
    page.select_option("#entry", "joint_position.up")
    read, true = map(float, re.findall(r"-?[\d.]+", page.inner_text("#readings")))
    assert 0 < abs(read - true) < 0.003 and -0.14 < true < -0.06
    # A bare expression is evaluated anew at each poll, which the page's security policy forbids.
    page.wait_for_function("() => Bokeh.documents.at(-1).is_idle")
    plot = page.locator("#readings > div").bounding_box()
    page.mouse.click(plot["x"] + 62 + (plot["width"] - 76) / 2, plot["y"] + 40)
    page.locator("#clock", has_text="step 25").wait_for()
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    assert trouble == []


def test_a_log_has_its_phases_and_shows_where_the_model_is_wrong(log, tmp_path):
    steps = [step for step in read_log(log)["steps"] if step["stage"] == "run"]
    assert list(dict.fromkeys(step["phase_name"] for step in steps)) == ["travel", "lower", "hold"]

    def gap(out, delay):
        terms = {"delay": {"low": delay, "high": delay}}
        given = {"run": tmp_path / "run", "log": log, "randomization": terms, **NO_VIDEO}
        gaps = api.replay(**given, out=tmp_path / out).gaps
        return next(one.largest_gap for one in gaps if one.entry.startswith("joint_position"))

    assert gap("right", 2) < 0.003 and gap("wrong", 0) > 0.01

    header, first, second, *rest = log.read_text().splitlines()
    cut = tmp_path / "cut.jsonl"
    cut.write_text("\n".join([header, first, second, *rest[:9], rest[9][:40]]))
    assert "cut short" in api.replay(log=cut, out=tmp_path / "cut", **NO_VIDEO).tracks[0].ending
    for line in (second[:40], json.dumps(json.loads(second) | {"observation": [1]})):
        cut.write_text("\n".join([header, first, line, *rest]))
        with pytest.raises(UserError, match=r"cut\.jsonl.* damaged"):
            api.replay(log=cut, out=tmp_path / "damaged")
    assert not (tmp_path / "damaged").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episode": 0}, "no episode 0: compare numbers them from 1 to 64"),
        ({"episode": 65}, "no episode 65"),
        ({}, "give episode=N"),
        ({"episode": 1, "log": "a.jsonl"}, "not both"),
        ({"log": "missing.jsonl"}, "is not a file"),
        ({"log": "."}, "is a folder"),
        ({"episode": 1, "camera": "drone"}, "unknown camera"),
    ],
)
def test_bad_input_gets_one_line(crane, tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        api.replay(env="crane", out=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_the_viewer_steps_and_plays_on_localhost_alone(crane, page, monkeypatch):
    from residual_rl.analysis.playback import viewer

    monkeypatch.setattr(viewer.webbrowser, "open", lambda address: None)
    addresses, started, over = [], threading.Event(), threading.Event()
    follow = viewer._Viewer._follow_controls

    def follow_until_over(self):
        addresses.append((self._server.get_host(), self._server.get_port()))
        started.set()
        if over.is_set():
            raise KeyboardInterrupt
        follow(self)

    monkeypatch.setattr(viewer._Viewer, "_follow_controls", follow_until_over)
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as spare:
        port = spare.getsockname()[1]
    settings = {"env": "crane", "episodes": 4, "view": True, "viewer": {"port": port}}
    serving = threading.Thread(target=api.check, kwargs=settings, daemon=True)
    serving.start()
    try:
        assert started.wait(90) and addresses[0][0] == "127.0.0.1"
        page.context.set_offline(False)
        page.set_viewport_size({"width": 700, "height": 450})
        page.set_default_timeout(90_000)
        trouble = watched(page)
        page.goto("http://{}:{}".format(*addresses[0]))
        shows = "text => [...document.querySelectorAll('input')].some(one => one.value == text)"
        page.get_by_role("button", name="Step forward").click()
        page.wait_for_function(shows, arg="0.04 s")
        page.get_by_role("button", name="Play").click()
        page.wait_for_function(shows, arg="phase: hold")
        page.get_by_role("button", name="Pause").click()
        page.get_by_role("button", name="Play").wait_for()
        assert trouble == []
    finally:
        page.close()
        over.set()
        serving.join()
