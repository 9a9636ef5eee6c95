"""Workers that play whole episodes, against one process that plays them all."""

import dataclasses
import os
import threading
import time

import numpy as np
import pytest

from residual_rl import api
from residual_rl.analysis import comparison, comparison_video
from residual_rl.analysis.playing import Noise, Played, Player, Wave, play_rows
from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.workers import shared_player
from residual_rl.analysis.workers.host import Host, without_base
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.process import LocalWorker
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.progress import reporting, warn
from tests.support import experiment, run_config, seeds

CONTROLLER = """
import os
from pathlib import Path

def swing(observation, gain=2.0):
    (Path(__file__).parent / f"seen by {os.getpid()}").touch()
    print("a controller may print")
    return [-gain * observation[2]]
"""
PENDULUM = {"name": "gym", "id": "Pendulum-v1", "episode_steps": 10}


class InThread:
    """A worker without the cost of a process. It dies in the calls that `fatal` numbers."""

    def __init__(self, plays, fatal=()):
        self.host, self.plays, self.fatal = Host(), plays, fatal

    def call(self, method, *arguments):
        if method == "play":
            self.plays.append(arguments[1])
            if len(self.plays) in self.fatal:
                raise EOFError
        return getattr(self.host, method)(*arguments)

    def close(self):
        pass


@pytest.fixture
def at_once(monkeypatch):
    """Workers start after the first wave, and no later share is played in this process."""
    start = Pool.start

    def start_and_wait(pool, *arguments):
        start(pool, *arguments)
        pool.wait_until_started()

    take_back = Pool.take_back
    monkeypatch.setattr(Pool, "take_back", lambda pool: None if pool.ready else take_back(pool))
    monkeypatch.setattr(Pool, "start", start_and_wait)
    monkeypatch.setattr(shared_player, "_WORTH_WORKERS_S", -1.0)


def assert_same(one, other):
    np.testing.assert_equal(one.columns, other.columns)
    np.testing.assert_array_equal(one.lengths, other.lengths)
    for name, steps in one.series.items():
        ran = np.arange(len(steps))[:, None] < one.lengths + (name != "command")
        np.testing.assert_array_equal(steps[ran], other.series[name][ran])


def test_a_wave_is_the_same_to_the_last_bit_however_it_is_divided():
    config = run_config(env="reach")
    one, controller_spec = config.experiment, config.controller_spec()
    actor = config.untrained_actor(controller_spec)
    actor.head.weight.data.normal_()
    wave = Wave(controller_spec, actor.act, seeds(7), traced=True)
    whole = play_rows(one.simulate(7, "mujoco", 1), wave, wave.rows)
    parts = [play_rows(one.simulate(7, "mujoco", 1), wave, r) for r in (slice(0, 1), slice(1, 7))]
    assert whole.columns["residual_size"].all()
    assert_same(Played.joined(parts), whole)


@pytest.mark.parametrize(("workers", "fatal"), [(1, ()), (3, ()), (2, (3, 6)), (1, range(2, 99))])
def test_neither_the_number_of_workers_nor_their_deaths_change_a_result(at_once, workers, fatal):
    one, plays = experiment("gym", {}, id="CartPole-v1", episode_steps=30), []
    controller_spec = one.controller_spec(0)
    noise = Noise(np.random.default_rng(0), np.ones((9, controller_spec.residual_size)))
    waves = [Wave(controller_spec, noise, own, True) for own in np.split(seeds(32), [9, 18, 27])]
    alone = Player(one.simulate(9, "gymnasium", 1))
    with Pool(workers, lambda batch: InThread(plays, fatal)) as pool:
        shared = SharedPlayer(one, 9, "gymnasium", 1, pool)
        for got, wanted in zip(shared.play(waves), alone.play(waves), strict=True):
            assert len(set(wanted.lengths)) > 1
            assert_same(got, wanted)
    assert len(plays) > workers  # more than their trials
    assert shared.steps == alone.steps


def test_a_short_job_and_one_thread_start_no_worker():
    one = experiment("gym", {}, id="Pendulum-v1", episode_steps=5)
    with Pool(2, lambda batch: InThread([])) as pool:
        player = SharedPlayer(one, 4, "gymnasium", 1, pool)
        assert len(list(player.play(player.waves(one.base_controller_spec(), None, seeds(9))))) == 3
        assert not pool.has_started
    assert Pool.local(1).size == 0


def test_a_worker_that_plays_other_episodes_is_not_used(at_once, capsys):
    class Edited(InThread):
        def call(self, method, *arguments):
            answer = super().call(method, *arguments)
            return answer and dataclasses.replace(answer, columns={"returns": answer.lengths})

    one, plays = experiment("gym", {}, id="Pendulum-v1", episode_steps=5), []
    with Pool(1, lambda batch: Edited(plays)) as pool:
        player = SharedPlayer(one, 4, "gymnasium", 1, pool)
        list(player.play(player.waves(one.base_controller_spec(), None, seeds(12))))
    assert len(plays) == 1
    assert "in this process alone" in capsys.readouterr().out


