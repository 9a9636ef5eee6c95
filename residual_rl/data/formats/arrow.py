"""Arrow and Parquet tables as arrays, within the limits on size."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.data.demonstration import check_expansion, check_size
from residual_rl.data.formats.hdf5 import INSTALL, MAX_NESTING

_ROWS_AT_ONCE = 4096


def batches(path: Path, wanted: Sequence[str]) -> Iterator[dict[str, Array]]:
    """Yield those of the columns that the file has. A structure's parts are named as a/b.

    `wanted` may name one part in that way, and the structure's others are then left unread.
    """
    refuse_pointer(path)
    arrow = needed("pyarrow", "an Arrow or Parquet file", INSTALL)
    expanded = 0
    for batch in (_parquet if path.suffix == ".parquet" else _arrow)(path, wanted):
        check_expansion(path, path.stat().st_size, expanded := expanded + batch.nbytes)
        columns = _chosen(arrow, batch, wanted)
        try:
            found = {k: v for n, one in columns.items() for k, v in _arrays(arrow, n, one).items()}
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        if batch.num_rows:
            yield found


def joined(pieces: Iterable[tuple[Path, dict[str, Array]]]) -> dict[str, Array]:
    """Return one episode's columns. Each piece comes with the path to name if it is too much."""
    kept = []
    size = 0
    for where, piece in pieces:
        check_size(where, [size := size + sum(values.size for values in piece.values())])
        kept.append(piece)
    return {name: np.concatenate([piece[name] for piece in kept]) for name in (kept or [{}])[0]}


def refuse_pointer(path: Path) -> None:
    """Raise `UserError` if the file is a Git LFS pointer in place of the data."""
    with path.open("rb") as file:
        if b"git-lfs.github.com/spec" in file.read(64):
            raise UserError(f"{path} is a Git LFS pointer, not the data. Run: git lfs pull")


def _chosen(arrow: Any, batch: Any, wanted: Sequence[str]) -> dict[str, Any]:
    columns = {}
    for name in wanted:
        whole, _, part = name.partition("/")
        column = batch[whole] if whole in batch.schema.names else None
        if name in batch.schema.names:
            columns[name] = batch[name]
        elif (
            column and arrow.types.is_struct(column.type) and part in [f.name for f in column.type]
        ):
            columns[name] = column.field(part)
    return columns


def _parquet(path: Path, wanted: Sequence[str]) -> Iterator[Any]:
    with needed("pyarrow.parquet", "a Parquet file", INSTALL).ParquetFile(path) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        parts = [group.column(index) for group in groups for index in range(group.num_columns)]
        paths = tuple(
            name if name in file.schema_arrow.names else name.replace("/", ".") for name in wanted
        )
        values = sum(p.num_values for p in parts if p.path_in_schema.startswith(paths))
        check_expansion(path, path.stat().st_size, 4 * values)
        names = [name for name in paths if name in file.schema_arrow.names or "." in name]
        yield from file.iter_batches(_ROWS_AT_ONCE, columns=names)


def _arrow(path: Path, wanted: Sequence[str]) -> Iterator[Any]:
    with path.open("rb") as source:
        file = needed("pyarrow.ipc", "an Arrow file", INSTALL).open_file(source)
        for index in range(file.num_record_batches):
            yield file.get_batch(index)


def _arrays(arrow: Any, name: str, column: Any) -> dict[str, Array]:
    if arrow.types.is_struct(column.type):
        if name.count("/") >= MAX_NESTING:
            raise UserError(f"'{name}' is nested more than {MAX_NESTING} deep; flatten it")
        parts = (_arrays(arrow, f"{name}/{f.name}", column.field(f.name)) for f in column.type)
        return {key: values for part in parts for key, values in part.items()}
    rows = len(column)
    flat = column
    while hasattr(flat, "value_lengths"):
        if len(flat.value_lengths().unique()) > 1:
            raise UserError(f"the rows of '{name}' differ in length; pad them, or drop the column")
        flat = flat.flatten()
    if not arrow.types.is_primitive(flat.type):
        return {}  # text, or an encoded image
    check_size(name, [len(flat)])
    values = np.array(flat.to_numpy(zero_copy_only=False))
    return {name: values if flat is column else values.reshape(rows, -1)}
