"""The one control path: command = limits(base + bound * correction).

    observation -> predictor -> trim -> base -> + -> bound -> limits -> command
         \\-> history -> normalizer -> actor ----/

The bound is taken around what the base does on the raw reading. It holds the effect of the
predictor, the trim and the actor together.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from residual_rl.core.arrays import Array, State, clip
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.controller_spec import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.forgiving import forgiving_call

__all__ = ["Actor", "Controller", "ControllerSpec", "Decision"]

# Raw features to residuals. The normalizer is inside it. A recurrent actor's memory follows both,
# and an image follows the features and the memory.
Actor: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True)
class Decision:
    """One control step of a batch.

    Attributes:
        features: the actor's input.
        base_action: what the base does on its corrected reading, within the bound.
        phase: the base's phase.
        residual: the actor's answer. It has passed the gate, but is not yet bounded.
        command: what is asked of the robot, or what was sent once `note_sent` has said so.
        jerk: the mean square of the command's second difference, in half action ranges.
        observation: the raw reading.
        effect: how far the predictor and the trim moved `base_action`, in shares of the bound.
        broken: whether the base raised an error or gave no finite action, if that is forgiven.
        unlimited: what was asked, once `command` is what was sent.
    """

    features: Array
    base_action: Array
    phase: Array
    residual: Array
    command: Array
    jerk: Array
    observation: Array
    effect: Array | float = 0.0
    broken: Array | bool = False
    unlimited: Array | None = None

    @property
    def asked(self) -> Array:
        """The command before the robot's limits."""
        return self.command if self.unlimited is None else self.unlimited

    @property
    def correction(self) -> Array:
        """All that was learned, as (batch, corrected entries) shares of the bound."""
        return clip(self.effect + clip(self.residual, -1.0, 1.0), -1.0, 1.0)


