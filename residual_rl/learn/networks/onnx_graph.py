"""Our networks as ONNX models, with their normalizers inside."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper
from torch import nn

from residual_rl.learn.networks.actors_and_critics import ActorNetwork, DiscreteActor, HashActor
from residual_rl.learn.networks.image_encoder import ImageEncoder
from residual_rl.learn.networks.normalizer import CLIP, Normalizer

# The oldest with layer normalization, so that a robot's old runtime reads the file too.
_OPSET, _IR_VERSION = 17, 8


class Graph:
    """Calling it adds a node. An input is another node's name, or a constant."""

    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._weights: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        output = str(len(self._nodes))
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        values = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        values = values.astype(np.int64 if values.dtype.kind == "i" else np.float32)
        self._weights.append(numpy_helper.from_array(values, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def parts(self, source: str, count: int, size: int) -> list[str]:
        return [self("Slice", source, [n * size], [(n + 1) * size], [1]) for n in range(count)]

    def normalized(self, source: str, normalizer: Normalizer) -> str:
        scaled = self("Mul", self("Sub", source, normalizer.shift), normalizer.gain)
        return self("Clip", scaled, -CLIP, CLIP)

    def layers(self, source: str, layers: Iterable[nn.Module]) -> str:
        for layer in layers:
            if isinstance(layer, nn.Linear):
                source = self("Gemm", source, layer.weight, layer.bias, transB=1)
            elif isinstance(layer, nn.LayerNorm):
                source = self(
                    "LayerNormalization", source, layer.weight, layer.bias, epsilon=layer.eps
                )
            elif isinstance(layer, nn.InstanceNorm2d):
                source = self("InstanceNormalization", source, layer.weight, layer.bias)
            elif isinstance(layer, nn.Conv2d):
                shape = {"strides": layer.stride, "pads": [*layer.padding] * 2}
                source = self("Conv", source, layer.weight, layer.bias, **shape)
            else:
                assert isinstance(layer, nn.ReLU)
                source = self("Relu", source)
        return source

    def seen(self, image_encoder: ImageEncoder, *known: str) -> tuple[str, str]:
        """Return the points and the estimate, from the input `image`."""
        images = self("Transpose", "image", perm=[0, 3, 1, 2])
        maps = self.layers(
            self("Sub", self("Mul", images, 1 / 64), 2.0), image_encoder.convolutions
        )
        peaks = self("Softmax", self("Reshape", maps, [0, 0, -1]), axis=2)
        points = self("Flatten", self("MatMul", peaks, image_encoder.grid))
        return points, self.layers(self("Concat", points, *known, axis=1), image_encoder.estimator)

    def model(
        self, inputs: Mapping[str, tuple[int, ...]], outputs: Mapping[str, tuple[str, int]]
    ) -> bytes:
        """Every input and output is float32, with a batch axis first."""
        for name, (source, _) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [source], [name]))
        sources, results = (
            [helper.make_tensor_value_info(n, TensorProto.FLOAT, ["batch", *s]) for n, s in shapes]
            for shapes in (inputs.items(), [(n, [size]) for n, (_, size) in outputs.items()])
        )
        model = helper.make_model(
            helper.make_graph(self._nodes, "network", sources, results, self._weights),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="residual-rl",
        )
        checker.check_model(model)
        return model.SerializeToString()


def actor_as_onnx(actor: ActorNetwork) -> bytes:
    """Map `features` to `residual`, with `memory`, `image` and `next_memory` where it has them."""
    graph, size = Graph(), actor.head.out_features
    inputs: dict[str, tuple[int, ...]] = {"features": (actor.inputs,)}
    if isinstance(actor, HashActor):
        return graph.model(inputs, {"residual": (_hashed(graph, actor), size)})
    hidden, outputs = graph.normalized("features", actor.normalizer), {}
    if (image_encoder := actor.image_encoder) is not None:
        told = [graph("MatMul", hidden, image_encoder.told)] if image_encoder.known else []
        points, estimate = graph.seen(image_encoder, *told)
        difference = graph("Sub", estimate, graph("MatMul", hidden, image_encoder.sensed))
        hidden = graph(
            "Concat", hidden, points, graph("Mul", difference, image_encoder.GAIN), axis=1
        )
    hidden = graph.layers(hidden, actor.body)
    if actor.cell is not None:
        output, memory = _remembered(graph, hidden, actor.cell)
        hidden = graph("Concat", hidden, output, axis=1)
        inputs["memory"], outputs["next_memory"] = (actor.memory,), (memory, actor.memory)
    if actor.image_encoder is not None:
        inputs["image"] = actor.image_encoder.shape
    scores = graph.layers(hidden, [actor.head])
    if isinstance(actor, DiscreteActor):
        best = graph("ArgMax", scores, axis=1, keepdims=0)
        residual, size = graph("Gather", actor.action_set, best), actor.action_set.shape[1]
    else:
        residual = graph("Mul", graph("Tanh", scores), actor.reach)
    return graph.model(inputs, {"residual": (residual, size), **outputs})


def _hashed(graph: Graph, actor: HashActor) -> str:
    whole = graph("Abs", graph("Floor", graph("Mul", "features", actor.FINENESS)))
    mixed = graph("MatMul", graph("Mod", whole, actor.DIGITS, fmod=1), actor.keys)
    level = graph("Add", graph("Mod", mixed, actor.LEVELS, fmod=1), 0.5)
    return graph("Sub", graph("Mul", level, 2 / actor.LEVELS), 1.0)


def _remembered(graph: Graph, hidden: str, cell: nn.GRUCell | nn.LSTMCell) -> tuple[str, str]:
    """Return the cell's output and its new memory. The gates are in torch's order."""
    size = cell.hidden_size
    last, kept = graph.parts("memory", 2, size) if isinstance(cell, nn.LSTMCell) else ("memory", "")
    new = graph("Gemm", hidden, cell.weight_ih, cell.bias_ih, transB=1)
    old = graph("Gemm", last, cell.weight_hh, cell.bias_hh, transB=1)
    both = graph("Add", new, old)
    if isinstance(cell, nn.GRUCell):
        reset, stays = graph.parts(graph("Sigmoid", both), 2, size)
        recalled = graph("Mul", reset, graph.parts(old, 3, size)[2])
        fresh = graph("Tanh", graph("Add", graph.parts(new, 3, size)[2], recalled))
        output = graph("Add", fresh, graph("Mul", stays, graph("Sub", last, fresh)))
        return output, output
    enters, stays, _, leaves = graph.parts(graph("Sigmoid", both), 4, size)
    fresh = graph("Tanh", graph.parts(both, 4, size)[2])
    kept = graph("Add", graph("Mul", stays, kept), graph("Mul", enters, fresh))
    output = graph("Mul", leaves, graph("Tanh", kept))
    return output, graph("Concat", output, kept, axis=1)
