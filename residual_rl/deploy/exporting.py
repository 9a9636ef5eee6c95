"""Turns a run's checkpoint into a bundle."""

import hashlib
import itertools
import json
import math
import tempfile
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.config.experiment import Experiment, open_bundle
from residual_rl.config.run import Run
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds
from residual_rl.deploy.collision.measuring import solids_of
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.starts import share_at_goal
from residual_rl.deploy.tracking import STILL_SHARE, steady_lead
from residual_rl.learn.networks.onnx_export import actor_as_onnx
from residual_rl.robot.rig import TARGETS, Rig
from residual_rl.storage.files import replacing
from residual_rl.storage.manifest import (
    NETWORK,
    Experience,
    Manifest,
    TestVector,
    describe,
    packed,
    test_image,
)

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv

_TEST_EPISODES = 2
_TEST_STEPS = 100
_TEST_NUMBERS = 200_000  # in each episode, or a wide observation would outgrow the manifest


def build_bundle(
    run: Run, checkpoint: str | int, episodes: int, threads: int
) -> tuple[Manifest, bytes]:
    """Return the manifest and the network. Nothing is written."""
    experiment = run.config.experiment
    settings = run.config.settings
    controller_spec, actor, steps = run.network(checkpoint)
    env = experiment.simulate_for_scoring(episodes, settings.engine, threads)
    network = actor_as_onnx(actor)
    manifest = Manifest(
        **json.loads(json.dumps(experiment.to_config())),
        base=settings.base,
        history=settings.history,
        memory=controller_spec.memory,
        pixels=settings.pixels,
        clock=bool(settings.deadline),
        engine=settings.engine,
        checkpoint_steps=steps,
        interface=describe(controller_spec),
        network_sha256=hashlib.sha256(network).hexdigest(),
        experience=_experience(env, controller_spec, actor.act, episodes),
        rig=experiment.task.rig(),
        adaptation=packed(controller_spec.adaptation.state())
        if controller_spec.is_adapted
        else None,
        retuned_params=run.config.record.rival if run.config.record else None,
        share_at_goal=share_at_goal(env),
        solids=solids_of(experiment.task, experiment.task.rig()),
        sources=experiment.source_digests(),
        test_vectors=tuple(
            _test_vector(env, controller_spec, actor.act, n) for n in range(_TEST_EPISODES)
        ),
    )
    return manifest, network


def write_bundle(folder: Path, manifest: Manifest, network: bytes) -> None:
    """Write the manifest and the network, in place of any that the folder has."""
    with replacing(folder / NETWORK) as partial:
        partial.write_bytes(network)
        manifest.write(folder)  # both are on the disk before either takes an older one's place


def check_bundle(experiment: Experiment, manifest: Manifest, network: bytes) -> None:
    """Open a bundle in a scratch folder, as a robot would. Raise a `UserError` if that fails."""
    with tempfile.TemporaryDirectory() as folder:
        experiment.keep_files_in(Path(folder))
        write_bundle(Path(folder), manifest, network)
        try:
            open_bundle(folder)
        except UserError as error:
            cause = str(error).replace(f" {folder}", "").removesuffix(". Export the run again")
            raise UserError(
                f"nothing was written, because {cause}. A base must give the same commands for "
                "the same observations: check it for random numbers, a clock or shared state"
            ) from None


class _Deflection:
    """The furthest that each joint rests from its position command, in simulated episodes.

    A leg gives way under the trunk while it moves, and as far when it stands. So there the
    mean lag counts.
    """

    def __init__(self, env: "BatchEnv") -> None:
        spec = env.spec
        rig = env.task.rig() or Rig(joints=())
        self._env = env
        self._rig = rig
        names = [n for n in spec.action.entries if f"joint_{n}" in spec.observation.entries]
        self._names = [name for name in names if name.startswith("position.")]
        self._commands = spec.action.indices(self._names)
        self._converts = rig.converts and rig.arm is None  # an `arm` bears its own weight
        if self._converts:
            self._names = [f"position.{joint.name}" for joint in rig.joints]
        self._joints = spec.observation.indices(f"joint_{name}" for name in self._names)
        steps = math.ceil(GuardSettings().response_s / spec.control_period_s)
        self.window: deque[tuple[Array, Array]] = deque(maxlen=steps + 1)
        self._largest = np.zeros(len(self._names))

    def add(self, command: Array, truth: Array, running: Array) -> None:
        sent = self._env.memory[TARGETS].copy() if self._converts else command[:, self._commands]
        self.window.append((sent, truth[:, self._joints]))
        if len(self.window) == self.window.maxlen:
            targets, positions = np.array(self.window)[:, :, running].swapaxes(0, 1)
            gap = steady_lead(targets - positions)
            resting = gap * (np.ptp(positions, axis=0) < STILL_SHARE * gap)
            if self._rig.floating:
                resting = np.abs(targets - positions).mean(axis=0)
            self._largest = np.maximum(self._largest, resting.max(axis=0))

    def by_name(self) -> dict[str, float]:
        return dict(zip(self._names, self._largest.tolist(), strict=True))


def _experience(
    env: "BatchEnv", controller_spec: ControllerSpec, actor: Actor, episodes: int
) -> Experience:
    """Play the user's base, with which training began, and the policy, with which it ended."""
    spec = env.spec
    seeds = episode_seeds("normalize", 0, np.arange(episodes))
    images = [element.on(spec.observation) for element in spec.symmetry]
    turns = [element.on(spec.action).linear() for element in spec.symmetry]
    lowest, highest = np.full((2, spec.observation.size), [[np.inf], [-np.inf]])
    largest = np.zeros(spec.action.size)
    deflection = _Deflection(env)
    policies = (controller_spec.as_given(), None), (controller_spec, actor)
    for (which, policy), first in itertools.product(policies, range(0, episodes, env.count)):
        controller = Controller(which, env.count, policy)
        last = spec.idle_action
        deflection.window.clear()
        for running, decision, _ in play(env, controller, seeds[first : first + env.count]):
            deflection.add(decision.command, env.truth, running)
            seen = env.observation[running]
            step = (decision.asked - last)[running]
            seen = np.vstack([seen, *(image(seen) for image in images)])
            step = np.vstack([step, *(turn(step) for turn in turns)])
            lowest = np.minimum(lowest, seen.min(0))
            highest = np.maximum(highest, seen.max(0))
            largest = np.maximum(largest, np.abs(step).max(axis=0))
            last = decision.asked
    return Experience(
        tuple(lowest.tolist()),
        tuple(highest.tolist()),
        tuple(largest.tolist()),
        deflection.by_name(),
    )


def _test_vector(
    env: Environment, controller_spec: ControllerSpec, actor: Actor, number: int
) -> TestVector:
    first = np.arange(env.count) == 0
    env.reset(first, episode_seeds("normalize", 1, np.array([number])))
    controller = Controller(controller_spec, 1, actor)
    observations = []
    commands = []
    for step in range(min(_TEST_STEPS, _TEST_NUMBERS // env.spec.observation.size)):
        observations.append(env.observation[0].round(6))
        commands.append(
            controller(observations[-1][None], image=test_image(controller_spec, step)).command[0]
        )
        if env.step(np.tile(commands[-1], (env.count, 1))).ended[0]:
            break
    return TestVector(np.array(observations).tolist(), np.round(commands, 8).tolist())
