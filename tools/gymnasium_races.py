"""The parts of `speed.py` that run on other people's environments, beside Stable-Baselines3.

The peer has networks of our size. On Pendulum, its rate, noise and warm-up are RL Baselines3 Zoo's.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from outside.conditions import CONDITIONS, PROJECT
from stopwatch import REPEATS, Stopwatch, rate, show_ratio
from user_commands import run_command

from residual_rl import api
from residual_rl.learn.off_policy import OffPolicyLoop

_LANDER_STEPS, _BOUND = 65_536, 0.5
_GOOD_RETURN, _LOOK_EVERY, _PENDULUM_EPISODES, _MOST_STEPS = -200.0, 500, 32, 20_000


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
        command = np.clip(self._control(self._seen) + _BOUND * action, -1.0, 1.0)
        self._seen, *rest = self.env.step(command)
        return self._seen, *rest


def _own_rate() -> float:
    env, nothing = _OverHeuristic(), np.zeros(2)
    env.reset(seed=0)

    def step() -> None:
        if any(env.step(nothing)[2:4]):
            env.reset()

    return rate(step, 1, seconds=4.0)


def _our_lander_rate(threads: int, folder: Path) -> float:
    """Steps a second of the recipe's residual stage, between two of its evaluations."""
    out = Path(tempfile.mkdtemp(dir=folder))
    words = f"steps={2 * _LANDER_STEPS} stages.trim=false threads={threads} evaluation.times=2"
    words += " evaluation.episodes=1 evaluation.final_episodes=1"
    run_command("train", *CONDITIONS["lander"], *words.split(), f"out={out}", project=PROJECT)
    rows = np.genfromtxt(out / "metrics.csv", delimiter=",", names=True)[-2:]
    return float(np.diff(rows["steps"])[0] / np.diff(rows["seconds"])[0])


def _their_lander_rate() -> float:
    """The best of the peer's vector forms, with our sizes of network, rollout and batch."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

    rates = []
    policy = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
    for env in (DummyVecEnv([_OverHeuristic] * 32), SubprocVecEnv([_OverHeuristic] * 8, "fork")):
        sizes = {"n_steps": 8192 // env.num_envs, "batch_size": 512, "n_epochs": 4}
        model, started = PPO("MlpPolicy", env, policy_kwargs=policy, **sizes), time.perf_counter()
        model.learn(_LANDER_STEPS // 2)
        rates.append(model.num_timesteps / (time.perf_counter() - started))
        env.close()
    return max(rates)


def outside(options: Any) -> None:
    """PPO over Gymnasium's LunarLander heuristic, against the bare environment and the peer."""
    torch.set_num_threads(1)
    cores = len(os.sched_getaffinity(0))
    rows = [
        (*(_our_lander_rate(n, options.out) for n in (1, cores)), _own_rate(), _their_lander_rate())
        for _ in REPEATS
    ]
    show_ratio("One core, against the environment alone", [(row[0], row[2]) for row in rows])
    show_ratio("Every core, against it on every core", [(row[1], cores * row[2]) for row in rows])
    show_ratio("Every core, against the peer", [(row[1], row[3]) for row in rows])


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
    judge, seconds = make_vec_env("Pendulum-v1", _PENDULUM_EPISODES), 0.0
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
            for seed in REPEATS
        ]
        show_ratio(f"{name}, seconds to {_GOOD_RETURN:.0f} on Pendulum", pairs, ".1f")
