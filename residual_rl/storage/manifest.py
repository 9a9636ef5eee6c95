"""manifest.json: all that a bundle holds besides its network."""

import base64
import dataclasses
import hashlib
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.robot.rig import Rig
from residual_rl.robot.solids import Solids
from residual_rl.storage.files import check_version, parse_json, read_json_text, write_text
from residual_rl.storage.migrations import current_manifest

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
NETWORK = "policy.onnx"
MAX_MANIFEST_BYTES = 20_000_000
_ARRAY = "$npy"
_LONG = ("solids", "test_vectors")


@dataclass(frozen=True)
class Experience:
    """What the policy met and did in simulation, for each observation or command entry.

    deflection: for each joint position command, the furthest that its joint rested from it.
    Format 1 does not have it.
    """

    lowest: tuple[float, ...]
    highest: tuple[float, ...]
    largest_step: tuple[float, ...]
    deflection: dict[str, float] | None = None

    def joined(self, other: "Experience") -> "Experience":
        """Return what either of two policies met and did."""
        ours = self.deflection or {}
        theirs = other.deflection or {}
        return Experience(
            tuple(map(min, self.lowest, other.lowest)),
            tuple(map(max, self.highest, other.highest)),
            tuple(map(max, self.largest_step, other.largest_step)),
            {name: max(value, theirs.get(name, 0.0)) for name, value in ours.items()},
        )


@dataclass(frozen=True)
class TestVector:
    """The start of an episode, as the training checkpoint played it."""

    observations: Any
    commands: Any


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """`env`, `randomization`, `base`, `history`, `pixels`, `clock` and `engine` are the run's.

    `env` has the base's parameters as the user gave them. `adaptation` has those that training
    chose, and any predictor and trim, as `packed` gives them. `retuned_params` are those of the
    retuned base, which was judged alone. `share_at_goal` of simulated episodes begin at their goal.
    """

    format_version: int = FORMAT_VERSION
    env: dict[str, Any]
    randomization: dict[str, Any]
    base: Literal["scripted", "none"]
    history: int = within(0, 100)
    memory: int = within(0, 100_000, default=0)
    pixels: bool = False
    clock: bool = False
    engine: str
    checkpoint_steps: int
    interface: dict[str, Any]
    network_sha256: str
    experience: Experience
    rig: Rig | None
    adaptation: dict[str, Any] | None = None
    retuned_params: dict[str, float] | None = None
    share_at_goal: float | None = None
    solids: tuple[Solids, ...] = ()
    sources: dict[str, str] | None = None  # a digest of each of the user's files
    test_vectors: tuple[TestVector, ...]

    def write(self, folder: Path) -> None:
        """Write manifest.json into a bundle's folder."""
        data = json.loads(json.dumps(dataclasses.asdict(self)))
        data["checksum"] = _checksum(data)
        # The shapes and the test vectors stay on one line each, so that the rest can be read.
        lines = (
            f'"{key}": {json.dumps(value, indent=None if key in _LONG else 1)}'
            for key, value in data.items()
        )
        write_text(folder / MANIFEST, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Return a bundle's manifest, of this or an earlier format, once its checksum holds."""
        path = folder / MANIFEST
        data = parse_json(read_json_text(path, MAX_MANIFEST_BYTES), path)
        check_version(data.get("format_version"), FORMAT_VERSION, path)
        if data.pop("checksum", None) != _checksum(data):
            raise UserError(f"{path} was changed or damaged after export; export the run again")
        try:
            return parse(cls, current_manifest(data))
        except UserError as error:
            raise UserError(f"{path}: {error}") from None


def packed(node: Any) -> Any:
    """Return nested dictionaries as JSON data, with each array a base64 .npy file."""
    if isinstance(node, np.ndarray):
        np.save(file := io.BytesIO(), node, allow_pickle=False)
        return {_ARRAY: base64.b64encode(file.getvalue()).decode()}
    return {key: packed(value) for key, value in node.items()} if isinstance(node, dict) else node


def unpacked(node: Any) -> Any:
    """Undo `packed`. Raise a ValueError for an array that is damaged."""
    if not isinstance(node, dict):
        return node
    if _ARRAY in node:
        file = io.BytesIO(base64.b64decode(str(node[_ARRAY])))
        return np.lib.format.read_array(file, allow_pickle=False)
    return {key: unpacked(value) for key, value in node.items()}


def test_image(controller_spec: ControllerSpec, step: int) -> Array | None:
    """Return the stripes that stand for a test vector's camera, which would be large to store."""
    if not controller_spec.image:
        return None
    row, column, channel = np.indices(controller_spec.image)
    return ((7 * row + 3 * column * (channel + 1) + 11 * step) % 256).astype(np.uint8)[None]


def describe(controller_spec: ControllerSpec) -> dict[str, Any]:
    """Return the names, units, limits and rate by which a controller meets the world."""
    spec = controller_spec.spec
    bounds = np.zeros(controller_spec.spec.action.size)
    bounds[controller_spec.corrected] = controller_spec.scale
    limits = np.column_stack([spec.action_low, spec.action_high, bounds]).tolist()
    return {
        "control_period_s": spec.control_period_s,
        "meaning": "command = clip(base + residual_bound * residual, low, high)",
        "observation": dict(spec.observation.units),
        "command": {
            name: {"unit": unit, "low": low, "high": high, "residual_bound": bound}
            for (name, unit), (low, high, bound) in zip(
                spec.action.units.items(), limits, strict=True
            )
        },
        "network_input": dict(controller_spec.features.describe()),
        "network_output": [spec.action.entries[index] for index in controller_spec.corrected],
    }


def _checksum(data: dict[str, Any]) -> str:
    """Of the content, so that other line ends, spacing or key order do no harm."""
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()