def test_a_killed_process_loses_nothing_and_none_outlives_its_pool(at_once):
    one, hired = experiment("reach"), []

    def hire(batch):
        hired.append(LocalWorker(batch))
        return hired[-1]

    given = one.base_controller_spec()
    halved = {name: value / 2 for name, value in given.base_params.items()}
    alone = Player(one.simulate(2, "mujoco", 1))
    waves = alone.waves(given.adapted(Adaptation(halved)), None, seeds(4))
    with Pool(1, hire) as pool:
        shared = SharedPlayer(one, 2, "mujoco", 1, pool)
        before = list(shared.play(waves))
        assert pool.ready == 1
        hired[0]._process.kill()
        after = list(shared.play(waves))
    for first, second, wanted in zip(before, after, alone.play(waves), strict=True):
        assert_same(first, wanted)
        assert_same(second, wanted)
    assert all(worker._process.poll() is not None for worker in hired)


def test_a_projects_controller_is_tuned_in_another_process_with_the_same_result(at_once, tmp_path):
    (tmp_path / "mine.py").write_text(CONTROLLER)
    settings = {"env": {**PENDULUM, "base": "mine.py:swing"}, "project": tmp_path, "episodes": 8}
    settings["search"] = {"generations": 3, "population": 4, "episodes": 2}
    alone = api.tune(**settings, threads=1, out=tmp_path / "alone.yaml")
    assert [file.name for file in tmp_path.glob("seen*")] == [f"seen by {os.getpid()}"]
    shared = api.tune(**settings, threads=2, out=tmp_path / "shared.yaml")
    assert len(list(tmp_path.glob("seen*"))) == 2
    assert shared.params.gain == alone.params.gain
    assert shared.after.mean_return == alone.after.mean_return


def test_an_error_in_a_worker_is_raised_here(at_once):
    one, plays = experiment("gym", {}, id="Pendulum-v1", episode_steps=5), []
    controller_spec = one.controller_spec(0)
    waves = [Wave(controller_spec, actor, seeds(4)) for actor in (None, np.linalg.inv)]
    with Pool(1, lambda batch: InThread(plays)) as pool, pytest.raises(np.linalg.LinAlgError):
        list(SharedPlayer(one, 4, "gymnasium", 1, pool).play(waves))
    assert len(plays) > 1


def describe(env, contenders):
    warn("a warning")
    specs = [one.controller_spec for one in contenders.values()]
    bases = [spec.base.__name__ for spec in specs]
    return env.count, bases, specs[0] is specs[1], threading.current_thread().name


@pytest.mark.parametrize("fate", ["is done", "kills its worker", "finds no worker"])
def test_an_errand_gives_one_result_and_one_warning_wherever_it_is_done(at_once, fate):
    class Mortal(InThread):
        def call(self, method, *arguments):
            if (method, fate) in [("run_errand", "kills its worker"), ("hold", "finds no worker")]:
                raise EOFError
            return super().call(method, *arguments)

    one = experiment("reach", episode_steps=3)
    base = one.base_controller_spec()
    specs = {"base": base, "same": base, "none": without_base(base)}
    contenders = {key: Contender(key, spec) for key, spec in specs.items()}
    with reporting(shown=False) as warnings, Pool(1, lambda batch: Mortal([])) as pool:
        SharedPlayer(one, 2, "mujoco", 1, pool).start_workers()  # with another batch
        finish = SharedPlayer(one, 5, "mujoco", 1, pool).begin_errand(describe, contenders)
        while pool._errands and pool.ready:
            time.sleep(0.01)
        *result, thread = finish()
    assert result == [5, [one.base.__name__] * 2 + ["NoBase"], True]
    assert (thread != threading.current_thread().name) == (fate == "is done")
    assert warnings == ["a warning"]


def test_a_workers_video_equals_that_of_this_process(opengl, at_once, monkeypatch, tmp_path):
    settings = {"env": "reach", "episodes": 8, "sweep_episodes": 2, "margin_episodes": 0}
    settings["video"] = {"episodes": 1, "seconds": 0.3}
    api.compare(**settings, threads=1, out=tmp_path / "alone")
    monkeypatch.setattr(comparison, "_WORTH_FILMING_APART_S", 0.0)
    monkeypatch.setattr(comparison_video, "open_renderer", None)  # so this process cannot film
    monkeypatch.setattr(Pool, "take_back_errand", lambda pool, call: False)
    api.compare(**settings, threads=2, out=tmp_path / "apart")
    for name in ("comparison.mp4", "verdict.json"):
        assert (tmp_path / "apart" / name).read_bytes() == (tmp_path / "alone" / name).read_bytes()
