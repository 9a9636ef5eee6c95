"""The one control path: command = limits(base + scale * residual)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from residual_rl.core.arrays import Array, State, clip
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.features import Features
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import AffineMap, Transform
from residual_rl.core.vision import Vision

# Raw features to residuals. The normalizer is inside it. A recurrent actor's memory follows both,
# and an image follows the features and the memory.
Actor: TypeAlias = Callable[[Array], Array]


class ControllerSpec:
    """Everything that defines a controller except the actor's weights.

    `bounds` gives the largest correction for action groups or entries, in their own units. The
    residual has one entry in [-1, 1] for each action entry whose bound is above zero. It is zero
    while the base is in one of the phases that `off_in` names.

    memory: how many numbers the actor carries from step to step. vision: the cameras that it sees.
    """

    def __init__(
        self,
        spec: TaskSpec,
        base: type[BasePolicy],
        base_params: Mapping[str, float | Array],
        bounds: Mapping[str, float],
        history: int = 0,
        hidden: Sequence[str] = (),
        off_in: Sequence[str] = (),
        memory: int = 0,
        vision: Vision | None = None,
    ) -> None:
        self.memory, self.vision = memory, vision
        self.image = vision.shape if vision else ()
        self.estimated = spec.observation.indices(vision.estimates if vision else ())
        self.spec = spec
        self.base = base
        self.base_params = base.complete_params(base_params)
        self.features = Features(spec, base.phases, history, hidden)
        phases = self.features.phases
        self.open_phases = np.ones(phases.size, dtype=bool)
        self.open_phases[phases.indices(map(str.lower, off_in), "phase of the base")] = False
        scale = np.zeros(spec.action.size)
        for group, bound in bounds.items():
            scale[spec.action.indices([group], "action group")] = bound
        self.corrected = np.flatnonzero(scale)
        self.scale = scale[self.corrected]
        self.residual_size = len(self.corrected)
        # Jerk needs the last two commands, even when the actor sees none.
        self.command_memory = max(history, 2)

    def command(self, base_action: Array, residual: Array) -> Array:
        total = base_action.copy()
        total[..., self.corrected] += self.scale * clip(residual, -1.0, 1.0)
        return self.spec.limit(total)

    def residual_for(self, base_action: Array, command: Array) -> Array:
        """Return the residual that turns `base_action` into `command`, even if out of bounds."""
        return (command - base_action)[..., self.corrected] / self.scale

    def beyond_bound(self, base_action: Array, command: Array, phase: Array) -> Array:
        """Return whether each entry of a command is one that no residual gives."""
        room = np.zeros(self.spec.action.size)
        room[self.corrected] = self.scale
        room = room * self.open_phases[phase][..., None] + 1e-6 * self.spec.action_half_range
        return np.abs(command - base_action) > room

    def jerk(self, command: Array, previous: Array) -> Array:
        """Return the mean square of the command's second difference, in half action ranges."""
        change = command - 2.0 * previous[..., 0, :] + previous[..., 1, :]
        change /= self.spec.action_half_range
        return np.vecdot(change, change) / self.spec.action.size

    def residual_map_under(self, transform: Transform) -> AffineMap:
        """Return what a symmetry of the task does to the residual."""
        action = self.spec.action
        matrix = transform.on(action).restricted(self.corrected, action, "env.bounds").matrix
        scaled = matrix * self.scale / self.scale[:, None]
        if not np.allclose(scaled, matrix):
            raise UserError(
                "env.bounds differs between action groups that the symmetry exchanges. "
                "Make them equal, or set symmetry=false"
            )
        return AffineMap(matrix, np.zeros(self.residual_size))


@dataclass(frozen=True)
class Decision:
    """One control step. `residual` has passed the gate, but its bound is yet to be enforced."""

    features: Array
    base_action: Array
    phase: Array
    residual: Array
    command: Array
    jerk: Array
    observation: Array


