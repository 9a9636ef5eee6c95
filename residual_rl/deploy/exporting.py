"""Turns a run's checkpoint into a bundle."""

import hashlib
import itertools
import json
from pathlib import Path

import numpy as np

from residual_rl.analysis.scoring import play
from residual_rl.config.run import Run
from residual_rl.core.controller import Actor, Controller, ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.seeds import episode_seeds
from residual_rl.learn.networks.onnx_export import actor_as_onnx
from residual_rl.storage.files import replacing
from residual_rl.storage.manifest import (
    NETWORK,
    Experience,
    Manifest,
    TestVector,
    describe,
    test_image,
)

_TEST_EPISODES, _TEST_STEPS = 2, 100


def build_bundle(
    run: Run, checkpoint: str | int, episodes: int, threads: int
) -> tuple[Manifest, bytes]:
    """Return the manifest and the network. Nothing is written."""
    experiment, settings = run.config.experiment, run.config.settings
    controller_spec, actor, steps = run.network(checkpoint)
    env = experiment.simulate_for_scoring(episodes, settings.engine, threads)
    network = actor_as_onnx(actor)
    manifest = Manifest(
        **json.loads(json.dumps(experiment.to_config())),
        base=settings.base,
        history=settings.history,
        memory=controller_spec.memory,
        pixels=settings.pixels,
        engine=settings.engine,
        checkpoint_steps=steps,
        interface=describe(controller_spec),
        network_sha256=hashlib.sha256(network).hexdigest(),
        experience=_experience(env, controller_spec, actor.act, episodes),
        rig=experiment.task.rig(),
        test_vectors=tuple(
            _test_vector(env, controller_spec, actor.act, n) for n in range(_TEST_EPISODES)
        ),
    )
    return manifest, network


def write_bundle(folder: Path, manifest: Manifest, network: bytes) -> None:
    with replacing(folder / NETWORK) as partial:
        partial.write_bytes(network)
        manifest.write(folder)  # both are on the disk before either takes an older one's place


def _experience(
    env: Environment, controller_spec: ControllerSpec, actor: Actor, episodes: int
) -> Experience:
    """Play the base, with which training began, and the policy, with which it ended."""
    spec, seeds = env.spec, episode_seeds("normalize", 0, np.arange(episodes))
    images = [element.on(spec.observation) for element in spec.symmetry]
    turns = [element.on(spec.action).linear() for element in spec.symmetry]
    lowest, highest = np.full((2, spec.observation.size), [[np.inf], [-np.inf]])
    largest = np.zeros(spec.action.size)
    for policy, first in itertools.product((None, actor), range(0, episodes, env.count)):
        controller, last = Controller(controller_spec, env.count, policy), spec.idle_action
        for running, decision, _ in play(env, controller, seeds[first : first + env.count]):
            seen, step = env.observation[running], (decision.command - last)[running]
            seen = np.vstack([seen, *(image(seen) for image in images)])
            step = np.vstack([step, *(turn(step) for turn in turns)])
            lowest, highest = np.minimum(lowest, seen.min(0)), np.maximum(highest, seen.max(0))
            largest, last = np.maximum(largest, np.abs(step).max(axis=0)), decision.command
    return Experience(*(tuple(values.tolist()) for values in (lowest, highest, largest)))


def _test_vector(
    env: Environment, controller_spec: ControllerSpec, actor: Actor, number: int
) -> TestVector:
    first = np.arange(env.count) == 0
    env.reset(first, episode_seeds("normalize", 1, np.array([number])))
    controller, observations, commands = Controller(controller_spec, 1, actor), [], []
    for step in range(_TEST_STEPS):
        observations.append(env.observation[0].round(6))
        commands.append(
            controller(observations[-1][None], image=test_image(controller_spec, step)).command[0]
        )
        if env.step(np.tile(commands[-1], (env.count, 1))).ended[0]:
            break
    return TestVector(np.array(observations).tolist(), np.round(commands, 8).tolist())
