"""Plays a whole rollout on one block of simulations, with no word from the learner meanwhile."""

import collections
import contextlib
import copy
import dataclasses
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import Actor, Controller, ControllerSpec, Decision
from residual_rl.core.environment import Environment, Outcome
from residual_rl.learn.automatic_randomization import AutomaticRandomization
from residual_rl.learn.learner import Learner
from residual_rl.learn.steps import Moments, Steps

_NOBODY = slice(0, 0)


@dataclass(frozen=True)
class Order:
    """All that decides a rollout, beside the policy and the state of the simulations.

    Nothing in a rollout depends on how another row's episodes go, so its rows can be played apart.

    Attributes:
        seeds: shape (steps, batch). Row k is for each simulation's k-th restart in this rollout.
        cuts: shape (batch,), after how many steps the episode under way is cut short, if above 0.
        noise_seed: of the exploration.
        reach: the share of the bound within which the residual is held.
        adr: gives the parameters of new episodes, if their ranges grow.
        looks_ahead: whether the result must have the `upcoming` moment.
    """

    seeds: Array
    cuts: Array
    noise_seed: tuple[int, ...]
    reach: float
    adr: AutomaticRandomization | None
    looks_ahead: bool

    def for_block(self, rows: slice) -> "Order":
        """Return the order for some rows that are a batch of their own."""
        return dataclasses.replace(
            self,
            seeds=self.seeds[:, rows],
            cuts=self.cuts[rows],
            noise_seed=(*self.noise_seed, rows.start),
        )


class Sampler:
    """A batch of simulations with its controller.

    It may play only some of its rows. They keep their places in the batch, as in `play_rows`, and
    so are the same to the last bit.

    Args:
        env: the simulations.
        controller_spec: the base and the bound.
        explorer: a learner, whose exploration gives the residual, or else any actor or none.
    """

    def __init__(
        self, env: Environment, controller_spec: ControllerSpec, explorer: Learner | Actor | None
    ) -> None:
        self.env = env
        self._learner = explorer if isinstance(explorer, Learner) else None
        actor = explorer.explore if isinstance(explorer, Learner) else explorer
        self.controller = Controller(controller_spec, env.count, actor)
        self.controller.forgive_errors()
        self._rows = slice(0, env.count)

    def restart(self, mask: Array, seeds: Array, adr: AutomaticRandomization | None) -> None:
        """Begin new episodes where the (batch,) mask is set, with one seed for each."""
        self.env.reset(mask, seeds, adr.parameters(seeds) if adr else None)
        self.controller.reset(mask)

    def play(self, order: Order, noise: Array) -> Steps:
        """Play a rollout on its rows. `noise` is what each row of the batch carries into it."""
        learner = self._learner
        self.controller.reach = order.reach
        self.env.forget_unstored()  # between any two rollouts, a row may move to another process
        with contextlib.ExitStack() as stack:
            if learner:
                random = np.random.default_rng(order.noise_seed)
                stack.enter_context(learner.exploring(random, noise.copy()))
            steps = self._play(order)
            carried = learner.noise if learner else noise
        return Steps(**steps, noise=carried[self._rows])

    def _play(self, order: Order) -> State:
        env = self.env
        rows = self._rows
        own = self._own()
        restarts = np.zeros(env.count, dtype=np.intp)
        columns: dict[str, list[Array]] = collections.defaultdict(list)
        before = []
        final = []
        for taken in range(1, len(order.seeds) + 1):
            moment, decision, outcome = self._step(own)
            cut = (order.cuts == taken) & (restarts == 0) & own & ~outcome.ended
            before.append(moment[rows])
            for name in ("residual", "command", "jerk"):
                columns[name].append(getattr(decision, name)[rows])
            for name in ("reward", "terminated", "success", "diverged"):
                columns[name].append(getattr(outcome, name)[rows])
            columns["truncated"].append((outcome.truncated | cut)[rows])
            columns["cut"].append(cut[rows])
            ended = outcome.ended | cut
            if ended.any():
                final.append(self._preview()[ended])
                self.restart(ended, order.seeds[restarts[ended], ended], order.adr)
                restarts += ended
                if self._learner:
                    self._learner.start_episodes(ended)
        none = moment[_NOBODY]
        return {
            **{name: np.array(column) for name, column in columns.items()},
            "before": Moments.combined(before, np.array),
            "final": Moments.combined([none, *final], np.concatenate),
            "upcoming": self._preview()[rows] if order.looks_ahead else none,
        }

    def _step(self, own: Array) -> tuple[Moments, Decision, Outcome]:
        """Take a step. An error of the base's ends its episode, as a divergence does."""
        env = self.env
        controller = self.controller
        decision = controller(env.observation, image=controller.look(env))
        moment = self._moment(decision.features, decision.base_action, decision.phase)
        outcome = env.step(decision.command)
        broken = own & decision.broken
        if broken.any():
            outcome = dataclasses.replace(
                outcome,
                truncated=outcome.truncated | (broken & ~outcome.terminated),
                success=outcome.success & ~broken,
                diverged=outcome.diverged | broken,
            )
        return moment, controller.note_sent(decision, outcome.sent), outcome

    def _preview(self) -> Moments:
        controller = self.controller
        return self._moment(*controller.preview(self.env.observation, controller.look(self.env)))

    def _moment(self, features: Array, base_action: Array, phase: Array) -> Moments:
        env = self.env
        parameters = env.parameters.copy()
        return Moments(env.observation, env.truth, parameters, features, base_action, phase)

    def _own(self) -> Array:
        own = np.zeros(self.env.count, dtype=bool)
        own[self._rows] = True
        return own

    def state(self) -> State:
        """Return a copy of the state of the whole batch. Only its own rows are up to date."""
        return {"env": self.env.state(), "controller": copy.deepcopy(self.controller.state())}

    def load_state(self, state: State, rows: slice | None = None) -> None:
        """Go on from the state of the whole batch, and from now on play these rows, or all."""
        self.env.load_state(state["env"])
        self.controller.load_state(state["controller"])
        self._rows = rows or slice(0, self.env.count)
        others = ~self._own()
        self.env.running[others] = False
        self.controller.retire(others)
