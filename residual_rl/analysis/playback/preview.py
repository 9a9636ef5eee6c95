"""What `check view=true` shows: a task's scene, its start pose and its goals, and its base."""

from typing import Any

import numpy as np

from residual_rl.analysis.playback.clips import Clip, record_clips
from residual_rl.analysis.playback.viewer import Show
from residual_rl.analysis.scoring import Contender
from residual_rl.config.experiment import Experiment
from residual_rl.core.seeds import episode_seeds
from residual_rl.sim.rendering import goal_points

_EPISODES = 200


def preview(experiment: Experiment, engine: str) -> Show:
    """Return a show of many episodes, with all their goals marked."""
    env = experiment.simulate(1, engine, threads=1)
    seeds = episode_seeds("tune", 0, np.arange(_EPISODES))
    base = Contender("base", experiment.base_controller_spec())

    def begin(index: int) -> None:
        env.reset(np.ones(1, dtype=bool), seeds[index : index + 1])

    def clips_of(number: int) -> list[Clip]:
        try:
            return record_clips(env, [base], seeds, number - 1, None)
        except Exception as error:  # a controller that is not yet written must not hide the scene
            begin(number - 1)
            clip = Clip(base.label, env, 0, None)
            clip.capture()
            clip.captions = [f"cannot play: {error}"]
            return [clip]

    goals: list[Any] = []
    for index in range(_EPISODES if env.spec.has_goal else 0):
        begin(index)
        goals.append(goal_points(env))
    points = np.vstack(goals) if goals and goals[0] is not None else None
    return Show(env, clips_of, 1, _EPISODES, points)
