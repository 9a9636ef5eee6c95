"""A LeRobot data set, v2.1 or v3: Parquet tables that meta/info.json describes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.errors import UserError, needed
from residual_rl.data.recordings.channels import MAX_VALUES, Channel
from residual_rl.storage.files import parse_json, read_json_text

INFO = Path("meta", "info.json")
_USUALLY = {"observation.state": "joint_position", "action": "command.position"}
_BOOKKEEPING = {"timestamp": ("time", "s"), "episode_index": ("episode", "")}


def read_info(folder: Path) -> dict[str, Any]:
    info = parse_json(read_json_text(folder / INFO), folder / INFO)
    features = info.get("features")
    if not isinstance(features, dict) or not all(isinstance(f, dict) for f in features.values()):
        raise UserError(f"{folder / INFO} lists no features; copy the data set again")
    return info


def data_files(folder: Path) -> list[Path]:
    if not (files := sorted(folder.glob("data/*/*.parquet"))):
        raise UserError(f"{folder} has no data/chunk-*/*.parquet; download the whole data set")
    return files


def entry_names(feature: dict[str, Any]) -> list[str]:
    parts = feature.get("names")
    parts = next(iter(parts.values()), None) if isinstance(parts, dict) else parts
    return list(map(str, parts)) if isinstance(parts, list) else []


def read_lerobot(folder: Path) -> Iterator[tuple[Path, list[Channel]]]:
    """Yield each file's columns. The format has no units, so they must be stated."""
    install = 'Run: pip install "residual-rl[logs]"'
    parquet = needed("pyarrow.parquet", "a LeRobot data set", install)
    features, files = read_info(folder)["features"], data_files(folder)
    wanted = [
        name
        for name, feature in features.items()
        if str(feature.get("dtype")).startswith("float") or name in _BOOKKEEPING
    ]
    for file in files:
        try:
            with parquet.ParquetFile(file) as source:
                groups = [source.metadata.row_group(i) for i in range(source.num_row_groups)]
                parts = (group.column(i) for group in groups for i in range(group.num_columns))
                if sum(part.num_values for part in parts) > MAX_VALUES:
                    raise ValueError(f"it passes the limit of {MAX_VALUES:,} values")
                table = source.read([name for name in wanted if name in source.schema_arrow.names])
            columns = {
                name: np.array(table[name].to_pylist(), dtype=float).reshape(len(table), -1)
                for name in table.column_names
            }
        except (ValueError, TypeError, OSError, RuntimeError, LookupError) as error:
            raise UserError(
                f"cannot read {file}: {error!s:.200}. If it is a Git LFS pointer, run: git lfs pull"
            ) from None
        yield file, [c for name, v in columns.items() for c in _channels(name, features[name], v)]


def _channels(name: str, feature: dict[str, Any], values: np.ndarray) -> list[Channel]:
    if name in _BOOKKEEPING:
        alias, unit = _BOOKKEEPING[name]
        return [Channel((name, alias), values[:, 0], unit)]
    if len(parts := entry_names(feature)) != values.shape[1]:
        parts = list(map(str, range(values.shape[1])))
    stems = [part.removesuffix(".pos") for part in parts]
    return [
        Channel((f"{name}.{part}", f"{name}.{stem}", f"{_USUALLY.get(name, name)}.{stem}"), v, None)
        for part, stem, v in zip(parts, stems, values.T, strict=True)
    ]
