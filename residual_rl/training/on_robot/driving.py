"""The robot's time: plays the episodes that the plan asks for, unless their logs exist already."""

import contextlib
import copy
import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence

from residual_rl.analysis.scoring import gathered
from residual_rl.config.experiment import Experiment
from residual_rl.config.request import Request
from residual_rl.core.controller import Actor
from residual_rl.core.errors import RobotFault
from residual_rl.core.progress import say
from residual_rl.deploy.commands.rollout import chosen_driver, describe_guards, frozen_heap
from residual_rl.deploy.edited_base import with_edited_base
from residual_rl.deploy.player import Episode, Player, playable_seeds
from residual_rl.deploy.robots import make_robot
from residual_rl.deploy.runtime import Runtime, Statistics
from residual_rl.deploy.session import supervised
from residual_rl.deploy.trials import RolloutSettings, write_result
from residual_rl.storage.manifest import Experience
from residual_rl.training.on_robot.ledger import Ledger, Played, Slot
from residual_rl.training.on_robot.policies import Policy

_SEEDS_A_SLOT, _SEEDS_A_PURPOSE = 2**6, 2**30  # a slot may have to skip some


class Driving:
    """Counts the robot's time, and connects to it only while episodes are wanted.

    Computing can take minutes. Meanwhile the robot holds as it does after a rollout, and Ctrl-C
    works as it does in training.

    Args:
        request, settings: the caller's.
        experiment: the task as the robot plays it, and what a simulated robot simulates.
        ledger: the episodes so far.
        minutes: of driving, in all.

    Attributes:
        played: the episodes that the plan has asked for so far, with any stopped attempts at them.
    """

    def __init__(
        self,
        request: Request,
        settings: RolloutSettings,
        experiment: Experiment,
        ledger: Ledger,
        minutes: float,
    ) -> None:
        self._request = request
        self._settings = settings
        self._experiment = experiment
        robot = dict(settings.robot)
        if robot["name"] == "sim" and robot.get("real_time") is None:
            robot["real_time"] = False
        self._driver = chosen_driver(request, robot)
        self.ledger = ledger
        self.seed = settings.seed
        self._spec = experiment.task.spec
        self.budget_steps = round(60 * minutes / self._spec.control_period_s)
        self.played: list[Played] = []
        self._statistics = Statistics()
        self._ramped = set[str]()
        self._players: dict[str, Player] = {}
        self._has_connected = False

    @property
    def steps(self) -> int:
        """The control steps driven so far."""
        return sum(one.steps for one in self.played)

    @property
    def episodes_left(self) -> int:
        """How many more episodes of the usual length the time allows."""
        finished = [one.steps for one in self.played if one.score is not None]
        usual = sum(finished) / len(finished) if finished else self._spec.episode_steps
        return max(round((self.budget_steps - self.steps) / usual), 0)

    @contextlib.contextmanager
    def session(self, *policies: Policy, actor: Actor | None = None) -> Iterator[None]:
        """Let these policies drive, behind the same guards. `actor` replaces their own."""
        try:
            with contextlib.ExitStack() as stack:
                self._connect = functools.partial(self._connected, stack, policies, actor)
                yield
        finally:
            self._players = {}

    def ramp(self, policy: Policy) -> None:
        """Fade a policy in from the user's base, unless it has driven before."""
        if policy.name in self._ramped:
            return
        self._ramped.add(policy.name)
        step = self._spec.control_period_s / self._settings.ramp_seconds
        began = self.steps
        for number in itertools.count():
            reached = step * (self.steps - began)
            if reached >= 1 - step or not self.episodes_left:
                return
            self.episode(Slot("ramp", policy.name, number), itertools.count(reached, step).__next__)

    def episode(
        self, slot: Slot, share: Callable[[], float] = lambda: 1.0, twin: Episode | None = None
    ) -> Played:
        """Return a slot's finished episode. One that was stopped is played anew.

        `twin` is the first episode of a pair, whose seed and start the second must have.
        """
        attempts = self.ledger.attempts[slot]
        if not attempts or attempts[-1].score is None:
            self._drive(slot, share, twin)
        self.played += attempts
        return attempts[-1]

    def recall(self, purpose: str) -> None:
        """Count the episodes of a stage that is over, in place of asking for each."""
        for slot, attempts in self.ledger.attempts.items():
            self.played += attempts if slot.purpose == purpose else []

    def write_result(self, stopped: str | None) -> None:
        """Write result.json beside the logs, with the mean score of all that drove."""
        finished = [one.score for one in self.ledger.in_order() if one.score is not None]
        scores = {"residual": gathered(finished, self._experiment.spec)} if finished else {}
        write_result(self.ledger.folder, self._about(), scores, self._statistics, stopped)

    def _drive(self, slot: Slot, share: Callable[[], float], twin: Episode | None) -> None:
        if not self._players:
            self._connect()
        settings = self._settings
        supervisor = self._supervisor
        first = zlib.crc32(slot.purpose.encode()) * _SEEDS_A_PURPOSE + slot.number * _SEEDS_A_SLOT
        seeds = playable_seeds(supervisor, "finetune", settings.seed, settings.goal, first)
        number, log = self.ledger.next_log()
        about = {**self._about(), "policy": "residual", "slot": slot}
        fades = slot.policy in self._with_fallback
        self._players[slot.policy].play(
            log, number, seeds, lambda: min(share(), 1.0) if fades else 1.0, about, twin
        )
        played = self.ledger.add(log)
        if supervisor.clock.real_time:  # who drove is not told, since that could sway an operator
            say(f"Episode {number}: {'success' if played.success else 'failure'}")

    def _connected(
        self, stack: contextlib.ExitStack, policies: Sequence[Policy], actor: Actor | None
    ) -> None:
        settings = self._settings
        experiment = self._experiment
        bundles = {one.name: with_edited_base(one.bundle, policy_drives=True) for one in policies}
        seen = (bundle.manifest.experience for bundle in bundles.values())
        shared = copy.copy(policies[0].bundle)
        experience = functools.reduce(Experience.joined, seen)
        shared.manifest = dataclasses.replace(shared.manifest, experience=experience)
        robot = make_robot(self._driver, shared.manifest, experiment.plant().to_config())
        settings.consent.before_connecting()
        self._supervisor = supervisor = stack.enter_context(
            supervised(robot, shared, experiment.task, settings.guards)
        )
        if not self._has_connected:
            self._has_connected = True
            say(f"Pre-flight passed. Learning on the robot, into {self.ledger.folder.parent}")
            describe_guards(supervisor, self._request)
        runtimes = {name: Runtime(supervisor, bundle, actor) for name, bundle in bundles.items()}
        self._with_fallback = {name for name, one in runtimes.items() if one.has_fallback}
        for name, runtime in runtimes.items():
            runtime.statistics = self._statistics
            self._players[name] = Player(
                bundles[name], runtime, settings.goal, settings.consent, self._abandon
            )
        stack.enter_context(frozen_heap())

    def _abandon(self, fault: RobotFault) -> None:
        self.write_result(str(fault))

    def _about(self) -> dict[str, str]:
        name = self._experiment.settings.name
        robot = self._settings.robot["name"]
        return {"env": name, "robot": robot, "mode": "finetune"}
