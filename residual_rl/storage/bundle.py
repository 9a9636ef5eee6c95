"""A bundle whose network has been checked against its manifest."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.core.errors import UserError, needed
from residual_rl.storage.manifest import MANIFEST, NETWORK, Manifest, describe, test_image

MAX_NETWORK_BYTES = 500_000_000
TOLERANCE = 1e-5  # in a command's own unit, or of half its range where that is larger


def read_network(file: Path) -> bytes:
    """Return a file's bytes. Raise `UserError` if it is missing or over `MAX_NETWORK_BYTES`."""
    if not file.is_file() or file.stat().st_size > MAX_NETWORK_BYTES:
        raise UserError(
            f"{file} is missing, or larger than {MAX_NETWORK_BYTES:,} bytes; "
            "check the path, or copy the whole folder again"
        )
    return file.read_bytes()


def onnx_session(network: bytes) -> Any:
    """Return an onnxruntime session for an ONNX file's bytes, on one CPU thread."""
    runtime = needed("onnxruntime", "a network", "Run: pip install onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    # Or weights that the model lacks would be taken from the working folder, whoever's they are.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return runtime.InferenceSession(network, options, ["CPUExecutionProvider"])


class Bundle:
    """`controller_spec` is what this release builds from the manifest's settings."""

    def __init__(self, path: Path, manifest: Manifest, controller_spec: ControllerSpec) -> None:
        self.path = path
        self.manifest = manifest
        self.controller_spec = controller_spec
        network = self._read_network()
        for key, value in describe(controller_spec).items():
            if key != "meaning" and manifest.interface.get(key) != value:
                raise self._unfit(f"its {key} is not that of the task")
        try:
            self._session = onnx_session(network)
            error = self._replay()
        except UserError:
            raise
        except SystemExit:
            raise self._unfit("its base calls sys.exit") from None
        except Exception as trouble:  # onnxruntime's errors share no narrower class
            raise self._unfit(f"its network does not run ({type(trouble).__name__})") from None
        if not error <= TOLERANCE:
            raise self._unfit(f"its recorded commands come out different, by {error:.2g}")

    def actor(self, features: Array) -> Array:
        """Implements `core.controller.Actor`."""
        controller_spec = self.controller_spec
        numbers = self.controller_spec.features.size
        inputs = {"features": features[:, :numbers]}
        if controller_spec.memory:
            inputs["memory"] = features[:, numbers : numbers + controller_spec.memory]
        if controller_spec.image:
            inputs["image"] = features[:, numbers + controller_spec.memory :].reshape(
                -1, *controller_spec.image
            )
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
        scale = np.maximum(self.controller_spec.spec.action_half_range, 1.0)
        for vector in self.manifest.test_vectors:
            controller = Controller(self.controller_spec, 1, self.actor)
            commands = [
                controller(row[None], image=test_image(self.controller_spec, step)).command[0]
                for step, row in enumerate(np.array(vector.observations))
            ]
            errors.append((np.abs(np.array(commands) - vector.commands) / scale).max())
        return float(np.max(errors))

    def _unfit(self, cause: str) -> UserError:
        return UserError(f"the bundle {self.path} cannot run here: {cause}. Export the run again")


def is_bundle(folder: str | Path) -> bool:
    """Return whether the folder holds a bundle's manifest or its network."""
    return any(Path(folder, name).expanduser().exists() for name in (MANIFEST, NETWORK))
