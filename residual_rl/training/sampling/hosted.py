"""The blocks of simulations that a worker holds for the learner, with a copy of the policy."""

import copy
import pickle
from dataclasses import dataclass
from typing import Any, cast

import torch

from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.layout import Layout
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.deadline import Deadline
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.sampler import Order, Sampler
from residual_rl.learn.steps import Steps


@dataclass(frozen=True)
class Blueprint:
    """All that a worker needs to play a run's rollouts.

    Attributes:
        controller_spec: without its base, which is the user's code. `has_base` says if it had one.
        algo, parameters, privileged, floor: those of the learner.
        worth: of success, for the `Deadline`, if there is one.
    """

    payload: WorkerPayload
    engine: str
    controller_spec: ControllerSpec
    has_base: bool
    algo: Any
    parameters: Layout
    privileged: bool
    floor: float
    worth: float | None

    def build(self) -> "HostedSamplers":
        """Return what `Host.keep` keeps."""
        return HostedSamplers(self)


def with_deadline(env: Environment, worth: float | None) -> Environment:
    """Return the simulations behind a `Deadline` of that worth, or as they are for None."""
    return env if worth is None else cast(Environment, Deadline(env, worth))


class HostedSamplers:
    """Holds some rows of some blocks. A learner that never learns gives the exploration."""

    def __init__(self, blueprint: Blueprint) -> None:
        torch.set_num_threads(1)
        self._blueprint = blueprint
        self._controller_spec = copy.copy(blueprint.controller_spec)
        if blueprint.has_base:
            with blueprint.payload.opened() as experiment:
                self._controller_spec.base = experiment.base
        inputs = Inputs(self._controller_spec, blueprint.parameters, blueprint.privileged, False)
        kind = learner_type(blueprint.algo.name)
        self._learner = kind(blueprint.algo, inputs, blueprint.floor, seed=0)
        self._blocks: dict[int, Sampler] = {}

    def load(self, block: int, count: int, state: State, rows: slice) -> bool:
        """Take over some rows of a block of `count` simulations, from the whole block's state."""
        if block not in self._blocks:
            with self._blueprint.payload.opened() as experiment:
                env = experiment.simulate(count, self._blueprint.engine, threads=1)
            judged = with_deadline(env, self._blueprint.worth)
            self._blocks[block] = Sampler(judged, self._controller_spec, self._learner)
        self._blocks[block].load_state(state, rows)
        return True

    def play(self, block: int, policy: bytes, order: Order, noise: Array) -> Steps:
        """Play a rollout with the pickled `Learner.policy_state` of our own parent."""
        self._learner.load_policy_state(pickle.loads(policy))
        return self._blocks[block].play(order, noise)

    def state(self, block: int) -> State:
        """Return a block's state, in which the rows that it has taken over are up to date."""
        return self._blocks[block].state()
