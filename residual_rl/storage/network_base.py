"""A trained network as the base: any ONNX model, or a whole bundle."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.controller import Controller
from residual_rl.core.errors import UserError
from residual_rl.core.spec import TaskSpec
from residual_rl.core.wrapped_base import ForeignBase
from residual_rl.storage.bundle import Bundle, onnx_session
from residual_rl.storage.onnx_files import read_whole_network

_INPUT_TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64}


def onnx_base(path: Path, spec: TaskSpec, rescale: bool) -> type[BasePolicy]:
    """Return a base whose action is an ONNX model's first output."""
    policy = onnx_policy(path, spec)

    class OnnxBase(ForeignBase):
        label = path.name
        rescaled = rescale

        def act(self, observation: Array) -> Array:
            return self.as_command(list(policy(observation)))

    return OnnxBase


def onnx_policy(path: Path, spec: TaskSpec) -> Callable[[Array], Array]:
    """Return a model's first output, (batch, numbers), as a function of (batch, entries).

    The model takes the flat observation, or its dictionary's parts by name.
    """
    network = read_whole_network(path)
    try:
        session = onnx_session(network)
    except UserError:
        raise
    except Exception:  # onnxruntime's errors share no narrower class
        raise UserError(f"{path} is not a whole ONNX model; export it again") from None
    inputs = session.get_inputs()
    batched = all(len(one.shape) > 1 and not isinstance(one.shape[0], int) for one in inputs)

    def ask(observations: Array) -> Array:
        natives = [spec.native_observation(row) for row in observations]
        feed = {}
        for one in inputs:
            values = np.array([_part(native, one.name, len(inputs) == 1) for native in natives])
            sizes = [size if isinstance(size, int) else -1 for size in one.shape]
            kind = _INPUT_TYPES.get(one.type, np.float32)
            feed[one.name] = values.reshape([len(natives), *sizes[1:]] if batched else sizes)
            feed[one.name] = feed[one.name].astype(kind)
        return session.run(None, feed)[0].reshape(len(natives), -1)

    try:
        ask(np.zeros((1, spec.observation.size)))
    except Exception:
        takes = ", ".join(f"{one.name} {one.shape}" for one in inputs)
        example = spec.native_observation(np.zeros(spec.observation.size))
        parts = example.items() if isinstance(example, Mapping) else [("observation", example)]
        gives = ", ".join(f"{name} {list(np.shape(part))}" for name, part in parts)
        raise UserError(
            f"{path} takes {takes}, but this task gives {gives}. Export it for this task"
        ) from None
    return ask if batched else lambda rows: np.concatenate([ask(row[None]) for row in rows])


def _part(native: Any, name: str, whole: bool) -> Array:
    if not isinstance(native, Mapping):
        return np.ravel(native)
    if name in native or not whole:
        return np.ravel(native[name])
    return np.concatenate([np.ravel(part) for part in native.values()])


def bundle_base(bundle: Bundle, spec: TaskSpec) -> type[BasePolicy]:
    """Return a base that is the bundle's whole policy. It must have this task's interface."""
    if bundle.controller_spec.spec.interface != spec.interface:
        raise UserError(
            f"the bundle {bundle.path} has other observations, commands or timing than this task; "
            f"use +env={bundle.manifest.env['name']} with the options that it was trained with"
        )

    if bundle.controller_spec.image:
        raise UserError(f"the bundle {bundle.path} sees a camera, which a base cannot; use another")

    class BundleBase(BasePolicy):
        phases = bundle.controller_spec.base.phases
        can_rewind = bundle.controller_spec.base.can_rewind

        def __init__(self, spec: TaskSpec, count: int, params: Any = None) -> None:
            super().__init__(spec, count, params)
            self._inner = Controller(bundle.controller_spec, count, bundle.actor)

        @property
        def phase(self) -> Array:
            return self._inner.base.phase

        def phase_names(self, rows: Array) -> list[str]:
            return self._inner.base.phase_names(rows)

        def reset(self, mask: Array) -> None:
            self._inner.reset(mask)

        def act(self, observation: Array) -> Array:
            return self._inner(observation).command

        def snapshot(self) -> State:
            return self._inner.state()

        def restore(self, snapshot: State) -> None:
            self._inner.load_state(snapshot)

    return BundleBase
