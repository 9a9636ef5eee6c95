"""Runs the training's own controller on a robot, at a fixed rate and behind the guards."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import Actor, Controller, Decision
from residual_rl.core.environment import Outcome
from residual_rl.core.errors import RobotFault
from residual_rl.core.phases import NO_PHASE
from residual_rl.core.vision import IMAGE
from residual_rl.deploy.driver_calls import described
from residual_rl.deploy.fallback import Fallback
from residual_rl.deploy.guards import DeadlineGuard, OutOfDistributionGuard
from residual_rl.deploy.motors import Record
from residual_rl.deploy.supervisor import Supervisor
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.manifest import packed
from residual_rl.task.task import ends_here, judge_step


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
    """Plays a bundle's policy through a supervisor. `actor` takes the place of the bundle's.

    has_fallback: whether something safe can drive while the learned part does not.
    phase_name: that of the base which drove in the last step.
    limits: the task's, by which a trial is judged.
    """

    def __init__(self, supervisor: Supervisor, bundle: Bundle, actor: Actor | None = None) -> None:
        controller_spec = bundle.controller_spec
        guards = supervisor.guards
        self.supervisor = supervisor
        self._controller_spec = controller_spec
        self._task = supervisor.wiring.task
        spec = supervisor.wiring.spec
        self.limits = controller_spec.spec.limits
        self._checked(supervisor.sensors.reading.image)
        self.out_of_distribution = OutOfDistributionGuard(
            controller_spec, bundle.manifest.experience, guards.out_of_distribution_margin
        )
        deadline_s = guards.residual_deadline * spec.control_period_s
        self._actor = DeadlineGuard(
            actor or bundle.actor, controller_spec.residual_size, deadline_s, supervisor.clock
        )
        self._baseless = controller_spec.base is NoBase
        # Standing still can stand in for a base, but no torque is known to do that.
        self.has_fallback = not (self._baseless and len(supervisor.wiring.torque_outputs))
        self._bundle = bundle
        self._given: Controller | None = None
        self.phase_name = NO_PHASE
        self.statistics = Statistics()

    def play(self, share: Callable[[], float], record: Record) -> list[tuple[Decision, Outcome]]:
        """Run the episode that the supervisor has begun, and leave the stop to the caller.

        `share` gives each step's share of the policy, from 0 to 1, and never falls. The rest is
        the user's own base, with its original parameters.
        """
        supervisor = self.supervisor
        spec = self._task.spec
        now = self.supervisor.clock.now
        controller = Controller(self._controller_spec, 1, self._actor)
        self._fallback = Fallback(self._bundle, controller)
        self._trust = 1.0
        self._given = None
        if self._controller_spec.is_adapted:
            self._given = Controller(self._controller_spec.as_given(), 1)
        self.out_of_distribution.weight = 1.0
        self._answered_at = np.inf
        decisions: list[Decision] = []
        outcomes: list[Outcome] = []
        while True:
            observation = supervisor.observe()[None]
            reading = supervisor.sensors.reading
            read_at = supervisor.sensors.read_at
            seen = {
                "read_at": read_at,
                "sensors": dict(reading.values),
                "observation": observation[0],
            }
            over = len(decisions) == spec.episode_steps or reading.ended or supervisor.ended
            # A simulation is judged by its truth, which may come to an end later than its sensors.
            seems_over = not supervisor.simulated and ends_here(self._task, observation)[0]
            if decisions and (over or seems_over):
                record({"stage": "final", **seen, **self._picture(reading.image)})
                outcomes.append(self._outcome(observation, ended=True))
                steps = list(zip(decisions, outcomes, strict=True))
                return self._charged_in_full(steps) if supervisor.ended else steps

            observed_at = now()
            asked = share()
            fired = supervisor.fired
            if len(decisions) % supervisor.repeat == 0:
                trust = self.out_of_distribution(observation[0], fired)
                decision = self._decide(controller, observation, reading.image, asked, trust)
                weight = asked * trust
            self.statistics.controller_s.append(now() - observed_at)
            outputs = supervisor.outputs_for(decision.command[0])
            self.statistics.step_s.append(now() - read_at)
            sent = supervisor.send(outputs)
            sent_at = now()

            # The robot has its command, so the rest costs it no time.
            command = supervisor.as_sent(decision.command[0], sent)
            if len(decisions) % supervisor.repeat == 0:
                controller.note_sent(decision, command[None])
            fired = list(dict.fromkeys(fired))
            record(
                {
                    "stage": "run",
                    **seen,
                    "sent_at": sent_at,
                    "late_s": supervisor.late_s,
                    "phase": int(decision.phase[0]),
                    "phase_name": self.phase_name,
                    "base_action": decision.base_action[0],
                    "residual": decision.residual[0],
                    "correction": decision.correction[0],
                    "residual_share": weight,
                    "asked": decision.command[0],
                    "command": command,
                    "sent": sent,
                    "guards": fired,
                    **self._picture(reading.image),
                }
            )
            self.statistics.late_s.append(supervisor.late_s)
            self.statistics.guards.update(fired)
            if decisions:
                outcomes.append(self._outcome(observation, ended=False))
            used = weight * decision.residual, weight * decision.effect
            decisions.append(dataclasses.replace(decision, residual=used[0], effect=used[1]))

    def _decide(
        self, controller: Controller, observation: Array, image: Any, share: float, trust: float
    ) -> Decision:
        """Return the guarded decision. Its `base_action` is what a correction of zero would give.

        `trust` fades the whole correction, of the predictor and the actor alike, and with it the
        policy's parameters into the fallback's.
        """
        supervisor = self.supervisor
        given = None
        bases: list[Array] = []

        def combine(base_action: Array, correction: Array) -> Array:
            self._trust = 0.0 if self._actor.trouble else trust
            start = base_action if given is None else given.command
            safe = base_action if fallback is None else fallback
            if not np.isfinite([base_action, start, safe]).all():
                raise RobotFault("the base controller gave a command that is not finite")
            base_action = base_action + (1.0 - self._trust) * (safe - base_action)
            bases.append(start + share * (base_action - start))
            if self._baseless:
                wanted = self._without_base(base_action, correction, share * trust)
            else:
                policy = self._controller_spec.command(base_action, self._trust * correction)
                wanted = (start + share * (policy - start))[0]
            if not np.isfinite(wanted).all():
                raise RobotFault(
                    "the base gave a command that is not finite for its predicted state"
                )
            return supervisor.commands(wanted, supervisor.fired)[None]

        try:
            if self._given is not None and share < 1.0:
                given = self._given(observation)
            fallback = self._fallback(observation, is_driving=self._trust < 1.0)
            decision = controller(observation, combine, self._checked(image))
        except SystemExit as error:
            raise RobotFault(f"the base controller failed: {described(error)}") from None
        if self._actor.trouble:
            supervisor.fired.append(self._actor.trouble)
        driving = (self._given if self._given is not None and not share else controller).base
        (self.phase_name,) = driving.phase_names(np.arange(1))
        return dataclasses.replace(decision, base_action=bases[0], phase=driving.phase.copy())

    def _without_base(self, middle: Array, residual: Array, weight: float) -> Array:
        """Fall back on standing still, since the middle of the range may be far away."""
        supervisor = self.supervisor
        spec = self._task.spec
        trouble = self._actor.trouble
        last = supervisor.commands.last
        now = supervisor.clock.now()
        self._answered_at = min(self._answered_at, now) if trouble else now
        if (
            now - self._answered_at > supervisor.guards.sensor_timeout_s
            and not supervisor.simulated
        ):
            raise RobotFault(
                f"the network gave no answer for {now - self._answered_at:.2f} s ({trouble}), and "
                "there is no base to take over. Check the load, or raise guards.residual_deadline"
            )
        wanted = self._controller_spec.command(middle, residual)[0]
        if not self.has_fallback:
            if not self.out_of_distribution.weight:
                complaint = list(self.out_of_distribution.complaints.values())[-1]
                raise RobotFault(f"{complaint}, and there is no base to take over")
            return last if trouble else wanted
        still = spec.idle_action
        kept = spec.action.indices(spec.kept_on_stop)
        still[kept] = last[kept]
        return still if trouble else still + weight * (wanted - still)

    def _charged_in_full(
        self, steps: list[tuple[Decision, Outcome]]
    ) -> list[tuple[Decision, Outcome]]:
        """Score an episode that was cut short as a failure that lasts until its time is up."""
        decision, outcome = steps[-1]
        counted = {m.name for m in self._task.spec.measures if not (m.averaged or m.peak)}
        events_once = {n: 0 * v if n in counted else v for n, v in outcome.measures.items()}
        failed = dataclasses.replace(outcome, success=np.zeros(1, dtype=bool))
        lasting = dataclasses.replace(failed, measures=events_once)
        remaining = self._task.spec.episode_steps - len(steps)
        return [*steps[:-1], (decision, failed), *[(decision, lasting)] * remaining]

    def _picture(self, image: Any) -> dict[str, Any]:
        """Return a log's entry for what the policy saw, if it sees."""
        return {} if (seen := self._checked(image)) is None else {IMAGE: packed(seen[0])}

    def _checked(self, image: Any) -> Array | None:
        shape = self._controller_spec.image
        if not shape:
            return None
        if getattr(image, "shape", None) != shape or image.dtype != np.uint8:
            raise RobotFault(
                f"the policy sees, but the robot's reading has no {shape} image of bytes. "
                "Only robot=sim and a driver of your own can give one"
            )
        return image[None]

    def _outcome(self, observation: Array, ended: bool) -> Outcome:
        """Judge a step by the sensors, as the simulator does by the truth."""
        judged = judge_step(self._task, observation, self.supervisor.wiring.memory)
        return dataclasses.replace(judged, truncated=ended & ~judged.terminated)
