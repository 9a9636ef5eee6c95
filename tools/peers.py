"""Train each learner from scratch beside its peer in Stable-Baselines3, with the same settings.

Example: pip install stable-baselines3 sb3-contrib && python tools/peers.py ppo sac --out runs/peers

Both are scored on the same episodes, with their last policy. Finished runs are kept.
"""

import argparse
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from user_commands import run_once

import residual_rl

SEEDS = (0, 1, 2)
EPISODES = 40
HIDDEN = [64, 64]
STD = 0.5
OURS = (
    "recipe=residual "
    "normalization=none evaluation.times=1 evaluation.episodes=1 evaluation.final_episodes=1 "
    "threads=1 algo.hidden=[64,64] algo.layer_norm=false algo.reward_scale=1 "
    "algo.schedules.learning_rate=null algo.critic_learning_rate=1e-3"
)
_ON = f"algo.discount=0.9 algo.gae_lambda=0.95 algo.initial_std={STD} algo.critic_warmup_steps=0"
_THEIR_ON = {"gamma": 0.9, "gae_lambda": 0.95}
_STEPPED = "algo.actor_learning_rate=1e-3 algo.max_gradient_norm=0.5"
_BATCHES = "algo.rollout_steps=128 algo.batch_size=256 algo.epochs=10"
_THEIR_BATCHES = {**_THEIR_ON, "n_steps": 128, "batch_size": 256}
_OFF = "algo.discount=0.98 algo.n_step=1 algo.batch_size=128 algo.target_rate=0.02"
_OFF += " algo.critic_warmup_steps=1000 algo.max_gradient_norm=1e9"
_THEIR_OFF = {"gamma": 0.98, "batch_size": 128, "tau": 0.02, "learning_starts": 1000}
_CLIMBS = f"{_OFF} algo.actor_learning_rate=1e-3 algo.actor_l2=0 algo.updates_per_step=0.5"
_NOISY = f"{_CLIMBS} algo.noise=gaussian algo.noise_std=0.3 algo.critic_l2=0"
_THEIR_CLIMBS = {**_THEIR_OFF, "gradient_steps": 2}


@dataclass(frozen=True)
class Match:
    steps: int
    envs: int
    ours: str
    theirs: dict[str, Any]
    env: str = "Pendulum-v1"


MATCHES = {
    "ppo": Match(100_000, 16, f"{_ON} {_STEPPED} {_BATCHES} algo.max_kl=99", _THEIR_BATCHES),
    "recurrent_ppo": Match(
        50_000,
        16,
        f"{_ON} {_STEPPED} {_BATCHES} algo.max_kl=99 algo.recurrent=lstm algo.rollout_steps=32",
        {**_THEIR_BATCHES, "n_steps": 32},
    ),
    "trpo": Match(
        100_000, 16, f"{_ON} {_BATCHES}", {**_THEIR_BATCHES, "target_kl": 0.02, "cg_max_steps": 10}
    ),
    "a2c": Match(
        200_000,
        16,
        f"{_ON} {_STEPPED} algo.rollout_steps=8",
        {**_THEIR_ON, "n_steps": 8, "use_rms_prop": False, "normalize_advantage": True},
    ),
    "ddpg": Match(12_000, 4, _NOISY, _THEIR_CLIMBS),
    "td3": Match(
        12_000, 4, _NOISY, {**_THEIR_CLIMBS, "target_policy_noise": 0.1, "target_noise_clip": 0.3}
    ),
    "sac": Match(
        12_000,
        4,
        f"{_CLIMBS} algo.initial_temperature=1 algo.target_entropy=-1 algo.initial_std=1",
        _THEIR_CLIMBS,
    ),
    "dqn": Match(
        50_000,
        8,
        f"{_OFF} algo.updates_per_step=0.125 algo.double=false algo.dueling=false "
        "algo.schedules.exploration={start:1,end:0.05,over:0.3}",
        {**_THEIR_OFF, "train_freq": 1, "target_update_interval": 8, "exploration_fraction": 0.3},
        "CartPole-v1",
    ),
}


class _Theirs:
    def __init__(self, model: Any) -> None:
        self._model = model

    def reset(self) -> None:
        self._memory = None

    def __call__(self, seen: Any) -> Any:
        action, self._memory = self._model.predict(seen, self._memory, deterministic=True)
        return action


def mean_return(env: gymnasium.Env, act: residual_rl.Policy | _Theirs) -> float:
    total = 0.0
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=10**6 + seed)
        over = False
        act.reset()
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total = total + float(reward)
            over = terminated or truncated
    return total / EPISODES


def ours(name: str, match: Match, seed: int, out: Path) -> float:
    words = f"+env=gym env.id={match.env} algo={name.removeprefix('recurrent_')} seed={seed}"
    words += f" algo.envs={match.envs} steps={match.steps} {OURS} {match.ours}"
    run = run_once("train", out / f"{name}_{seed}", *words.split())
    return mean_return(gymnasium.make(match.env), residual_rl.load(run, "latest"))


def theirs(name: str, match: Match, seed: int, out: Path) -> float:
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    def make() -> gymnasium.Env:
        env = gymnasium.make(match.env)
        one = np.float32(1)
        return env if name == "dqn" else gymnasium.wrappers.RescaleAction(env, -one, one)

    policy = {"net_arch": HIDDEN, "activation_fn": torch.nn.ReLU}
    settings = dict(match.theirs)
    if "gae_lambda" in settings:
        policy["log_std_init"] = math.log(STD)
    if name in ("ddpg", "td3"):
        settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
    if name == "recurrent_ppo":
        kind = sb3_contrib.RecurrentPPO
        network = "MlpLstmPolicy"
        policy["lstm_hidden_size"] = 64
    else:
        library = sb3_contrib if name == "trpo" else stable_baselines3
        kind = getattr(library, name.upper())
        network = "MlpPolicy"
    model = kind(
        network,
        make_vec_env(make, match.envs, seed),
        1e-3,
        policy_kwargs=policy,
        seed=seed,
        **settings,
    )
    return mean_return(make(), _Theirs(model.learn(match.steps)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="+", choices=MATCHES)
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    for learner in options.learners:
        chosen = MATCHES[learner]
        cells = []
        for side in (ours, theirs):
            file = options.out / f"{learner}_{side.__name__}.json"
            if not file.exists():
                file.write_text(json.dumps([side(learner, chosen, s, options.out) for s in SEEDS]))
            cells.append(", ".join(f"{value:.0f}" for value in json.loads(file.read_text())))
        print(
            f"| `{learner}` | {chosen.env} | {chosen.steps:,} | {' | '.join(cells)} |", flush=True
        )
