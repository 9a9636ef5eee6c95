"""Gymnasium's spaces as named vectors."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Field, Layout
from residual_rl_envs.gym.info import observed

MAX_ENTRIES = 10_000
OUTCOME = Field("outcome", ("reward", "terminated", "truncated", "success"))
_LEAVES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def _leaves(space: Any, name: str, top: bool = True) -> Iterator[tuple[str, Any]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            yield from _leaves(part, str(key) if top else f"{name}_{key}", top=False)
    elif isinstance(space, spaces.Tuple):
        for number, part in enumerate(space):
            yield from _leaves(part, f"{name}_{number}", top=False)
    elif isinstance(space, _LEAVES):
        yield name, space
    else:
        raise UserError(
            f"the space of '{name}' is {type(space).__name__}, which has no fixed size; "
            "wrap the environment so that it leaves this out"
        )


def _fields(space: Any, name: str) -> list[Field]:
    sizes = {key: spaces.flatdim(leaf) for key, leaf in _leaves(space, name)}
    if sum(sizes.values()) > MAX_ENTRIES:
        raise UserError(
            f"the {name} has {sum(sizes.values()):,} entries, and the limit is {MAX_ENTRIES:,}; "
            "use a version of the environment that gives its state"
        )
    return [Field(key, tuple(map(str, range(size)))) for key, size in sizes.items()]


class SpaceCodec:
    """Implements `core.spec.Codec`. A discrete value is a score for each choice; the best wins."""

    def __init__(self, observations: Any, actions: Any) -> None:
        self._observations = observations
        self._actions = actions
        self.observation = Layout([*_fields(observations, "observation"), OUTCOME])
        self.action = Layout(_fields(actions, "action"))
        self.choices = int(actions.n) if isinstance(actions, spaces.Discrete) else 0
        flat: Any = spaces.flatten_space(actions)
        self.low = flat.low.astype(float)
        self.high = flat.high.astype(float)
        if not (np.isfinite([self.low, self.high]).all() and (self.low < self.high).all()):
            raise UserError(
                "the actions need a finite range, so that the residual has a bound; "
                "give the environment's action_space one"
            )

    def observation_vector(self, native: Any) -> Array:
        """Return one of the environment's observations as a vector, with zeros for its outcome.

        With `env.info_keys`, it may be the pair of an observation and its `info`.
        """
        vector = np.zeros(self.observation.size)
        if isinstance(native, tuple) and "has_info" in self.observation.names:
            native = observed(*native, self._observations["info"])  # type: ignore[call-arg]
        try:
            flat = _vector(self._observations, native)
            vector[: -len(OUTCOME.entries)] = flat.reshape(len(vector) - len(OUTCOME.entries))
        except (KeyError, ValueError, TypeError, IndexError):
            raise UserError(
                f"expected one observation of {self._observations}, not {native!r:.200}"
            ) from None
        return vector

    def native_observation(self, vector: Array) -> Any:
        """Return an observation vector in the environment's own form, without its outcome."""
        return _native(self._observations, vector[: -len(OUTCOME.entries)])

    def action_vector(self, native: Any) -> Array:
        """Return an action as a vector. A discrete one may be a choice, or a score for each."""
        if self.choices and np.size(native) == self.choices > 1:  # a network's scores
            native = self._actions.start + np.argmax(native)
        return _vector(self._actions, native)

    def native_action(self, vector: Array) -> Any:
        """Return an action vector in the environment's own form."""
        return _native(self._actions, vector)

    def observation_vectors(self, natives: Sequence[Any]) -> Array:
        """Return `observation_vector` of each, as (batch, entries)."""
        flat = _stacked(self._observations, natives)
        if flat is None:
            return np.array([self.observation_vector(native) for native in natives])
        vectors = np.zeros((len(natives), self.observation.size))
        vectors[:, : -len(OUTCOME.entries)] = flat
        return vectors

    def native_observations(self, vectors: Array) -> Sequence[Any]:
        """Return `native_observation` of each row of (batch, entries)."""
        return _natives(self._observations, vectors[:, : -len(OUTCOME.entries)])

    def action_vectors(self, natives: Sequence[Any]) -> Array:
        """Return `action_vector` of each, as (batch, entries)."""
        flat = _stacked(self._actions, natives)
        if flat is None:
            return np.array([self.action_vector(native) for native in natives])
        return flat.astype(float)

    def native_actions(self, vectors: Array) -> Sequence[Any]:
        """Return `native_action` of each row of (batch, entries)."""
        return _natives(self._actions, vectors)


def _stacked(space: Any, natives: Sequence[Any]) -> Array | None:
    """Flatten the members of a box in one call. None means that they must go one by one."""
    if isinstance(space, spaces.Box):
        with contextlib.suppress(ValueError, TypeError):
            return np.array(natives, space.dtype).reshape(len(natives), spaces.flatdim(space))
    return None


def _natives(space: Any, vectors: Array) -> Sequence[Any]:
    if isinstance(space, spaces.Box) and space.shape:
        return list(_in_box(space, vectors))
    return [_native(space, vector) for vector in vectors]


def _in_box(space: Any, vectors: Array) -> Array:
    """Give the last axis the box's shape and type."""
    values = vectors if space.dtype.kind == "f" else vectors.round()
    return values.astype(space.dtype).reshape(vectors.shape[:-1] + space.shape)


def _vector(space: Any, native: Any) -> Array:
    if isinstance(space, spaces.Discrete):
        native = int(np.asarray(native).item())
        if native not in space:
            raise ValueError(native)
    return np.asarray(spaces.flatten(space, native), dtype=float)


def _native(space: Any, vector: Array) -> Any:
    if isinstance(space, spaces.Box):
        return _in_box(space, vector)
    if isinstance(space, spaces.Discrete):
        return int(space.start + vector.argmax())
    if isinstance(space, spaces.MultiBinary):
        return (vector > 0.5).astype(space.dtype).reshape(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        parts = np.split(vector, np.cumsum(space.nvec.ravel())[:-1])
        return space.start + np.reshape([part.argmax() for part in parts], space.shape)
    members = list(space.values() if isinstance(space, spaces.Dict) else space)
    parts = np.split(vector, np.cumsum([spaces.flatdim(member) for member in members])[:-1])
    natives = [_native(member, part) for member, part in zip(members, parts, strict=True)]
    return (
        dict(zip(space, natives, strict=True)) if isinstance(space, spaces.Dict) else tuple(natives)
    )
