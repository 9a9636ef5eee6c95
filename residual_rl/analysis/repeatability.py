"""A quick test of what every paired comparison rests on: that an episode can be played again."""

import contextlib
import inspect
import itertools
import pickle
import random
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.config import references
from residual_rl.config.experiment import Experiment
from residual_rl.config.provenance import base_commands, differing
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds

_EPISODES = 8
_REPLAYED_ALONE = 2
_MOST_STEPS = 300
_MOST_NUMBERS = 2_000_000
_SLOW_REPLAY_S = 2.5  # only a controller that reads a clock is made to wait
_TOLERANCE = 1e-5
_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "clock_gettime", "now", "utcnow")


def require_repeatable(experiment: Experiment, engine: str) -> Array | None:
    """Raise `UserError` unless a seed decides an episode, and its observations the base's commands.

    Returns:
        The (steps, entries) observations of an episode of the base. A shipped task with a shipped
        base is not tested, and gives None.
    """
    settings = experiment.settings
    own_code = references.own_reference(settings.task) or references.own_reference(settings.base)
    if not (own_code or experiment.files or experiment.spec.codec):
        return None
    test = RepeatTest(experiment, engine)
    fault = test.fault()
    if fault is not None:
        raise UserError(f"no fair comparison is possible, because {fault}")
    return test.observations(0)


@dataclass(frozen=True)
class _Played:
    """Arrays of (steps, episodes, ...). `readings` are the observation and then the reward."""

    readings: Array
    commands: Array
    ran: Array


