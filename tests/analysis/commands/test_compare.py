import csv
import json
import os

import imageio_ffmpeg
import numpy as np
import pytest

from tests.support import QUICK, TINY_SEARCH, command, wait_until

SMALL = ["episodes=16", "sweep_episodes=2", "margin_episodes=2", "threads=1", *TINY_SEARCH]
SMALL += ["video.episodes=1", "video.lost=1"]
SMALL_VIDEO = ["video.seconds=0.4", "video.width=200", "video.height=160"]


def verdict(folder):
    return json.loads((folder / "verdict.json").read_text())


def test_the_report_opens_offline_plays_its_video_and_keeps_names_as_text(
    push_run, tmp_path, opengl, page
):
    renamed = ["randomization.mass=null", "video.gif=true", "require=better", *SMALL_VIDEO]
    done = command("compare", f"run={push_run}", *SMALL, *renamed, "out=out", cwd=tmp_path)
    assert done.returncode == 1 and "not met" in done.stderr
    figures = verdict(tmp_path / "out")
    assert figures["verdict"] == {"base": "undecided", "tuned_base": "undecided"}
    gap = figures["residual"]["success_rate"] - figures["tuned_base"]["success_rate"]
    assert figures["paired"]["tuned_base"]["difference"] == pytest.approx(gap)
    assert (tmp_path / "out" / "comparison.gif").read_bytes().startswith(b"GIF89a")

    trouble = []
    page.on("console", trouble.append)
    page.on("dialog", trouble.append)
    page.on("requestfailed", trouble.append)
    alone = (tmp_path / "out" / "report.html").rename(tmp_path / "alone.html")
    page.goto(alone.as_uri())
    assert page.inner_text("#verdict") == figures["sentence"] and figures["sentence"] in done.stdout
    assert push_run.name in page.inner_text("#subject")
    plots = len(figures["sweeps"]) + 2  # with the learning curve and the margins
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * plots
    assert {"friction", "target_delay"} <= set(figures["sweeps"])
    page.evaluate("document.querySelector('video').play()")
    wait_until(lambda: page.evaluate("document.querySelector('video').currentTime") > 0)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert trouble == []


def test_the_base_alone_is_filmed_without_a_run(tmp_path, opengl):
    assert (
        command(
            "compare",
            "+env=door",
            *SMALL,
            "sweep_episodes=0",
            "margin_episodes=0",
            "camera=top",
            "randomization=none",  # so that the door opens
            "out=out",
            cwd=tmp_path,
        ).returncode
        == 0
    )
    assert verdict(tmp_path / "out")["residual"] is None
    header, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "out" / "comparison.mp4"))
    assert (header["codec"], header["fps"], header["size"][0]) == ("h264", 20, 360)
    first, last = (np.frombuffer(frames[at], np.uint8).astype(int) for at in (0, 78))
    assert np.abs(first - last).mean() > 3


def test_without_opengl_the_report_is_still_written_and_no_old_video_stays(tmp_path):
    (tmp_path / "comparison.mp4").write_text("from another comparison")
    words, blind = (
        ["+env=reach", *SMALL, "sweep_episodes=0", "margin_episodes=0", "out=."],
        {**os.environ, "MUJOCO_GL": "disable"},
    )
    assert "overwrite=true" in command("compare", *words, cwd=tmp_path).stderr
    done = command("compare", *words, "overwrite=true", cwd=tmp_path, env=blind)
    assert done.returncode == 0 and done.stderr.count("libosmesa6") == 1
    assert "libosmesa6" in (tmp_path / "report.html").read_text()
    assert not (tmp_path / "comparison.mp4").exists()