class Controller:
    """Turns observations into commands, for a batch of simulations or for one robot."""

    def __init__(
        self, controller_spec: ControllerSpec, count: int, actor: Actor | None = None
    ) -> None:
        self.controller_spec = controller_spec
        self.actor = actor
        self.base = controller_spec.base(controller_spec.spec, count, controller_spec.base_params)
        spec = controller_spec.spec
        self._observations = np.zeros(
            (count, controller_spec.features.history + 1, spec.observation.size)
        )
        self._commands = np.zeros((count, controller_spec.command_memory, spec.action.size))
        self._memory = np.zeros((count, controller_spec.memory), dtype=np.float32)
        self._fresh = np.ones(count, dtype=bool)
        self.reset(self._fresh.copy())

    def reset(self, mask: Array) -> None:
        self.base.reset(mask)
        self._commands[mask] = self.controller_spec.spec.idle_action
        self._fresh[mask], self._memory[mask] = True, 0.0

    def retire(self, mask: Array) -> None:
        """Note that these episodes are over, so that the base may skip them until `reset`."""
        self.base.retire(mask)

    def __call__(
        self,
        observation: Array,
        combine: Callable[[Array, Array], Array] | None = None,
        image: Array | None = None,
    ) -> Decision:
        """Advance the base and the history by exactly one observation.

        `combine` stands in for `controller_spec.command`, so that a robot's guards can temper it.
        """
        features, base_action = self._advance(observation, image)
        size = self.controller_spec.residual_size
        if self.actor is None:
            residual = np.zeros((len(observation), size))
        else:
            answer = self.actor(features)
            residual = np.where(
                self.controller_spec.open_phases[self.base.phase, None], answer[:, :size], 0.0
            )
            if answer.shape[1] > size:  # a guard's stand-in answer leaves the memory as it was
                self._memory[...] = answer[:, size:]
        command = (combine or self.controller_spec.command)(base_action, residual)
        jerk = self.controller_spec.jerk(command, self._commands)
        self._commands[:, 1:] = self._commands[:, :-1]
        self._commands[:, 0] = command
        phase = self.base.phase.copy()
        return Decision(features, base_action, phase, residual, command, jerk, observation)

    def look(self, env: Environment) -> Array | None:
        """Return the environment's image if the actor sees it. Drawing one is slow."""
        return env.image() if self.controller_spec.image and self.actor is not None else None

    def preview(self, observation: Array, image: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the features, base action and phase of an observation, without advancing.

        Learners need these for an episode's final observation, to bootstrap from it.
        """
        before = self.state()
        features, base_action = self._advance(observation, image)
        phase = self.base.phase.copy()
        self.load_state(before)
        return features, base_action, phase

    def _advance(self, observation: Array, image: Array | None) -> tuple[Array, Array]:
        self._observations[:, 1:] = self._observations[:, :-1]
        self._observations[:, 0] = observation
        if self._fresh.any():
            self._observations[self._fresh] = observation[self._fresh, None]
            self._fresh[:] = False
        base_action = self.base(observation)
        features = self.controller_spec.features(
            self._observations, self._commands, base_action, self.base.phase
        )
        extras = [self._memory] * bool(self.controller_spec.memory)
        if self.controller_spec.image and self.actor is not None:
            if image is None:
                raise UserError("this policy sees a camera, so each observation needs its 'image'")
            extras.append(image.reshape(len(image), -1))
        return np.hstack([features, *extras]) if extras else features, base_action

    def state(self) -> State:
        return {
            "base": self.base.snapshot(),
            "observations": self._observations.copy(),
            "commands": self._commands.copy(),
            "fresh": self._fresh.copy(),
            "memory": self._memory.copy(),
        }

    def load_state(self, state: State) -> None:
        self.base.restore(state["base"])
        self._observations[...] = state["observations"]
        self._commands[...] = state["commands"]
        self._fresh[...] = state["fresh"]
        self._memory[...] = state.get("memory", 0.0)