class RepeatTest:
    """Plays a few episodes of the base, and then replays the base and the task each on its own."""

    def __init__(self, experiment: Experiment, engine: str) -> None:
        self._experiment = experiment
        self._base = experiment.base_controller_spec()
        self._env = experiment.simulate(_EPISODES, engine, 1)
        self._seeds = episode_seeds("tune", 0, np.arange(_EPISODES))
        self._steps = min(_MOST_STEPS, _MOST_NUMBERS // self._env.observation.size)
        self._played = self._play(self._seeds, None)

    def observations(self, episode: int) -> Array:
        """Return what the base was shown in one episode, shape (steps, entries)."""
        return self._played.readings[self._played.ran[:, episode], episode, :-1]

    def fault(self) -> str | None:
        """Return what does not repeat, with advice, or None if all does."""
        return self._base_fault() or self._task_fault()

    def _play(self, seeds: Array, commands: Array | None) -> _Played:
        """Play the base, or else (steps, episodes, entries) commands."""
        env = self._env
        controller = Controller(self._base, _EPISODES)
        running = np.ones(_EPISODES, dtype=bool)
        reward = np.zeros(_EPISODES)
        env.reset(running, seeds)
        rows = []
        for step in range(self._steps if commands is None else len(commands)):
            controller.retire(~running)
            command = controller(env.observation).command if commands is None else commands[step]
            rows.append((np.column_stack([env.observation, reward]), command, running))
            if not running.any():
                break
            outcome = env.step(command)
            reward = outcome.reward
            running = running & ~outcome.ended
        return _Played(*map(np.array, zip(*rows, strict=True)))

    def _task_fault(self) -> str | None:
        """The other order shows what one simulation or episode leaves behind for another."""
        first = self._played
        # A pixel may differ between two places in a batch's picture, and an estimate with it.
        order = slice(None, None, 1 if self._env.estimates else -1)
        again = self._play(self._seeds[order], first.commands[:, order])
        steps = len(again.readings)
        is_alike = np.isclose(
            first.readings[:steps], again.readings[:, order], _TOLERANCE, _TOLERANCE, equal_nan=True
        )
        if is_alike.all():
            return None
        step, _, entry = np.argwhere(~is_alike)[0]
        spec = self._experiment.spec
        name = [*spec.observation.entries, "reward"][entry]
        if spec.codec is None:
            advice = "Take random numbers from `draws`"
        else:
            advice = (
                "In the environment, call super().reset(seed=seed), take every random number from "
                "self.np_random"
            )
        return (
            f"the same seed gave another '{name}' at step {step}. {advice}, read no clock, and "
            "keep no state between episodes or in a variable that all simulations share"
        )

    def _base_fault(self) -> str | None:
        shared = self._shared_state()
        dice = _global_dice()
        with _watching_clocks() as clocks:
            difference = self._difference(self.observations(0), 0)
        for episode in range(1, _REPLAYED_ALONE):
            difference = difference or self._difference(self.observations(episode), episode)
        if clocks and not difference:
            difference = self._difference(_slowly(self.observations(0)), 0)
        if difference is None:
            return None
        changed = [name for name, state in self._shared_state().items() if state != shared[name]]
        if clocks:
            cause = (
                f"It reads the wall clock ({clocks[0]}), which a simulation outruns. Count steps "
                f"of {self._base.spec.control_period_s:g} s instead, or give that as its time step"
            )
        elif _global_dice() != dice:
            cause = "It draws random numbers. Leave them out, or seed its own generator in __init__"
        elif changed:
            cause = (
                f"It keeps state in '{changed[0]}', which all episodes share. Make it a class that "
                "keeps its state in `self`, so that each episode gets its own"
            )
        else:
            cause = (
                "Look for random numbers, a clock, or state that all episodes share, as in a "
                "global variable, a class attribute or another module"
            )
        label = self._experiment.settings.base.removeprefix("objects.py:")
        return f"the same observations made {label} give {difference}. {cause}"

    def _difference(self, observations: Any, episode: int) -> str | None:
        played = self._played.commands[self._played.ran[:, episode], episode]
        differs = differing(self._base, base_commands(self._base, observations), played)
        if not differs.any():
            return None
        step, entry = np.argwhere(differs)[0]
        return f"another 'base.{self._base.spec.action.entries[entry]}' at step {step}"

    def _shared_state(self) -> dict[str, bytes]:
        """Return a picture of each variable outside itself that a wrapped controller uses."""
        pictures = {}
        for name, value in _outer_variables(getattr(self._base.base, "controller", None)):
            with contextlib.suppress(Exception):  # modules, locks and the like have none
                pictures[name] = pickle.dumps(value)
        return pictures


def _outer_variables(controller: Any) -> Iterator[tuple[str, Any]]:
    controller = getattr(controller, "__self__", controller)
    members: dict[str, Any] = {}
    if not inspect.isfunction(controller):
        members |= vars(controller if inspect.isclass(controller) else type(controller))
    yield from members.items()
    functions = [one for one in (controller, *members.values()) if inspect.isfunction(one)]
    for function in functions:
        parameters = inspect.signature(function).parameters
        yield from ((name, one.default) for name, one in parameters.items())
        yield from vars(function).items()
        outer = inspect.getclosurevars(function)
        for name, value in itertools.chain(outer.globals.items(), outer.nonlocals.items()):
            yield name, value
            if inspect.ismodule(value):
                used = set(function.__code__.co_names) & set(vars(value))
                yield from ((f"{name}.{part}", getattr(value, part)) for part in sorted(used))


def _global_dice() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


@contextlib.contextmanager
def _watching_clocks() -> Iterator[list[str]]:
    """Yield a list that gathers the clocks which the block reads, however they were imported."""
    clocks: list[str] = []

    def note(frame: Any, event: str, function: Any) -> None:
        if event != "c_call" or function.__name__.removesuffix("_ns") not in _CLOCKS:
            return
        if not frame.f_globals.get("__name__", "").startswith(("threading", "logging")):
            clocks.append(f"{function.__module__ or 'datetime'}.{function.__name__}")

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield clocks
    finally:
        sys.setprofile(before if callable(before) else None)


def _slowly(observations: Array) -> Iterator[Array]:
    for row in observations:
        yield row
        time.sleep(_SLOW_REPLAY_S / len(observations))
