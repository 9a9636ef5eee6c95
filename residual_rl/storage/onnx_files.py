"""A user's ONNX model as one piece, with any weights that its exporter put in other files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from residual_rl.core.errors import UserError, needed
from residual_rl.storage.bundle import MAX_NETWORK_BYTES, read_network

# How a tensor that names another file is encoded. A model without these bytes is whole, so a
# robot's computer, which is only given whole ones, needs no `onnx` package.
_NAMES_A_FILE = b"\x0a\x08location\x12"


def read_whole_network(file: Path) -> bytes:
    """Return an ONNX model with its weights inside. They are read from its folder and no other."""
    network = read_network(file)
    if _NAMES_A_FILE not in network:
        return network
    onnx = needed("onnx", "a network whose weights are in another file", "Run: pip install onnx")
    try:
        model = onnx.load_model_from_string(network)
    except Exception:  # protobuf's own class, which only onnx depends on
        raise UserError(f"{file} is not a whole ONNX model; export it again") from None
    outside = [one for one in _tensors(model) if one.data_location == one.EXTERNAL]
    if not outside:
        return network

    folder = file.resolve().parent  # a link's weights lie beside the file that it points to
    size = len(network)
    for tensor in outside:
        name = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        weights = folder / name
        if not weights.is_file():
            raise UserError(
                f"{file} keeps its weights in {name}, which is not beside it; copy that file to "
                f"{folder}, or export the network again with external_data=False"
            )
        _check_size(file, weights.stat().st_size)
        try:
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        except (onnx.checker.ValidationError, ValueError):
            raise UserError(
                f"{file} cannot take its weights from {name}, which is cut short, a link, or "
                "outside the model's folder; put a whole copy beside the model, or export the "
                "network again with external_data=False"
            ) from None
        tensor.data_location = tensor.DEFAULT
        del tensor.external_data[:]
        size += len(tensor.raw_data)
        _check_size(file, size)
    return model.SerializeToString()


def _check_size(file: Path, size: int) -> None:
    if size > MAX_NETWORK_BYTES:
        raise UserError(
            f"{file} and its weights pass the limit of {MAX_NETWORK_BYTES:,} bytes; "
            "load the network in a Python function, and name that as the base"
        )


def _tensors(message: Any) -> Iterator[Any]:
    """Yield every tensor of a model, also those of its branches, functions and constants."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)
