"""The rows of `speed.py` on more than one core: this machine's workers, and a cluster's."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from outside.conditions import CONDITIONS, PROJECT
from stopwatch import show_ratio, spread

from residual_rl import api
from residual_rl.analysis.playing import Wave, play_rows
from residual_rl.analysis.scoring import score
from residual_rl.analysis.tuning.spaces import ParameterSpace
from residual_rl.analysis.tuning.tuner import Tuner
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.project import Project
from residual_rl.config.run import Run
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.cluster.placement import OnCluster
from residual_rl.training.cluster.workers import ClusterSettings, connected
from residual_rl.training.placement import Placement
from residual_rl.training.trainer import Training

_BATCH = 256
_UNTRAINED: dict[str, Any] = {
    "steps": 0,
    "recipe": "residual",
    "normalization": "none",
    "algo.critic_warmup_steps": 0,
    "evaluation": {"times": 1, "episodes": 1, "final_episodes": 1},
}
_SWING = '''
def swing(observation, pump=1.0, stiffness=10.0, damping=2.0):
    """Swing a pendulum up, and then balance it."""
    upright, sideways, speed = observation
    if upright > 0.9:
        return [-stiffness * sideways - damping * speed]
    return [-pump * speed * (speed**2 / 30 + upright - 1)]
'''
_ESTIMATED_CORES = (16, 128, 1024)
# A job does one piece of work, and returns its steps.
Job = Callable[[], int]


@contextlib.contextmanager
def untrained(name: str, options: Any, **more: Any) -> Iterator[Path]:
    """Yield the folder of a run of no steps, within its project."""
    folder = Path(tempfile.mkdtemp(dir=options.out)).resolve()
    project = folder
    settings: dict[str, Any] = {"env": name}
    if name == "pendulum":
        (folder / "swing.py").write_text(_SWING)
        settings = {"env": {"name": "gym", "id": "Pendulum-v1", "base": "swing.py:swing"}}
    elif name == "lander":
        project = PROJECT
        settings = _as_settings(CONDITIONS[name])
    elif name == "new":
        import pybullet_data

        model = Path(pybullet_data.getDataPath(), "kuka_iiwa", "model.urdf")
        project = api.new(model=model, out=folder / "mine").path
        settings = {"env": "mine"}
    api.train(**settings, **_UNTRAINED, **more, project=project, out=folder / "run")
    with Project(project).active():
        yield folder / "run"


def _as_settings(words: list[str]) -> dict[str, Any]:
    import yaml

    pairs = (word.lstrip("+").split("=") for word in words)
    return {"env.name" if key == "env" else key: yaml.safe_load(text) for key, text in pairs}


def _player(run: Run, placement: Placement, threads: int) -> SharedPlayer:
    """Return a player whose workers, if there are any, have started."""
    config = run.config
    pool = placement.pool
    if pool.size and not pool.has_started:
        placement.player(config, config.experiment, 2).start_workers()
        pool.wait_until_started()
    return SharedPlayer(config.experiment, _BATCH, config.settings.engine, threads, pool)


def searching(run: Run, placement: Placement, threads: int) -> Job:
    """Return a job that plays a generation of a search over the base's parameters."""
    player = _player(run, placement, threads)
    base = run.config.experiment.base_controller_spec()
    tuner = Tuner(base, ParameterSpace(base), _BATCH, 0.25, "tune", 0)
    return _counting(player, lambda: tuner.step(player))


def scoring(run: Run, placement: Placement, threads: int) -> Job:
    """Return a job that scores the base on 512 episodes."""
    player = _player(run, placement, threads)
    base = run.config.experiment.base_controller_spec()
    seeds = episode_seeds("test", 0, np.arange(2 * _BATCH))
    return _counting(player, lambda: score(player, base, None, seeds))


def _counting(player: SharedPlayer, work: Callable[[], object]) -> Job:
    def job() -> int:
        before = player.steps
        work()
        return player.steps - before

    return job


