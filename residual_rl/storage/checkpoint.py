"""Checkpoints: arrays as safetensors, everything else as JSON in its header. Never a pickle."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError
from residual_rl.storage.files import check_version, replacing
from residual_rl.storage.migrations import swapped_checkpoint_key

FORMAT_VERSION = 1
_ARRAY = "$array"


class DamagedCheckpoint(UserError):
    """A checkpoint is missing or unreadable. `finding` says how, without the advice."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}; restore it or use another")
        self.finding = finding


def save_checkpoint(path: Path, state: State) -> None:
    """Write nested dictionaries of arrays and plain values, whole or not at all."""
    arrays: dict[str, Array] = {}
    tree = json.dumps(_split(state, "", arrays))
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "tree": tree,
        "crc32": str(_checksum(tree, arrays)),
    }
    with replacing(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode  # safetensors would let only the owner read it
        try:
            save_file(arrays, partial, metadata)
        except SafetensorError as error:
            raise UserError(f"cannot write {path}: {error}. Check the disk") from None
        if partial.stat().st_mode != usual_mode:
            partial.chmod(usual_mode)


def load_checkpoint(path: Path) -> State:
    """Return what `save_checkpoint` wrote. Raise `DamagedCheckpoint` if it is not whole."""
    if not path.is_file():
        raise DamagedCheckpoint(f"the checkpoint {path} does not exist")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            check_version(max(int(metadata["format_version"]), 1), FORMAT_VERSION, path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if str(_checksum(metadata["tree"], arrays)) != metadata["crc32"]:
            raise ValueError("its checksum does not match")
        return json.loads(metadata["tree"], object_hook=lambda node: _joined(node, arrays))
    except UserError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedCheckpoint(f"the checkpoint {path} is damaged ({error})") from None


def _split(node: Any, name: str, arrays: dict[str, Array]) -> Any:
    if isinstance(node, np.ndarray):
        arrays[name] = np.asarray(node, order="C")
        return {_ARRAY: name}
    if isinstance(node, dict):
        stored = {swapped_checkpoint_key(key): value for key, value in node.items()}
        return {key: _split(value, f"{name}/{key}", arrays) for key, value in stored.items()}
    return node


def _joined(node: dict[str, Any], arrays: Mapping[str, Array]) -> Any:
    if _ARRAY in node:
        return arrays[node[_ARRAY]]
    return {swapped_checkpoint_key(key): value for key, value in node.items()}


def _checksum(tree: str, arrays: Mapping[str, Array]) -> int:
    checksum = zlib.crc32(tree.encode())
    for name in sorted(arrays):
        array = arrays[name]
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum
