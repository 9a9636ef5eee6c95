"""A base or estimator that is a file. Runs and bundles keep a copy, named for its content."""

import hashlib
import re
import shutil
from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.storage.bundle import read_network
from residual_rl.storage.files import replacing
from residual_rl.storage.manifest import MANIFEST, NETWORK
from residual_rl.storage.onnx_files import read_whole_network

MAX_NESTED_BUNDLES = 8
_KEPT = re.compile(r"(base|estimator)-[0-9a-f]{12}(\.onnx)?")


def locate(reference: str, holder: Path | None, kind: str) -> tuple[Path, str]:
    """Return its path and its kept name. `holder` is the run or bundle that names it."""
    if holder is not None and not _KEPT.fullmatch(reference):
        raise UserError(
            f"the {kind} '{reference}' lies outside {holder}; undo any edit to its config"
        )
    path = Path(reference).expanduser() if holder is None else holder / reference
    if sum(bool(_KEPT.fullmatch(part)) for part in path.parts) > MAX_NESTED_BUNDLES:
        raise UserError(f"bundles may be nested at most {MAX_NESTED_BUNDLES} deep, as bases")
    file = path / MANIFEST if path.is_dir() else path
    if not file.is_file():
        raise UserError(
            f"the {kind} {path} is not an ONNX file or a bundle. Check the path, export a run "
            "first, or name code as in mine.py:Mine"
        )
    if path.is_dir():  # a bundle has checksums of its own
        return path, f"{kind}-{_digest(read_network(file))}" if holder is None else reference
    if holder is not None and _digest(read_network(file)) not in reference:
        raise UserError(f"{path} is damaged; copy the whole folder again")
    return path, f"{kind}-{_digest(read_whole_network(file))}.onnx"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def keep(source: Path, copy: Path) -> None:
    """Copy an ONNX model with its weights, or a bundle with the networks inside it, to `copy`."""
    if source.is_dir():
        _keep_bundle(source, copy)
    elif not copy.exists():
        with replacing(copy) as partial:
            partial.write_bytes(read_whole_network(source))


def _keep_bundle(source: Path, copy: Path) -> None:
    """Its files are copied byte for byte, as its manifest holds their checksums."""
    if source.is_dir():
        copy.mkdir(exist_ok=True)
        for part in source.iterdir():
            if part.name in (MANIFEST, NETWORK) or _KEPT.fullmatch(part.name):
                _keep_bundle(part, copy / part.name)
    elif not copy.exists():
        with replacing(copy) as partial:
            shutil.copyfile(source, partial)