def test_the_gate_opens_for_a_residual_that_beats_both_rivals(tmp_path):
    (tmp_path / "idle.yaml").write_text("gain: 0")
    learning = [
        "recipe=residual",
        "steps=60000",
        "algo.envs=64",
        "algo.batch_size=400",
        "threads=1",
        "evaluation.times=1",
        "evaluation.episodes=32",
        "evaluation.final_episodes=8",
    ]
    command("train", "+env=reach", "base_params=idle.yaml", *learning, "out=run", cwd=tmp_path)
    quick = [
        "episodes=100",
        "sweep_episodes=0",
        "margin_episodes=0",
        "video.episodes=0",
        "ceilings=false",
        "threads=1",
        "base_params=idle.yaml",
    ]
    done = command("compare", "run=run", *quick, "require=better", "out=out", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert verdict(tmp_path / "out")["verdict"] == {"base": "better", "tuned_base": "better"}


def test_a_study_pools_seeds_and_keeps_learners_and_tasks_apart(tmp_path, page):
    tiny = ["steps=1600", "normalization=none", "threads=1", *QUICK]
    done = command(
        "train", "-m", "+env=reach", "seed=0,1", "algo=ppo,td3", *tiny, "out==study", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    command("train", "+env=push", *tiny, "out==study/other", cwd=tmp_path)
    done = command("compare", "runs==study", *SMALL, "out=out", cwd=tmp_path)
    assert "2 different tasks" in done.stdout, done.stderr
    reach, push = verdict(tmp_path / "out")["tasks"]
    assert [(v["label"], len(v["runs"])) for v in reach["variants"]] == [("ppo", 2), ("td3", 2)]
    assert push["variants"][0]["interval"] is None

    rows = list(csv.DictReader((tmp_path / "out" / "study.csv").read_text().splitlines()))
    assert len(rows) == 5 + 2 * 2
    assert all(row["run"].startswith("'=study") for row in rows if row["seed"])
    rates = [float(row["success_rate"]) for row in rows if row["policy"] == "td3"]
    assert reach["variants"][1]["success_rate"] == pytest.approx(np.mean(rates))
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert page.locator("h2").all_inner_texts() == ["reach", "push"]
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 2


def test_a_transfer_is_reported_beside_the_training_engine_and_judged_by_cost(
    tmp_path, opengl, page
):
    brief = ["env.episode_seconds=0.4", "env.scoring_seconds=0.8", "env.difficulty=4"]
    trained = command(
        "train", "+env=trifinger", *brief, "steps=640", *QUICK, "out=run", cwd=tmp_path
    )
    assert "Cost on 16 held-out episodes" in trained.stdout, trained.stderr
    fewer = ["episodes=3", "sweep_episodes=0", "margin_episodes=0", *SMALL_VIDEO]
    done = command("compare", "run=run", "engine=bullet", *SMALL, *fewer, "out=out", cwd=tmp_path)
    assert done.returncode == 0 and "pybullet" not in done.stderr, done.stderr
    figures = verdict(tmp_path / "out")
    home = figures["training_engine"]
    assert (figures["engine"], home["engine"], home["objective"]) == ("bullet", "mujoco", "cost")
    gap = figures["residual"]["cost"] - figures["base"]["cost"]
    assert figures["paired"]["base"]["difference"] == pytest.approx(gap)
    assert figures["base"]["cost"] != home["base"]["cost"]
    page.goto((tmp_path / "out" / "report.html").as_uri())
    rows = page.locator("#scores tr").all_inner_texts()
    assert f"base\tbullet\t{figures['base']['cost']:.4f}" in rows[1]
    assert f"base\tmujoco\t{home['base']['cost']:.4f}" in rows[4]

    command("compare", "runs=.", "engine=bullet", *SMALL, *fewer, "out=study", cwd=tmp_path)
    costs = [task["variants"][0]["cost"] for task in verdict(tmp_path / "study")["tasks"]]
    assert costs == [figures["residual"]["cost"], home["residual"]["cost"]]


def test_a_walkers_report_shows_its_gait(tmp_path, opengl, page):
    brief = ["randomization=none", "env.episode_seconds=6", "episodes=2", *SMALL_VIDEO]
    done = command("compare", "+env=walker", *SMALL, *brief, "out=out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    gait = verdict(tmp_path / "out")["gait"]["base"]
    assert 0.7 < gait["stride_seconds"] < 1.6 and 0.45 < gait["stance_share"] < 0.7
    page.goto((tmp_path / "out" / "report.html").as_uri())
    assert f"{gait['stride_seconds']:.2f} s" in page.inner_text("#gait")
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
