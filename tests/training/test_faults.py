import shutil
import subprocess
import sys

import pytest

from residual_rl.config.run import Run
from residual_rl.storage.outputs import holding
from residual_rl.training.trainer import Training
from tests.conftest import missing
from tests.support import QUICK, command, run_config
from tests.training.kills import survives_kills


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_a_killed_run_ends_as_an_uninterrupted_one(tmp_path, algo):
    survives_kills(tmp_path, algo, kills=2)


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone"])
def test_resuming_falls_back_to_the_last_good_checkpoint(tmp_path, capsys, damage):
    whole = Training(Run(tmp_path, run_config(normalization="none", steps=400)))
    whole.finish()
    latest = whole.run.checkpoint_path("latest")
    content, expected = latest.read_bytes(), whole.run.checkpoint("latest")["actor"]
    latest.unlink()
    if damage != "gone":
        latest.write_bytes(content[:-9] if damage == "cut" else content[:-1] + b"\xa5")
    resumed = Training(Run.open(tmp_path))
    resumed.restore()
    assert "latest.safetensors" in capsys.readouterr().out and 0 < resumed._collector.steps < 400
    resumed.finish()
    for name, value in resumed.run.checkpoint("latest")["actor"].items():
        assert (value == expected[name]).all(), name


def test_a_second_run_in_one_folder_is_turned_away(push_run, tmp_path):
    run = shutil.copytree(push_run, tmp_path / "run")
    with holding(run):
        done = command("train", "resume=run", "steps=9000", cwd=tmp_path)
    assert done.returncode == 2 and "another command is writing" in done.stderr
    assert contents(run) == contents(push_run)


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def test_a_full_or_read_only_disk_gets_one_error_and_costs_no_result(push_run, tmp_path):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        missing("a mount namespace")
    shutil.copytree(push_run, tmp_path / "before" / "run")
    assert not command(
        "export", "run=run", "out=b", "episodes=2", cwd=tmp_path / "before"
    ).returncode
    script = f"""
        mkdir disk && mount -t tmpfs -o size=4m none disk && cp -r before/. disk && cd disk
        try() {{ "$0" -m "residual_rl.$@" 2>&1 | tr '\\r' '\\n' >>../said; }}
        head -c 16000 /dev/zero >spare; cat /dev/zero >filler; rm spare
        try train resume=run steps=6400
        try export run=run out=b checkpoint=0 overwrite=true episodes=2
        cat /dev/zero >filler2
        try evaluate +env=reach episodes=1 out=score.json
        mount -o remount,bind,ro .
        try train +env=reach {" ".join(f"'{word}'" for word in QUICK)} out=new
        try tune +env=reach out=tuned.yaml
        mkdir ../after && cp -r run b ../after
    """
    subprocess.run(["unshare", "-rm", "sh", "-c", script, sys.executable], cwd=tmp_path, check=True)
    said = (tmp_path / "said").read_text()
    errors = [line.lower() for line in said.splitlines() if line.startswith("error:")]
    assert ["space" in line.split(";")[0] for line in errors] == [True] * 3 + [False] * 2, said
    assert all("read-only" in line for line in errors[3:]) and "Traceback" not in said
    before, after = contents(tmp_path / "before"), contents(tmp_path / "after")
    kept = [name for name in before if name.startswith(("b/", "run/checkpoints/", "run/result"))]
    assert {name for name in kept if after.get(name) != before[name]} <= {
        "run/checkpoints/previous.safetensors"
    }
    assert Run.open(tmp_path / "after" / "run").checkpoint("latest")["steps"] == 3200
