"""What a user would build without us: Stable-Baselines3 on FetchPush-v4, over the same base.

It has push's randomization, reward and features, and the settings that served our learners best.
`speed.py` uses it.
"""

import collections
import copy
import functools
import math
import time
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch
from fetch_v4 import make
from stable_baselines3 import PPO, TD3
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper

from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.core.controller import Controller

PROCESSES, HIDDEN, LOOKS = 16, [128, 128], 8
_CONFIG = catalog.task_config("push")
_CONFIG["randomization"]["action_delay"]["high"] = 2
PUSH = Experiment.from_config({**_CONFIG["env"], "arm": "mocap"}, _CONFIG["randomization"])


class RandomizedPush(gymnasium.Wrapper):
    def __init__(self) -> None:
        super().__init__(gymnasium.wrappers.FlattenObservation(make("FetchPush-v4")))
        self._model = self.env.get_wrapper_attr("model")
        self._block = self._model.body("object0")
        self._mass, self._inertia = self._block.mass.copy(), self._block.inertia.copy()
        self._noisy = PUSH.spec.observation.indices(["grip_position", "object_position"])

    def reset(self, **options: Any) -> Any:
        observation, info = self.env.reset(**options)
        terms, random = PUSH.randomization, self.np_random
        friction = np.exp(random.uniform(*np.log(terms["friction"].support)))
        for body in (self._block, self._model.body("table0")):
            self._model.geom_friction[body.geomadr, 0] = friction
        heavier = random.uniform(*terms["mass"].support)
        self._block.mass, self._block.inertia = heavier * self._mass, heavier * self._inertia
        weld = self._model.eq_data.copy()  # the task has set it, and this would undo that
        mujoco.mj_setConst(self._model, mujoco.MjData(self._model))
        self._model.eq_data[...] = weld
        delay = random.integers(int(terms["action_delay"].support[1]) + 1)
        self._on_their_way = collections.deque([np.zeros(4)] * delay)
        return self._sensed(observation), info

    def step(self, action: Any) -> Any:
        self._on_their_way.append(action)
        observation, _, *rest = self.env.step(self._on_their_way.popleft())
        return self._sensed(observation), 0.1 * PUSH.task.reward_of(observation[None])[0], *rest

    def _sensed(self, truth: Any) -> Any:
        seen = truth.copy()
        seen[self._noisy] += self.np_random.normal(0, 0.002, len(self._noisy))
        PUSH.task.complete(seen[None])
        return seen


class Residual(VecEnvWrapper):
    """The base runs once for the whole batch, which is quicker than in each process."""

    def __init__(self, seed: int, history: int = 3) -> None:
        controller_spec = PUSH.controller_spec(history)
        make("FetchPush-v4").close()  # so that its imports are done once, before the fork
        box = functools.partial(gymnasium.spaces.Box, dtype=np.float32)
        spaces = (
            box(-np.inf, np.inf, (controller_spec.features.size,)),
            box(-1, 1, (controller_spec.residual_size,)),
        )
        super().__init__(SubprocVecEnv([RandomizedPush] * PROCESSES, "fork"), *spaces)
        self.venv.seed(seed)
        self._controller, self._centre = Controller(controller_spec, PROCESSES), None

    def reset(self) -> Any:
        self._controller.reset(np.ones(PROCESSES, dtype=bool))
        return self._features(self.venv.reset())

    def step_async(self, residual: Any) -> None:
        command = self._controller.controller_spec.command
        sent = self._controller(self._seen, lambda base, _: command(base, residual)).command
        self.venv.step_async(sent)

    def step_wait(self) -> Any:
        seen, rewards, ended, infos = self.venv.step_wait()
        if ended.any():  # they all end together
            finals = self._features(np.array([info["terminal_observation"] for info in infos]))
            for info, final in zip(infos, finals, strict=True):
                info["terminal_observation"] = final
            self._controller.reset(ended)
        return self._features(seen), rewards, ended, infos

    def _features(self, seen: Any) -> Any:
        """Scaled much as our normalizer scales them on push."""
        self._seen, features = seen, self._controller.preview(seen)[0]
        self._centre = features.mean(axis=0) if self._centre is None else self._centre
        return (features - self._centre) / _CONFIG["normalization_floor"]


def make_model(name: str, env: Residual, seed: int, hidden: list[int] = HIDDEN) -> Any:
    policy: dict[str, Any] = {"net_arch": hidden, "activation_fn": torch.nn.ReLU}
    if name == "ppo":
        policy["log_std_init"] = math.log(0.35)
        batches = {"n_steps": 3072 // PROCESSES, "batch_size": 768, "n_epochs": 3}
        returns = {"gamma": 0.98, "gae_lambda": 0.65}
        return PPO("MlpPolicy", env, 1e-3, **batches, **returns, policy_kwargs=policy, seed=seed)
    noise = NormalActionNoise(np.zeros(3), np.full(3, 0.3))
    updates = {"learning_starts": 5000, "gradient_steps": 2, "tau": 0.02, "n_steps": 3}
    return TD3(
        "MlpPolicy",
        env,
        5e-4,
        **updates,
        gamma=0.96,
        action_noise=noise,
        policy_kwargs=policy,
        seed=seed,
    )


def success(env: Residual, act: Any, episodes: int) -> float:
    env.venv.seed(10**6)
    features, successes = env.reset(), list[float]()
    while len(successes) < episodes:
        features, _, ended, infos = env.step(act(features))
        successes += [info["is_success"] for info in infos if ended.all()]
    return float(np.mean(successes))


def learning_curve(name: str, seed: int, seconds: float, episodes: int) -> list[dict[str, float]]:
    """Train for this long, and then score `LOOKS` policies from along the way."""
    started, kept = time.monotonic(), list[tuple[float, int, Any]]()
    model = make_model(name, env := Residual(seed), seed)

    def goes_on(*_: Any) -> bool:
        if (now := time.monotonic() - started) > seconds * (len(kept) + 1) / LOOKS:
            kept.append((now, model.num_timesteps, copy.deepcopy(model.policy.state_dict())))
        return len(kept) < LOOKS

    model.learn(10**9, goes_on)
    rows = []
    for now, steps, weights in kept:
        model.policy.load_state_dict(weights)
        rate = success(env, lambda seen: model.predict(seen, deterministic=True)[0], episodes)
        rows.append({"seconds": now, "steps": steps, "success": rate})
    env.close()
    return rows