def learning(run: Run, placement: Placement, threads: int) -> Job:
    """Return a job that collects one of the learner's rollouts, and learns from it."""
    _player(run, placement, threads)
    training = Training(run, placement)
    training.learner.threads = threads
    training.learner.anneal(0.0)
    collector = training._collector

    def job() -> int:
        before = collector.steps
        training._loop.iterate(10**9)
        return collector.steps - before

    while placement.pool.size and not collector.samplers._parts:  # type: ignore[attr-defined]
        job()  # until the workers have their simulations
    return job


def cost(job: Job, clock: Callable[[], float], seconds: float) -> float:
    """Return a job's microseconds a step by a clock, over at least that many of its seconds."""
    began = clock()
    steps = 0
    while clock() - began < seconds:
        steps += job()
    return 1e6 * (clock() - began) / steps


def cores(options: Any) -> None:
    """Two cores against one, for searches and scores over a wrapped controller.

    The workers have started, which takes a few seconds more.
    """
    for name in ("pendulum", "new"):
        two = OnCluster(ClusterSettings(), threads=2)
        with untrained(name, options) as path, two.pool:
            run = Run.open(path)
            for kind in (searching, scoring):
                jobs = kind(run, two, 2), kind(run, Placement(), 1)
                for job in jobs:
                    job()
                pairs = [
                    [1e6 / cost(job, time.perf_counter, options.stint) for job in jobs]
                    for _ in range(options.repeats)
                ]
                show_ratio(f"{name}, {kind.__name__}, steps a second on two cores and one", pairs)


def _repeated_share(run: Run, has_actor: bool) -> float:
    """Return the share of a wave's time that a worker spends however few of its rows it plays."""
    config = run.config
    env = config.experiment.simulate(_BATCH, config.settings.engine, threads=1)
    controller_spec = config.experiment.base_controller_spec()
    actor = None
    if has_actor:
        controller_spec, actor, _ = run.policy("latest")
    wave = Wave(controller_spec, actor, episode_seeds("test", 0, np.arange(_BATCH)))
    seconds = []
    for rows in (slice(0, 2), wave.rows):
        began = time.process_time()
        play_rows(env, wave, rows)
        seconds.append(time.process_time() - began)
    return seconds[0] / seconds[1]


def cluster(options: Any) -> None:
    """The main process's share with two of Ray's samplers, and what more cores would give.

    The share is its processor time for a step, over the time that it needs alone. A Ray cluster
    must be running.
    """
    settings = ClusterSettings(samplers=2)
    for name in options.tasks:
        with connected(settings), untrained(name, options, threads=1) as path:
            run = Run.open(path)
            spread_out = OnCluster(settings)
            with spread_out.pool:
                for kind in (searching, learning):
                    jobs = kind(run, spread_out, 1), kind(run, Placement(), 1)
                    _show_share(f"{name}, {kind.__name__}", jobs, run, kind is learning, options)


def _show_share(title: str, jobs: tuple[Job, Job], run: Run, learns: bool, options: Any) -> None:
    shared, alone = jobs
    rows = []
    for job in jobs:
        job()
    for _ in range(options.repeats):
        whole = cost(alone, time.process_time, options.stint)
        began = time.process_time()
        steps = sum(shared() for _ in range(5))
        main = 1e6 * (time.process_time() - began) / steps
        rows.append((whole, main / whole, (1 - main / whole) * _repeated_share(run, learns)))
    wholes, mains, repeats = np.array(rows).T
    main = np.median(mains)
    repeated = np.median(repeats)
    print(
        f"{title}: {spread(wholes, '.1f')} microseconds a step alone. The main process has "
        f"{spread(100 * mains, '.1f')}%, and each worker repeats {spread(100 * repeats, '.1f')}%"
    )
    for blocks in (1, 16):
        gains = [f"{estimated_gain(main, repeated, n, blocks):.1f}" for n in _ESTIMATED_CORES]
        print(f"  estimate for {blocks} blocks on {_ESTIMATED_CORES} cores: {', '.join(gains)}")


def estimated_gain(main: float, repeated: float, workers: int, blocks: int) -> float:
    """Return the speed over that of one core by Amdahl's law. A worker has at least two rows."""
    divided = (1 - main - repeated) / min(workers, blocks * _BATCH // 2)
    return 1 / (main + repeated / min(workers, blocks) + divided)
