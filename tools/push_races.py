"""The rows of `speed.py` that set push with the welded hand beside other libraries."""

import contextlib
import functools
import tempfile
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np
from fetch_v4 import make
from scaling import untrained
from stopwatch import Stopwatch, rate, show_ratio

from residual_rl import api
from residual_rl.config.run import Run
from residual_rl.training.pretraining import Pretraining
from residual_rl.training.trainer import Training

_GOAL = 0.9
_LOOK_EVERY = 24_576
_EPISODES = 256
_STEPS = 600_000
# FetchPush-v4 has a welded hand, and only its commands can be delayed.
_PEERS_PUSH = {
    "env": {"name": "push", "arm": "mocap"},
    "randomization.action_delay.high": 2,
    "randomization.target_delay": None,
    "recipe": "residual",
}


def stepping(options: Any) -> None:
    """Steps a second under random actions, against Gymnasium's vector forms and EnvPool."""
    import envpool

    ours = gymnasium.make_vec("ResidualRL/Push-v0", 256, arm="mocap")
    theirs = functools.partial(make, "FetchPush-v4")
    peers = {
        "Gymnasium": gymnasium.vector.AsyncVectorEnv([theirs] * 16, context="fork"),
        "EnvPool": envpool.make_gymnasium("FetchPush-v4", num_envs=64),
    }

    def steps_per_second(env: Any) -> float:
        count = len(env.reset()[0]["observation"])
        actions = np.random.default_rng(0).uniform
        return rate(lambda: env.step(actions(-1, 1, (count, 4)).astype(np.float32)), count)

    for name, env in peers.items():
        pairs = [(steps_per_second(ours), steps_per_second(env)) for _ in range(options.repeats)]
        show_ratio(f"Environment steps a second, against {name}", pairs)
        env.close()


def _our_curve(seed: int, options: Any) -> list[dict[str, float]]:
    """The seconds leave out imports, evaluations and checkpoints, as the peer's do."""
    rows: list[dict[str, float]] = []

    def note(row: dict[str, float]) -> bool:
        seconds = sum(watch.seconds for watch in watches)
        rows.append({"seconds": seconds, "steps": row["steps"], "success": row["success_rate"]})
        return row["success_rate"] < _GOAL

    parts = (Training, "__init__"), (Pretraining, "prepare"), (Training, "_iterate")
    with contextlib.ExitStack() as stack:
        watches = [stack.enter_context(Stopwatch(*part)) for part in parts]
        api.train(
            **_PEERS_PUSH,
            seed=seed,
            steps=_STEPS,
            evaluation={"times": _STEPS // _LOOK_EVERY, "episodes": _EPISODES, "final_episodes": 1},
            callback=note,
            out=tempfile.mkdtemp(dir=options.out),
        )
    return rows


def _seconds_to_goal(name: str, curve: Iterable[dict[str, float]]) -> float:
    for row in curve:
        shown = f"{row['success']:.1%} after {row['seconds']:.1f} s and {row['steps']:,.0f} steps"
        print(f"  {name}: {shown}", flush=True)
        if row["success"] >= _GOAL:
            return row["seconds"]
    return np.inf


def race(options: Any) -> None:
    """Seconds of PPO until 90% of held-out pushes succeed, against SBX on EnvPool."""
    from peer_push import learning_curve

    pairs = []
    for seed in range(options.repeats):
        ours = _seconds_to_goal(f"ours, seed {seed}", _our_curve(seed, options))
        curve = learning_curve(seed, options.seconds, _LOOK_EVERY, _EPISODES)
        pairs.append((_seconds_to_goal(f"the peer, seed {seed}", curve), ours))
    show_ratio("Seconds to 90%, the peer's against ours", pairs, ".1f")


def updates(options: Any) -> None:
    """TD3's updates a second, against Stable-Baselines3's, with equal networks and batches."""
    import torch
    from peer_push import ResidualPush
    from stable_baselines3 import TD3

    plain = {"privileged_critic": False, "symmetry": False, "algo": "td3", "algo.n_step": 3}
    for width in (64, 128):
        network = {"algo.layer_norm": False, "algo.hidden": [width, width]}
        with untrained("push", options, **plain, **network) as path:
            loop = Training(Run.open(path))._loop
        loop._collect(50)
        policy = {"net_arch": [width, width]}
        model = TD3("MlpPolicy", ResidualPush(0), n_steps=3, policy_kwargs=policy).learn(3200)
        pairs = []
        for _ in range(options.repeats):
            theirs = []
            for threads in (2, 1):
                torch.set_num_threads(threads)
                theirs.append(rate(functools.partial(model.train, 16, 256), 16))
            ours = rate(functools.partial(loop.learner.learn_from, loop.replay, 16, True), 16)
            pairs.append((ours, max(theirs)))
        show_ratio(f"TD3 updates a second, two layers of {width}", pairs)