class Controller:
    """Turns observations into commands, for a batch of simulations or for one robot.

    Args:
        controller_spec: the base, the bound and any adaptation.
        count: the batch size.
        actor: gives the residual. Without one, the residual is zero.

    Attributes:
        reach: the share of the bound within which the actor's answer is held.
    """

    def __init__(
        self, controller_spec: ControllerSpec, count: int, actor: Actor | None = None
    ) -> None:
        self.controller_spec = controller_spec
        self.actor = actor
        self.reach = 1.0
        spec = controller_spec.spec
        adaptation = controller_spec.adaptation
        self.base = controller_spec.base(spec, count, controller_spec.base_params)
        # A base that cannot be put back a step gets a twin, which follows the raw readings.
        self._twin = None
        if adaptation.corrects and not self.base.can_rewind:
            self._twin = controller_spec.base(spec, count, controller_spec.base_params)
            if adaptation.in_step:
                self._twin.follow(self.base)
        predictor = adaptation.predictor
        self._predictor_inputs = None if predictor is None else predictor.inputs(count)
        self._observations = np.zeros(
            (count, controller_spec.features.history + 1, spec.observation.size)
        )
        self._commands = np.zeros((count, controller_spec.command_memory, spec.action.size))
        self._memory = np.zeros((count, controller_spec.memory), dtype=np.float32)
        self._steps = np.zeros(count, dtype=np.int64)
        self._forgives = False
        self._broken: Array | bool = False
        self.reset(np.ones(count, dtype=bool))

    def forgive_errors(self) -> None:
        """From now on, report the base's errors as `Decision.broken`. This is for simulations.

        The base as the user gave it, with no actor, still raises them: that fault is its own.
        """
        controller_spec = self.controller_spec
        is_changed = controller_spec.base_params is not controller_spec.original_params
        self._forgives = is_changed or self.actor is not None

    def reset(self, mask: Array) -> None:
        """Start new episodes where the (batch,) mask is set."""
        for part in (self.base, self._twin, self._predictor_inputs):
            if part is not None:
                part.reset(mask)
        self._commands[mask] = self.controller_spec.spec.idle_action
        self._steps[mask] = 0
        self._memory[mask] = 0.0

    def retire(self, mask: Array) -> None:
        """Note that these episodes are over, so that the base may skip them until `reset`."""
        self.base.retire(mask)
        if self._twin is not None:
            self._twin.retire(mask)

    def __call__(
        self,
        observation: Array,
        combine: Callable[[Array, Array], Array] | None = None,
        image: Array | None = None,
    ) -> Decision:
        """Advance the base and the history by exactly one (batch, entries) observation.

        `combine` stands in for `controller_spec.command`, so that a robot's guards can temper it.
        It gets the base's action on the raw reading, and the whole correction.
        """
        features, base_action, raw_action = self._advance(observation, image)
        controller_spec = self.controller_spec
        size = self.controller_spec.residual_size
        if self.actor is None:
            residual = np.zeros((len(observation), size))
        else:
            answer = self.actor(features)
            residual = np.where(
                controller_spec.open_phases[self.base.phase, None], answer[:, :size], 0.0
            )
            if answer.shape[1] > size:  # a guard's stand-in answer leaves the memory as it was
                self._memory[...] = answer[:, size:]
        correction = clip(residual, -self.reach, self.reach)
        effect: Array | float = 0.0
        if controller_spec.adaptation.corrects:
            effect = controller_spec.residual_for(raw_action, base_action)
            correction = clip(effect + correction, -1.0, 1.0)
        command = (combine or controller_spec.command)(raw_action, correction)
        jerk = controller_spec.jerk(command, self._commands)
        self._commands[:, 1:] = self._commands[:, :-1]
        self._commands[:, 0] = command
        if self._predictor_inputs is not None:
            self._predictor_inputs.record(command)
        phase = self.base.phase.copy()
        return Decision(
            features, base_action, phase, residual, command, jerk, observation, effect, self._broken
        )

    def note_sent(self, decision: Decision, sent: Array | None) -> Decision:
        """Let the history and the predictor see the last command as the robot's limits left it.

        Return the decision with that command. None means that the command went as it was.
        """
        if sent is None:
            return decision
        self.amend(sent)
        return dataclasses.replace(decision, command=sent, unlimited=decision.command)

    def amend(self, sent: Array) -> None:
        """Put (batch, entries) commands in place of the last ones that it remembers."""
        self._commands[:, 0] = sent
        if self._predictor_inputs is not None:
            self._predictor_inputs.amend(sent)

    def look(self, env: Environment) -> Array | None:
        """Return the environment's image if the actor sees it. Drawing one is slow."""
        return env.image() if self.controller_spec.image and self.actor is not None else None

    def preview(self, observation: Array, image: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the features, base action and phase of an observation, without advancing.

        Learners need these for an episode's final observation, to bootstrap from it.
        """
        before = self.state()
        features, base_action, _ = self._advance(observation, image)
        phase = self.base.phase.copy()
        self.load_state(before)
        return features, base_action, phase

    def _advance(self, observation: Array, image: Array | None) -> tuple[Array, Array, Array]:
        """Return the features, and the base's action on the corrected and on the raw reading."""
        self._observations[:, 1:] = self._observations[:, :-1]
        self._observations[:, 0] = observation
        first = self._steps == 0
        if first.any():
            self._observations[first] = observation[first, None]
        base_action, raw_action = self._run_base(observation)
        features = self.controller_spec.features(
            self._observations, self._commands, base_action, self.base.phase, self._steps
        )
        self._steps += 1
        extras = [self._memory] if self.controller_spec.memory else []
        if self.controller_spec.image and self.actor is not None:
            if image is None:
                raise UserError("this policy sees a camera, so each observation needs its 'image'")
            extras.append(image.reshape(len(image), -1))
        return np.hstack([features, *extras]) if extras else features, base_action, raw_action

    def _run_base(self, observation: Array) -> tuple[Array, Array]:
        controller_spec = self.controller_spec
        adaptation = self.controller_spec.adaptation
        self._broken = False
        if not adaptation.corrects:
            action = self._ask(self.base, observation)
            return action, action
        if self._twin is None:
            before = self.base.snapshot()
            raw_action = self._ask(self.base, observation)
            self.base.restore(before)
        else:
            raw_action = self._ask(self._twin, observation)
        inputs = None if self._predictor_inputs is None else self._predictor_inputs(observation)
        wanted = self._ask(self.base, adaptation.reading(observation, inputs))
        if self._twin is not None and adaptation.in_step:
            self._twin.follow(self.base)
        if adaptation.trim is not None:
            wanted = adaptation.trim.action(wanted)
        gate = controller_spec.open_phases[self.base.phase, None]
        effect = gate * controller_spec.residual_for(raw_action, wanted)
        return controller_spec.command(raw_action, effect), raw_action

    def _ask(self, base: BasePolicy, reading: Array) -> Array:
        if not self._forgives:
            return base(reading)
        action, broken = forgiving_call(base, reading)
        self._broken = self._broken | broken
        return action

    def state(self) -> State:
        """Return all that it remembers of its episodes."""
        state = {
            "base": self.base.snapshot(),
            "observations": self._observations.copy(),
            "commands": self._commands.copy(),
            "steps": self._steps.copy(),
            "memory": self._memory.copy(),
        }
        if self._twin is not None:
            state["twin"] = self._twin.snapshot()
        if self._predictor_inputs is not None:
            state["predictor"] = self._predictor_inputs.state()
        return state

    def load_state(self, state: State) -> None:
        """Go back to what `state` returned."""
        self.base.restore(state["base"])
        self._observations[...] = state["observations"]
        self._commands[...] = state["commands"]
        # Version 1 kept only whether an episode was yet to begin, and its actors have no clock.
        self._steps[...] = state["steps"] if "steps" in state else ~state["fresh"]
        self._memory[...] = state.get("memory", 0.0)
        if self._twin is not None:
            self._twin.restore(state["twin"])
        if self._predictor_inputs is not None:
            self._predictor_inputs.load_state(state["predictor"])
