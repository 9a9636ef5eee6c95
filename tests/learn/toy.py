"""A point on a line that should reach a goal. Simple enough to work through by hand."""

import copy
from enum import IntEnum

import numpy as np
import torch

from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Outcome
from residual_rl.core.layout import Field, Layout
from residual_rl.core.seeds import Draws
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import Mirror
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.collector import Collector, Penalties
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.off_policy import OffPolicyLoop
from residual_rl.learn.on_policy import OnPolicyLoop
from residual_rl.learn.samplers import Samplers
from tests.support import run_config

SPEC = TaskSpec(
    observation=Layout([Field("achieved_goal"), Field("desired_goal")]),
    action=Layout([Field("move")]),
    action_low=-np.ones(1),
    action_high=np.ones(1),
    control_period_s=1.0,
    episode_steps=3,
    symmetry=(Mirror(negate=("*_goal", "move")),),
)
NO_PENALTIES = Penalties(size=0.0, jerk=0.0)


class Phase(IntEnum):
    GO = 0
    DONE = 1


class Halfway(BasePolicy):
    """Covers half the distance in each step, and stops for good once it has been within 0.05."""

    phases = Phase

    def act(self, observation):
        error = observation[:, 1:] - observation[:, :1]
        self.switch(Phase.GO, Phase.DONE, np.abs(error[:, 0]) < 0.05)
        return 0.5 * error * (self.phase == Phase.GO)[:, None]


CONTROLLER_SPEC = ControllerSpec(SPEC, Halfway, {}, {"move": 0.5}, history=1)


class Line:
    spec = SPEC
    parameter_layout = Layout([])

    def __init__(self, count, goal=None, terminates=False):
        self.count, self._goal, self._terminates = count, goal, terminates
        self.observation = self.truth = np.zeros((count, 2))
        self.parameters, self._steps = np.zeros((count, 0)), np.zeros(count)

    def reset(self, mask, seeds, parameters=None):
        self.observation = self.truth = self.truth.copy()
        self.truth[mask, 0], self._steps[mask] = 0, 0
        self.truth[mask, 1] = self._goal or Draws(seeds).uniform("goal", 1, -1, 1)[:, 0]

    def step(self, command):
        self.observation = self.truth = self.truth + np.pad(command, ((0, 0), (0, 1)))
        self._steps += 1
        ended, never = self._steps == 3, np.zeros(self.count, dtype=bool)
        ends = (ended, never) if self._terminates else (never, ended)
        return Outcome(self.reward(self.truth), *ends, never, never)

    def forget_unstored(self):
        pass

    def reward(self, truth):
        return -np.abs(truth[:, 0] - truth[:, 1])


def loop(
    algo,
    env,
    explore=True,
    symmetric=True,
    penalties=NO_PENALTIES,
    controller_spec=CONTROLLER_SPEC,
    **settings,
):
    unread = {"demos": "unread"} if algo in ("gail", "ppod") or "demo_share" in settings else {}
    config = run_config(algo, algo_settings={"envs": env.count, **settings}, **unread)
    controller_spec, run = copy.copy(controller_spec), config.settings
    controller_spec.memory = config.algo.memory
    inputs = Inputs(
        controller_spec, env.parameter_layout, run.privileged_critic, symmetric and run.symmetry
    )
    learner = learner_type(config.algo.name)(config.algo, inputs, floor=0.01, seed=0)
    learner.anneal(0.0)
    collector = Collector(
        Samplers([env], controller_spec, learner if explore else None), "train", 0
    )
    kind = OnPolicyLoop if learner.family == "on_policy" else OffPolicyLoop
    return kind(learner, collector, penalties, True)


def weights(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach().clone()
