"""Renders, stores and reads the images on which an estimator trains."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.config.experiment import Experiment
from residual_rl.core.controller import Controller
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.learn.estimating import ImageSet
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint

_TOGETHER = 32
_EVERY = 4
_EXPLORATION = 0.6


def render_set(
    experiment: Experiment,
    count: int,
    purpose: Purpose,
    threads: int,
    on_images: Callable[[int], object],
) -> ImageSet:
    """The base drives from its usual sensors, with noise, so that the set has near misses."""
    experiment = experiment.with_vision(estimator=None)
    vision = experiment.camera_settings()
    controller_spec = experiment.controller_spec(history=0)
    env = experiment.simulate(_TOGETHER, "mujoco", threads)
    random = np.random.default_rng(0)
    known, wanted = (env.spec.observation.indices(n) for n in (vision.known, vision.estimates))
    data = ImageSet(
        np.empty((count, *vision.shape), dtype=np.uint8),
        *(np.empty((count, len(entries)), dtype=np.float32) for entries in (known, wanted)),
    )

    def wander(features: np.ndarray) -> np.ndarray:
        return random.normal(0, _EXPLORATION, (_TOGETHER, controller_spec.residual_size))

    controller = Controller(controller_spec, _TOGETHER, wander)
    done = 0
    for wave in itertools.count():
        seeds = episode_seeds(purpose, 0, wave * _TOGETHER + np.arange(_TOGETHER))
        # Precision matters most early on, before the hand has hold of anything.
        steps = env.spec.episode_steps // (1 + 2 * (wave % 2))
        for running, *_ in itertools.islice(
            play(env, controller, seeds), wave % _EVERY, steps, _EVERY
        ):
            rows = np.flatnonzero(running)[: count - done]
            into = slice(done, done := done + len(rows))
            data.image[into] = env.image()[rows]
            data.known[into] = env.observation[rows][:, known]
            data.truth[into] = env.truth[rows][:, wanted]
            on_images(len(rows))
            if done == count:
                return data
    raise AssertionError("the waves never end")


def _about(experiment: Experiment) -> list[list[str]]:
    vision = experiment.camera_settings()
    return [
        [experiment.settings.name],
        *map(list, (vision.cameras, vision.known, vision.estimates)),
    ]


def write_set(path: Path, data: ImageSet, experiment: Experiment) -> None:
    """Write the images with their entries, and a note of the task and cameras that made them."""
    save_checkpoint(path, {**vars(data), "about": _about(experiment)})


def read_set(path: Path, experiment: Experiment) -> ImageSet:
    """Return what `write_set` wrote. It must be of this experiment's task and cameras."""
    stored = load_checkpoint(path)
    if stored.pop("about", None) != _about(experiment):
        raise UserError(f"{path} holds no images of this task and env.vision; leave out images=")
    return ImageSet(stored["image"], stored["known"], stored["truth"])
