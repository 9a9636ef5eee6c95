"""Our networks as ONNX models, with their normalizers inside."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

from residual_rl.learn.networks.actors_and_critics import ActorNetwork

# The oldest with layer normalization, so that a robot's old runtime reads the file too.
_OPSET = 17


def as_onnx(
    network: nn.Module, inputs: Mapping[str, tuple[int, ...]], outputs: Sequence[str]
) -> bytes:
    """Return a network as an ONNX file. Every input and output is float32, with a batch axis first.

    It uses torch's tracing exporter. The newer one starts at opset 18, and imports the compiler.

    Args:
        network: on the CPU. It returns one (batch, size) tensor for each of `outputs`.
        inputs: the name and shape, without the batch, of each argument of its `forward`.
        outputs: the names of its results.
    """
    examples = tuple(torch.zeros(2, *shape) for shape in inputs.values())
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of its age, and of branches that depend only on sizes
        torch.onnx.export(
            network,
            examples,
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    onnx.helper.strip_doc_string(model)  # these may hold paths of this machine
    with torch.no_grad():
        results = network(*examples)
    for output, result in zip(
        model.graph.output, results if isinstance(results, tuple) else [results], strict=True
    ):
        output.type.tensor_type.shape.dim[1].dim_value = result.shape[1]  # tracing may lose it
    onnx.checker.check_model(model)
    return model.SerializeToString()


def actor_as_onnx(actor: ActorNetwork) -> bytes:
    """Map `features` to `residual`, with `memory`, `image` and `next_memory` where it has them."""
    inputs: dict[str, tuple[int, ...]] = {"features": (actor.inputs,)}
    outputs = ["residual"]
    if actor.memory:
        inputs["memory"] = (actor.memory,)
        outputs.append("next_memory")
    if actor.image_encoder is not None:
        inputs["image"] = actor.image_encoder.shape
    return as_onnx(_SeparateInputs(actor), inputs, outputs)


class _SeparateInputs(nn.Module):
    """An actor takes and gives one flat vector. Its ONNX file names the parts."""

    def __init__(self, actor: ActorNetwork) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, *parts: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        actor = self.actor
        parts = tuple(part.flatten(1) for part in parts)
        if actor.image_encoder is not None:
            # Encoded here, since the actor would split the batch into a fixed number of pieces.
            parts = (*parts[:-1], actor.image_encoder.report(parts[-1], actor.normalizer(parts[0])))
        result = actor(torch.cat(parts, dim=1))
        if not actor.memory:
            return result
        return result[:, : -actor.memory], result[:, -actor.memory :]
