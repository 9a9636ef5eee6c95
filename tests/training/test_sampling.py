"""Workers that play whole rollouts, against one process that plays them all."""

import gc
import pickle

import numpy as np
import pytest

from residual_rl import api
from residual_rl.analysis.workers.host import Host
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.run import Run
from residual_rl.storage.run_folder import RunFolder
from residual_rl.training import placement
from residual_rl.training.placement import Placement
from residual_rl.training.sampling import shared
from residual_rl.training.trainer import Training
from tests.support import TASKS, run_config

CART_POLE = {"env": "gym", "options": {"id": "CartPole-v1", "episode_steps": 30}}
SHORT = {"options": {"episode_steps": 7}}
CONTROLLER = """
class Swing:
    def __init__(self):
        self.total = 0.0

    def __call__(self, observation):
        self.total += observation[2]
        return [-observation[2] - 0.1 * self.total]
"""


@pytest.fixture(scope="module", autouse=True)
def no_earlier_garbage():
    """Or a worker's thread may collect other tests' native objects, some of which then crash."""
    gc.collect()


class InThread:
    """A worker without the cost of a process. It dies in the rollouts that `fatal` numbers."""

    def __init__(self, plays, fatal):
        self.host, self.plays, self.fatal = Host(), plays, fatal

    def call(self, method, *arguments):
        if (method, arguments[0]) == ("ask", "play"):
            self.plays.append(self)
            if len(self.plays) in self.fatal:
                raise EOFError
        answer = getattr(self.host, method)(*pickle.loads(pickle.dumps(arguments)))
        return pickle.loads(pickle.dumps(answer))

    def close(self):
        pass


def cluster(workers, plays, fatal=()):
    return Pool(workers, lambda batch: InThread(plays, fatal), is_local=False)


def learned(path, pool, rollouts=3, **changes):
    """Return all that a run would store after some short rollouts and their updates."""
    with pool:
        training = Training(Run(path, run_config(**changes)), Placement(pool))
        training._follow_schedules(0.5)
        for _ in range(rollouts):
            training._iterate(5 * training._collector.count)
        collector = training._collector.state()
    # An engine keeps more than its episodes need, such as the commands of earlier ones.
    shown = collector.pop("env")["observation"], collector.pop("controller")["commands"]
    return training.learner.state(), training._loop.state(), collector, shown


@pytest.mark.parametrize(
    "changes",
    [
        {"algo_settings": {"noise_correlation": 0.5, "recurrent": "gru"}, **SHORT},
        {"algo": "ddpg", "adr": {"enabled": True, "episodes": 1, "success": 0.0}, **SHORT},
        {"algo": "sac", "recipe": "full", "deadline": True, "replay_failures": True, **SHORT},
        {"algo": "dqn", **CART_POLE},
        {"engine": "bullet", "algo_settings": {"envs": 4}},
    ],
)
def test_workers_change_nothing_that_a_learner_learns(tmp_path, changes):
    plays = []
    spread = learned(tmp_path, cluster(2, plays), **changes)
    assert len(set(plays)) == 2
    np.testing.assert_equal(spread, learned(tmp_path, Pool(), **changes))


@pytest.mark.parametrize(("workers", "fatal"), [(3, ()), (2, (5, 8)), (1, range(3, 99))])
def test_neither_the_number_of_workers_nor_their_deaths_change_a_result(
    tmp_path, monkeypatch, workers, fatal
):
    monkeypatch.setattr(shared, "_LONGEST_JOURNAL", 3)
    plays = []
    spread = learned(tmp_path, cluster(workers, plays, fatal), 8, **CART_POLE)
    assert len(plays) >= min(fatal, default=8 * workers)
    np.testing.assert_equal(spread, learned(tmp_path, Pool(), 8, **CART_POLE))


@pytest.mark.parametrize(("name", "options"), TASKS)
def test_every_task_goes_on_the_same_when_its_rows_move(tmp_path, name, options):
    changes = {"env": name, "options": options, "algo_settings": {"envs": 4}}
    moved = learned(tmp_path, cluster(2, [], fatal=[3]), **changes)
    np.testing.assert_equal(moved, learned(tmp_path, Pool(), **changes))


@pytest.mark.parametrize("workers", [2, 7])
def test_a_large_batch_is_made_of_blocks_that_explore_apart(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(placement, "_BLOCK", 4)
    changes = {"algo_settings": {"envs": 12, "noise_correlation": 0.5}, "env": "reach"}
    alone = learned(tmp_path, Pool(), **changes)
    assert len(np.unique(alone[0]["noise"][:, 0])) == 12
    np.testing.assert_equal(learned(tmp_path, cluster(workers, []), **changes), alone)


def test_a_checkpoint_of_workers_is_resumed_without_them(tmp_path):
    def training(name, pool):
        (tmp_path / name).mkdir(exist_ok=True)
        config = run_config(**CART_POLE, steps=800)
        return Training(Run(tmp_path / name, config), Placement(pool))

    whole = training("whole", Pool())
    whole.finish()
    with cluster(2, []) as pool:
        training("broken", pool).finish(lambda row: row["steps"] == 0)
    resumed = training("broken", Pool())
    resumed.restore()
    assert 0 < resumed._collector.steps < 800
    resumed.finish()
    np.testing.assert_equal(resumed.learner.state(), whole.learner.state())


def test_a_process_that_joins_midway_takes_over_a_controller_with_a_memory(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(CONTROLLER)
    env = {"name": "gym", "id": "Pendulum-v1", "episode_steps": 20, "base": "mine.py:Swing"}
    settings = {"env": env, "project": tmp_path, "recipe": "residual", "steps": 240}
    settings["algo"] = {"envs": 4, "rollout_steps": 6, "critic_warmup_steps": 0, "hidden": [8]}
    settings["evaluation"] = {"times": 2, "episodes": 2, "final_episodes": 2}
    api.train(**settings, threads=1, out=tmp_path / "alone")

    played, holders = shared.SharedSamplers._played, []

    def joined_later(samplers, orders):
        if len(holders) == 5:
            samplers._start_workers()
            samplers._pool.wait_until_started()
            samplers._available_hands()
            assert all(call.answer() for call in samplers._briefings.values())
        holders.append(len(samplers._parts))
        return played(samplers, orders)

    monkeypatch.setattr(shared.SharedSamplers, "_played", joined_later)
    api.train(**settings, threads=2, out=tmp_path / "shared")
    assert holders[4] == 0 and holders[-1] == 2
    alone, spread = (
        RunFolder(tmp_path / name).checkpoint("latest") for name in ("alone", "shared")
    )
    np.testing.assert_equal(spread["learner"], alone["learner"])
