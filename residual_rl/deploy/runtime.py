"""Runs the training's own controller on a robot, at a fixed rate and behind the guards."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.controller import Actor, Controller, Decision
from residual_rl.core.environment import Outcome
from residual_rl.core.errors import RobotFault
from residual_rl.deploy.connection import Connection, Record
from residual_rl.deploy.guards import DeadlineGuard, GuardSettings, Limiter, OutOfDistributionGuard
from residual_rl.deploy.preflight import wire
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.timing import Interrupts, Metronome
from residual_rl.storage.bundle import Bundle
from residual_rl.tasks.task import Task

# A command that never changed in simulation may still change by this share of its half range.
_SMALLEST_STEP = 0.02


@dataclass
class Statistics:
    """Times for each step, and how often each guard fired.

    controller_s: from an observation to its guarded command: base, history, network and limits.
    step_s: from a reading to the robot's outputs, so with the kinematics on either side.
    late_s: how long after its beat the step began.
    """

    controller_s: list[float] = field(default_factory=list)
    step_s: list[float] = field(default_factory=list)
    late_s: list[float] = field(default_factory=list)
    guards: Counter[str] = field(default_factory=Counter)


class Runtime:
    """Building one is the pre-flight check, and moves nothing.

    `actor` takes the place of the bundle's, behind the same guards.
    """

    def __init__(
        self,
        robot: Robot,
        bundle: Bundle,
        task: Task,
        guards: GuardSettings,
        interrupts: Interrupts,
        actor: Actor | None = None,
    ) -> None:
        controller_spec, experience, spec = (
            bundle.controller_spec,
            bundle.manifest.experience,
            task.spec,
        )
        step = np.maximum(experience.largest_step, _SMALLEST_STEP * spec.action_half_range)
        step *= guards.rate_share
        self._task, self._controller_spec = task, controller_spec
        self._repeat = round(controller_spec.spec.control_period_s / spec.control_period_s)
        self._limiter = Limiter(spec.action.entries, spec.action_low, spec.action_high, step)
        wiring = wire(robot, task, bundle.manifest.rig, step, guards)
        self.connection = Connection(robot, wiring, guards, interrupts)
        self._checked(self.connection.read().image if controller_spec.image else None)
        self.out_of_distribution = OutOfDistributionGuard(
            controller_spec, experience, guards.out_of_distribution_margin
        )
        deadline_s = guards.residual_deadline * spec.control_period_s
        self._actor = DeadlineGuard(
            actor or bundle.actor, controller_spec.residual_size, deadline_s
        )
        self.statistics = Statistics()

    def play(self, share: Callable[[], float], record: Record) -> list[tuple[Decision, Outcome]]:
        """Run an episode from where the robot is. `share` gives the residual's for each step."""
        connection, wiring, spec = self.connection, self.connection.wiring, self._task.spec
        controller, beat = (
            Controller(self._controller_spec, 1, self._actor),
            Metronome(spec.control_period_s),
        )
        self._limiter.start_from(spec.idle_action)
        self.out_of_distribution.weight = 1.0
        decisions: list[Decision] = []
        outcomes: list[Outcome] = []
        last_read = time.monotonic() - spec.control_period_s
        while True:
            late_s = beat.wait()
            reading, read_at = connection.read(), time.monotonic()
            observation, last_read = wiring.observe(reading.values, read_at - last_read), read_at
            seen = {
                "read_at": read_at,
                "sensors": dict(reading.values),
                "observation": observation[0],
            }
            out_of_time = len(decisions) == spec.episode_steps or reading.ended
            if decisions and (out_of_time or self._task.terminated(observation)[0]):
                record({"stage": "final", **seen})
                outcomes.append(self._outcome(observation, ended=True))
                return list(zip(decisions, outcomes, strict=True))

            fired = ["overrun"] if late_s > spec.control_period_s / 2 else []
            observed_at = time.monotonic()
            asked = share()
            if len(decisions) % self._repeat == 0:
                weight = asked * self.out_of_distribution(observation[0], fired)
                decision = self._decide(controller, observation, reading.image, weight, fired)
            self.statistics.controller_s.append(time.monotonic() - observed_at)
            connection.limit(wiring.translate(decision.command), fired)
            self.statistics.step_s.append(time.monotonic() - read_at)
            sent, sent_at = connection.send(wiring.driving), time.monotonic()

            # The robot has its command, so the rest costs it no time.
            fired = list(dict.fromkeys(fired))
            record(
                {
                    "stage": "run",
                    **seen,
                    "sent_at": sent_at,
                    "late_s": late_s,
                    "phase": int(decision.phase[0]),
                    "base_action": decision.base_action[0],
                    "residual": decision.residual[0],
                    "residual_share": weight,
                    "command": decision.command[0],
                    "sent": sent,
                    "guards": fired,
                }
            )
            self.statistics.late_s.append(late_s)
            self.statistics.guards.update(fired)
            if decisions:
                outcomes.append(self._outcome(observation, ended=False))
            decisions.append(dataclasses.replace(decision, residual=weight * decision.residual))

    def _decide(
        self,
        controller: Controller,
        observation: Array,
        image: Any,
        weight: float,
        fired: list[str],
    ) -> Decision:
        def combine(base_action: Array, residual: Array) -> Array:
            if not np.isfinite(base_action).all():
                raise RobotFault("the base controller gave a command that is not finite")
            wanted = self._controller_spec.command(base_action, weight * clip(residual, -1.0, 1.0))
            return self._limiter(wanted[0], fired)[None]

        decision = controller(observation, combine, self._checked(image))
        fired += [self._actor.trouble] if self._actor.trouble else []
        return decision

    def _checked(self, image: Any) -> Array | None:
        if not (shape := self._controller_spec.image):
            return None
        if getattr(image, "shape", None) != shape or image.dtype != np.uint8:
            raise RobotFault(
                f"the policy sees, but the robot's reading has no {shape} image of bytes. "
                "Only robot=sim and a driver of your own can give one"
            )
        return image[None]

    def _outcome(self, observation: Array, ended: bool) -> Outcome:
        """Judge a step by the sensors, as the simulator does by the truth."""
        task, terminated = self._task, self._task.terminated(observation)
        measures = task.measure(observation, self.connection.wiring.memory)
        return Outcome(
            reward=task.reward_of(observation) - task.penalty(measures),
            terminated=terminated,
            truncated=ended & ~terminated,
            success=task.succeeded(observation),
            diverged=np.zeros(1, dtype=bool),
            measures=measures,
        )
