"""The rows of `speed.py` that run on other people's environments, beside Stable-Baselines3.

The peer has networks of our size. On Pendulum, its rate, noise and warm-up are RL Baselines3 Zoo's.
"""

import functools
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from scaling import cost, learning, untrained
from stopwatch import Stopwatch, rate, show_ratio

from residual_rl import api
from residual_rl.config.run import Run
from residual_rl.learn.off_policy import OffPolicyLoop
from residual_rl.training.cluster.placement import OnCluster
from residual_rl.training.cluster.workers import ClusterSettings
from residual_rl.training.placement import Placement

_BOUND = 0.5
# Both sides have the sizes that the recipe derives for the lander.
_SIMULATIONS = 32
_ROLLOUT = 8192
_BATCH = 512
_EPOCHS = 4
_GOOD_RETURN = -200.0
_LOOK_EVERY = 500
_PENDULUM_EPISODES = 32
_MOST_STEPS = 20_000


class _OverHeuristic(gymnasium.Wrapper):
    """The windy lander, whose action is a bounded correction to Gymnasium's heuristic."""

    def __init__(self) -> None:
        from outside.lander import control

        super().__init__(gymnasium.make("LunarLander-v3", continuous=True, enable_wind=True))
        self._control = control

    def reset(self, **options: Any) -> Any:
        self._seen, info = self.env.reset(**options)
        return self._seen, info

    def step(self, action: Any) -> Any:
        command = np.clip(self._control(self.env, self._seen) + _BOUND * action, -1.0, 1.0)
        self._seen, *rest = self.env.step(command)
        return self._seen, *rest


def _own_rate(seconds: float) -> float:
    env = _OverHeuristic()
    nothing = np.zeros(2)
    env.reset(seed=0)

    def step() -> None:
        if any(env.step(nothing)[2:4]):
            env.reset()

    return rate(step, 1, seconds)


def _their_lander_rate(seconds: float) -> float:
    """The best of the peer's vector forms, with our sizes of network, rollout and batch."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    rates = []
    policy = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
    here = DummyVecEnv([_OverHeuristic] * _SIMULATIONS)
    for env in (here, SubprocVecEnv([_OverHeuristic] * 8, "fork")):
        sizes = {"n_steps": _ROLLOUT // env.num_envs, "batch_size": _BATCH, "n_epochs": _EPOCHS}
        model = PPO("MlpPolicy", env, policy_kwargs=policy, **sizes)
        learn = functools.partial(model.learn, _ROLLOUT, reset_num_timesteps=False)
        learn()
        rates.append(rate(learn, _ROLLOUT, seconds))
        env.close()
    return max(rates)


def lander(options: Any) -> None:
    """PPO over Gymnasium's LunarLander heuristic, against the peer and the bare environment."""
    torch.set_num_threads(1)
    two = OnCluster(ClusterSettings(), threads=2)
    sizes = {
        "algo.envs": _SIMULATIONS,
        "algo.rollout_steps": _ROLLOUT // _SIMULATIONS,
        "algo.batch_size": _BATCH,
        "algo.epochs": _EPOCHS,
    }
    with untrained("lander", options, **sizes) as path, two.pool:
        jobs = learning(Run.open(path), two, 2), learning(Run.open(path), Placement(), 1)
        rows = []
        for job in jobs:
            job()
        for _ in range(options.repeats):
            ours = [1e6 / cost(job, time.perf_counter, options.stint) for job in jobs]
            rows.append((*ours, _their_lander_rate(options.stint), _own_rate(options.stint)))
    both, one, peer, bare = np.array(rows).T
    for title, pair in (
        ("two cores, against the peer", (both, peer)),
        ("two cores, against one", (both, one)),
        ("one core, against the environment and its controller alone", (one, bare)),
    ):
        show_ratio(f"lander, steps a second on {title}", list(zip(*pair, strict=True)))


def _our_pendulum_seconds(name: str, seed: int, folder: Path) -> float:
    """Seconds of collecting and learning, until an evaluation first reaches the return."""
    with Stopwatch(OffPolicyLoop, "iterate") as watch:
        result = api.train(
            env={"name": "gym", "id": "Pendulum-v1"},
            algo=name,
            seed=seed,
            steps=_MOST_STEPS,
            evaluation={"times": _MOST_STEPS // _LOOK_EVERY, "episodes": _PENDULUM_EPISODES},
            callback=lambda row: row["mean_return"] < _GOOD_RETURN,
            out=tempfile.mkdtemp(dir=folder),
        )
    return watch.seconds if result.steps < _MOST_STEPS else np.inf


def _their_pendulum_seconds(name: str, seed: int) -> float:
    """The same for the peer."""
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.noise import NormalActionNoise

    settings: dict[str, Any] = {"learning_rate": 1e-3, "seed": seed}
    settings["policy_kwargs"] = {"net_arch": [128, 128]}
    if name == "td3":
        settings["learning_starts"] = 1000
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
    model = getattr(stable_baselines3, name.upper())("MlpPolicy", "Pendulum-v1", **settings)
    judge = make_vec_env("Pendulum-v1", _PENDULUM_EPISODES)
    seconds = 0.0
    while model.num_timesteps < _MOST_STEPS:
        started = time.perf_counter()
        model.learn(_LOOK_EVERY, reset_num_timesteps=False)
        seconds += time.perf_counter() - started
        judge.seed(10**6)
        if evaluate_policy(model, judge, _PENDULUM_EPISODES)[0] >= _GOOD_RETURN:
            return seconds
    return np.inf


def pendulum(options: Any) -> None:
    """SAC and TD3 from scratch, to a mean return of -200."""
    for name in ("sac", "td3"):
        pairs = [
            (_our_pendulum_seconds(name, seed, options.out), _their_pendulum_seconds(name, seed))
            for seed in range(options.repeats)
        ]
        show_ratio(f"{name}, seconds to {_GOOD_RETURN:.0f} on Pendulum", pairs, ".1f")
