"""A bundle whose network has been checked against its manifest."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller, Design
from residual_rl.core.errors import UserError, needed
from residual_rl.deploy.manifest import MANIFEST, NETWORK, Manifest, describe, test_image

MAX_NETWORK_BYTES = 500_000_000
TOLERANCE = 1e-5


def read_network(file: Path) -> bytes:
    if not file.is_file() or file.stat().st_size > MAX_NETWORK_BYTES:
        raise UserError(
            f"{file} is missing, or larger than {MAX_NETWORK_BYTES:,} bytes; "
            "check the path, or copy the whole folder again"
        )
    return file.read_bytes()


def onnx_session(network: bytes) -> Any:
    runtime = needed("onnxruntime", "a network", "Run: pip install onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return runtime.InferenceSession(network, options, ["CPUExecutionProvider"])


class Bundle:
    """`design` is what this release builds from the manifest's settings."""

    def __init__(self, path: Path, manifest: Manifest, design: Design) -> None:
        self.path, self.manifest, self.design = path, manifest, design
        network = self._read_network()
        for key, value in describe(design).items():
            if key != "meaning" and manifest.interface.get(key) != value:
                raise self._unfit(f"its {key} is not that of the task")
        try:
            self._session = onnx_session(network)
            error = self._replay()
        except UserError:
            raise
        except Exception as trouble:  # onnxruntime's errors share no narrower class
            raise self._unfit(f"its network does not run ({type(trouble).__name__})") from None
        if not error <= TOLERANCE:
            raise self._unfit(f"its recorded commands come out different, by {error:.2g}")

    def actor(self, features: Array) -> Array:
        """Implements `core.controller.Actor`."""
        design, numbers = self.design, self.design.features.size
        inputs = {"features": features[:, :numbers]}
        if design.memory:
            inputs["memory"] = features[:, numbers : numbers + design.memory]
        if design.image:
            inputs["image"] = features[:, numbers + design.memory :].reshape(-1, *design.image)
        return np.concatenate(self._session.run(None, inputs), axis=1, dtype=np.float64)

    def _read_network(self) -> bytes:
        file = self.path / NETWORK
        network = read_network(file)
        if hashlib.sha256(network).hexdigest() != self.manifest.network_sha256:
            raise UserError(
                f"{file} is damaged, cut short or from another bundle: its checksum is not the one "
                f"in {MANIFEST}. Copy the whole bundle again"
            )
        return network

    def _replay(self) -> float:
        errors = []
        for vector in self.manifest.test_vectors:
            controller = Controller(self.design, 1, self.actor)
            commands = [
                controller(row[None], image=test_image(self.design, step)).command[0]
                for step, row in enumerate(np.array(vector.observations))
            ]
            errors.append(np.abs(np.array(commands) - vector.commands).max())
        return float(np.max(errors))

    def _unfit(self, cause: str) -> UserError:
        return UserError(f"the bundle {self.path} cannot run here: {cause}. Export the run again")
