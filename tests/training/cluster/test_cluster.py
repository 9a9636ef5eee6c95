"""A Ray cluster of two nodes, on this machine, in a network that has loopback alone."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from residual_rl.config.run import Run
from tests import forked, manual
from tests.support import QUICK, finished

SMALL = ["+env=push", *QUICK, "normalization=none", "threads=1"]
_NODES = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=2, object_store_memory=80_000_000, include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def cluster(network, isolated, tmp_path):
    """Yield a function that starts `train` beside the cluster, and the process that owns that."""
    with tempfile.TemporaryDirectory() as home:  # short, for the paths of Ray's sockets
        # With this file, Ray does not ask which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        env = {**os.environ, "HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        env["RAY_worker_niceness"] = "0"  # or other tests starve the workers
        pipes = {"stdout": subprocess.PIPE, "text": True, "env": env, "cwd": tmp_path}
        line = [*isolated, sys.executable, "-c", _NODES]
        with subprocess.Popen(line, stdin=subprocess.PIPE, **pipes) as owner:
            env["RAY_ADDRESS"] = owner.stdout.readline().strip()

            def train(*arguments):
                return forked.Started("residual_rl.train", arguments, tmp_path, env, network)

            yield train, owner.pid


def workers_under(pid):
    children = [
        int(child)
        for file in Path(f"/proc/{pid}/task").glob("*/children")
        for child in file.read_text().split()
    ]
    is_worker = Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::_Host")
    return [pid] * is_worker + [worker for child in children for worker in workers_under(child)]


def wait_for_checkpoints(run, count, process):
    while len(list(run.glob("checkpoints/step-*"))) < count:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def outcome(path):
    state = Run.open(path).checkpoint("latest")
    weights = {name: value.tolist() for name, value in state["actor"].items()}
    return weights, [{**row, "seconds": 0} for row in state["metrics"]]


def test_a_cluster_gives_the_weights_of_one_process_whatever_dies(tmp_path, cluster):
    train, owner = cluster
    long, run = [*SMALL, "steps=8000", "evaluation.times=10"], tmp_path / "ppo"
    driver = train(*long, "cluster.samplers=2", "cluster.evaluators=1", f"out={run}")
    wait_for_checkpoints(run, 2, driver)
    victims = workers_under(owner)
    assert len(victims) == 3
    for victim in victims:
        os.kill(victim, signal.SIGKILL)
    wait_for_checkpoints(run, 6, driver)
    driver.kill()
    assert driver.communicate()[0].count("another takes its place") == 3
    assert not (run / "result.json").exists()
    finished(train(f"resume={run}", "cluster.samplers=3"))
    finished(train(*long, f"out={tmp_path / 'alone'}"))
    assert outcome(run) == outcome(tmp_path / "alone")

    off_policy = [*SMALL, "algo=td3", "steps=2400", "evaluation.final_episodes=64"]
    said = finished(train(*off_policy, "cluster.samplers=2", f"out={tmp_path / 'td3'}"))
    assert "in this process alone" not in said
    finished(train(*off_policy, f"out={tmp_path / 'td3 alone'}"))
    assert outcome(tmp_path / "td3") == outcome(tmp_path / "td3 alone")
    spread, alone = (
        json.loads((tmp_path / name / "result.json").read_text()) for name in ("td3", "td3 alone")
    )
    assert spread["residual"] == alone["residual"] and spread["base"] == alone["base"]


def test_the_manuals_sweeps_search_and_cluster_run(tmp_path, cluster):
    train, _ = cluster
    for name, words in manual.commands(manual.ROOT / "docs" / "cluster.md"):
        finished(train(*manual.shortened(name, words)))
    for study in ("ray", "slurm", "search"):
        runs = [Run.open(file.parent) for file in tmp_path.glob(f"runs/{study}/*/result.json")]
        assert sorted(run.config.settings.seed for run in runs) == [0, 1]
    search = json.loads((tmp_path / "runs/search/search.json").read_text())
    rates = {run.config.algo.actor_learning_rate for run in runs}
    assert rates == {float(search["best"]["algo.actor_learning_rate"])}
    bests = [max(row["success_rate"] for row in run.curve()) for run in runs]
    assert search["trials"][0]["merit"] == sum(bests) / 2
