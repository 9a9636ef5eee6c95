"""What a user would build without us: SBX's PPO on EnvPool's FetchPush-v4, over the same base.

It has our randomization, reward and features, and the settings that served our learner best.
EnvPool cannot change a model between episodes, so there are several pools, each with its own block.
"""

import functools
import math
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import envpool
import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.core.controller import Controller

_SIMULATIONS = 64
_POOLS = 8
_HIDDEN = [128, 128]
_LONGEST_DELAY = 2
_NOISE_M = 0.002
_REWARD_SCALE = 0.1
_CONFIG = catalog.task_config("push")
PUSH = Experiment.from_config({**_CONFIG["env"], "arm": "mocap"}, _CONFIG["randomization"])


def _pools(count: int, seed: int) -> list[Any]:
    """Return pools of `count` simulations in all, whose blocks span our frictions and masses."""
    shares = (np.arange(_POOLS) + 0.5) / _POOLS
    terms = PUSH.randomization
    frictions = np.exp(np.interp(shares, [0, 1], np.log(terms["friction"].support)))
    masses = np.interp(shares[3 * np.arange(_POOLS) % _POOLS], [0, 1], terms["mass"].support)
    inside = Path("mujoco", "robotics", "assets")
    shipped = Path(envpool.make_spec("FetchPush-v4").config.base_path, inside)
    pools = []
    with tempfile.TemporaryDirectory() as folder:
        own = Path(folder, inside)
        shutil.copytree(shipped / "fetch", own / "fetch")
        for name in ("stls", "textures"):
            (own / name).symlink_to(shipped / name)
        for number, (friction, mass) in enumerate(zip(frictions, masses, strict=True)):
            rubbing = f'friction="{friction} 0.005 0.0001"'
            model = (shipped / "fetch" / "push.xml").read_text()
            model = model.replace('mass="2000"', f'mass="2000" {rubbing}')  # the table
            model = model.replace('mass="2"', f'mass="{2 * mass}" {rubbing}')
            (own / "fetch" / "push.xml").write_text(model)
            size = {"num_envs": count // _POOLS, "num_threads": 1, "seed": count * (seed + number)}
            pools.append(envpool.make_gymnasium("FetchPush-v4", base_path=folder, **size))
    return pools


class ResidualPush(VecEnv):
    """A batch whose actions are corrections to the base. All its episodes end together."""

    def __init__(self, seed: int, count: int = _SIMULATIONS) -> None:
        controller_spec = PUSH.controller_spec(history=3)
        box = functools.partial(gymnasium.spaces.Box, dtype=np.float32)
        features = box(-np.inf, np.inf, (controller_spec.features.size,))
        super().__init__(count, features, box(-1, 1, (controller_spec.residual_size,)))
        self._pools = _pools(count, _POOLS * seed)
        self._random = np.random.default_rng(seed)
        self._controller = Controller(controller_spec, count)
        self._noisy = PUSH.spec.observation.indices(["grip_position", "object_position"])
        self.centre: Any = None

    def reset(self) -> Any:
        self._controller.reset(np.ones(self.num_envs, dtype=bool))
        self._delays = self._random.integers(_LONGEST_DELAY + 1, size=self.num_envs)
        self._commands = np.zeros((_LONGEST_DELAY + 1, self.num_envs, 4))
        return self._features(np.vstack([_flat(pool.reset()[0]) for pool in self._pools]))

    def step_async(self, actions: Any) -> None:
        command = self._controller.controller_spec.command
        self._commands[1:] = self._commands[:-1]
        decision = self._controller(self._seen, lambda base, _: command(base, actions))
        self._commands[0] = decision.command

    def step_wait(self) -> Any:
        arrived = self._commands[self._delays, np.arange(self.num_envs)]
        for pool, commands in zip(self._pools, np.split(arrived, _POOLS), strict=True):
            pool.send(commands.astype(np.float32))
        results = [pool.recv() for pool in self._pools]
        truth = np.vstack([_flat(result[0]) for result in results])
        ended = np.concatenate([result[3] for result in results])
        features = self._features(truth)
        infos: list[dict[str, Any]] = [{} for _ in ended]
        if ended.all():
            for info, final, won in zip(infos, features, PUSH.task.succeeded(truth), strict=True):
                info |= {"terminal_observation": final, "TimeLimit.truncated": True, "won": won}
            features = self.reset()
        return features, _REWARD_SCALE * PUSH.task.reward_of(truth), ended, infos

    def _features(self, truth: Any) -> Any:
        """Scaled much as our normalizer scales them on push."""
        self._seen = seen = truth.copy()
        seen[:, self._noisy] += self._random.normal(0, _NOISE_M, (len(seen), len(self._noisy)))
        PUSH.task.complete(seen)
        features = self._controller.preview(seen)[0]
        if self.centre is None:
            self.centre = features.mean(axis=0)
        return (features - self.centre) / _CONFIG["normalization_floor"]

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def _unused(self, *arguments: Any, **named: Any) -> Any:
        """The interface asks for these, and no learner here needs them."""

    close = set_attr = env_method = env_is_wrapped = _unused


def _flat(observation: dict[str, Any]) -> Any:
    return np.hstack([observation[name] for name in sorted(observation)])


def learning_curve(seed: int, seconds: float, every: int, episodes: int) -> Any:
    """Yield the seconds, the steps and the held-out success after each `every` steps.

    The seconds include compiling, and leave out imports and the scoring.
    """
    from flax.linen import relu
    from sbx import PPO

    began = time.monotonic()
    env = ResidualPush(seed)
    network = {"net_arch": _HIDDEN, "activation_fn": relu, "log_std_init": math.log(0.35)}
    batches = {"n_steps": 3072 // _SIMULATIONS, "batch_size": 768, "n_epochs": 3}
    returns = {"gamma": 0.98, "gae_lambda": 0.65}
    model = PPO("MlpPolicy", env, 1e-3, **batches, **returns, policy_kwargs=network, seed=seed)
    spent = 0.0
    while spent < seconds:
        model.learn(every, reset_num_timesteps=False)
        spent += time.monotonic() - began
        judge = ResidualPush(10**4, episodes)
        judge.centre = env.centre
        features = judge.reset()
        ended = np.zeros(1, dtype=bool)
        while not ended.all():
            features, _, ended, infos = judge.step(model.predict(features, deterministic=True)[0])
        success = float(np.mean([info["won"] for info in infos]))
        yield {"seconds": spent, "steps": model.num_timesteps, "success": success}
        began = time.monotonic()
