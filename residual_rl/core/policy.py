"""A controller behind the interface that Gymnasium users expect."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.vision import IMAGE


class Policy:
    """Base plus residual, within limits. It keeps its own history and base state.

    Call it once for each observation: a dictionary or its flattened form, alone or as a batch.
    A policy for another library's Gymnasium environment takes one observation at a time.
    """

    def __init__(self, controller_spec: ControllerSpec, actor: Actor | None) -> None:
        self._controller_spec = controller_spec
        self._actor = actor
        self._controller: Controller | None = None

    def reset(self, mask: ArrayLike | None = None) -> None:
        """Start a new episode. With a batch, `mask` says which of its entries start anew."""
        if mask is None:
            self._controller = None
        elif self._controller is not None:
            chosen = np.atleast_1d(mask)
            count = self._controller.base.count
            if chosen.dtype != bool or chosen.shape != (count,):
                raise UserError(f"mask must hold {count} booleans, one for each batch entry")
            self._controller.reset(chosen)

    def __call__(self, observation: ArrayLike | Mapping[str, ArrayLike]) -> Any:
        """Return the next command, which is base plus residual within the limits.

        Args:
            observation: a dictionary or its flat form, alone or as a batch. Pass each one once, in
                order.

        Returns:
            Shape (action entries,), or (batch, action entries) for a batch, in the task's units.
            For a Gymnasium environment, one action in its own form.
        """
        codec = self._controller_spec.spec.codec
        vectors = self._flatten(codec.observation_vector(observation) if codec else observation)
        batch = np.atleast_2d(vectors)
        if self._controller is None:
            self._controller = Controller(self._controller_spec, len(batch), self._actor)
        elif self._controller.base.count != len(batch):
            raise UserError(
                f"the batch size changed from {self._controller.base.count} to {len(batch)}; "
                "call reset() first"
            )
        command = self._controller(
            batch, image=self._image(observation, len(batch))
        ).command.astype(np.float32)
        if codec:
            return codec.native_action(command[0])
        return command if vectors.ndim == 2 else command[0]

    def note_sent(self, command: ArrayLike) -> None:
        """Tell the policy what a robot's limits made of its last command, as training does.

        `command` is what a supervisor's `act` returned. Without this call, the policy's history
        keeps the command that it asked for.
        """
        if self._controller is None:
            raise UserError("note_sent follows a command; call the policy first")
        sent = np.atleast_2d(np.asarray(command, dtype=float))
        shape = self._controller.base.count, self._controller_spec.spec.action.size
        if sent.shape != shape or not np.isfinite(sent).all():
            raise UserError(f"note_sent takes finite numbers of the shape {shape}, not {command!r}")
        self._controller.amend(sent)

    def _image(self, observation: Any, count: int) -> Array | None:
        shape = self._controller_spec.image
        if not (shape and isinstance(observation, Mapping) and IMAGE in observation):
            return None
        image = np.asarray(observation[IMAGE])
        if image.dtype != np.uint8 or image.shape not in (shape, (count, *shape)):
            raise UserError(
                f"an image must be bytes of shape {shape}, not {image.dtype} {image.shape}"
            )
        return image.reshape(count, *shape)

    def _flatten(self, observation: ArrayLike | Mapping[str, ArrayLike]) -> Array:
        spec = self._controller_spec.spec
        if isinstance(observation, Mapping):
            keys = spec.keys or (["observation"] if self._controller_spec.image else [])
            if not keys or not set(keys) <= set(observation):
                expected = f"the keys {', '.join(keys)}" if keys else "a flat vector"
                raise UserError(f"this policy expects {expected}, not {list(observation)}")
            observation = np.concatenate([observation[key] for key in keys], axis=-1)
        vectors = np.asarray(observation, dtype=float)
        if vectors.ndim not in (1, 2) or vectors.shape[-1] != spec.observation.size:
            raise UserError(
                f"this policy expects {spec.observation.size} observation entries "
                f"({', '.join(spec.observation.names)}), but got the shape {vectors.shape}"
            )
        if not np.isfinite(vectors).all():
            entry = spec.observation.entries[np.nonzero(~np.isfinite(vectors))[-1][0]]
            raise UserError(f"the observation entry '{entry}' is not finite; check that sensor")
        return vectors
