"""A task on which the whole recipe takes seconds."""

import contextlib

import pytest

from residual_rl import api
from residual_rl.config.recipe import StageRecord

# The hand must be at its goal after 9 steps, and commands arrive three steps late. A gain that is
# quick enough overshoots, so retuning alone cannot succeed, and a predictor can.
_TASK = {
    "name": "reach",
    "arm": "mocap",
    "episode_steps": 9,
    "default_steps": {"on_policy": 6400, "off_policy": 6400},
    "default_search": {"generations": 18, "population": 32, "episodes": 16},
}
HURRIED = {
    "env": _TASK,
    "randomization": {
        "action_delay": {"low": 3, "high": 3},
        "target_delay": None,
        "target_ramp": None,
        "servo_gain": {"parameter": "gain", "target": "hand", "low": 0.5, "high": 2.0},
    },
    "steps": 1600,
    "algo": {"name": "ppo", "envs": 16, "critic_warmup_steps": 0, "hidden": [16]},
    "evaluation": {"times": 2, "episodes": 64, "final_episodes": 512},
    "threads": 1,
}


def train(out, **changes):
    # test_defence.py has the defence. Here it would trade the predictor's gain for margin.
    undefended = {} if "recipe" in changes else {"stages.margins": False}
    return api.train(**{**HURRIED, **undefended, "out": out, **changes})


@contextlib.contextmanager
def stopped_after_one_stage():
    """The block's training is interrupted as soon as it has stored a stage, and must be."""

    def save_and_stop(record, folder, save=StageRecord.save):
        save(record, folder)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(StageRecord, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            yield
