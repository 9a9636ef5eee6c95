"""The actors and the critics."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.learn.networks.image_encoder import ActorImageEncoder
from residual_rl.learn.networks.normalizer import Normalizer

MAX_LAYERS = 16
MAX_WEIGHTS = 20_000_000
_SEEN_TOGETHER = 64  # images; more would not fit in a processor's cache


class Layers(nn.Sequential):
    """Calls its layers directly. In a small network, the usual way costs as much as they do."""

    def forward(self, input: Tensor) -> Tensor:
        """Return the input passed through each layer in turn."""
        for layer in self:
            input = layer.forward(input)
        return input


def mlp(inputs: int, hidden: Sequence[int], layer_norm: bool) -> nn.Sequential:
    """Return a linear layer and a ReLU for each width in `hidden`. It has no output layer."""
    if len(hidden) > MAX_LAYERS or sum(map(math.prod, pairwise([inputs, *hidden]))) > MAX_WEIGHTS:
        raise UserError(
            f"algo.hidden passes the limit of {MAX_LAYERS} layers or {MAX_WEIGHTS:,} weights; "
            "make it smaller"
        )
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *hidden]):
        layers.append(nn.Linear(before, after))
        if layer_norm:
            layers.append(nn.LayerNorm(after))
        layers.append(nn.ReLU(inplace=True))
    return Layers(*layers)


class ActorNetwork(nn.Module):
    """Raw features to a residual in (-1, 1). The head starts at zero, so it starts as the base.

    reach: the share of the residual's bound that it may use.
    cell: a recurrent layer after the others. Its output joins theirs.
    """

    reach: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        hidden: Sequence[int],
        layer_norm: bool,
        floor: float,
        cell: str = "none",
        memory: int = 0,
        image_encoder: ActorImageEncoder | None = None,
    ) -> None:
        super().__init__()
        self.inputs = inputs
        self.memory = memory
        self.image_encoder = image_encoder
        self.normalizer = Normalizer(inputs, floor)
        sizes = [inputs + (image_encoder.outputs if image_encoder else 0), *hidden]
        self.body = mlp(sizes[0], hidden, layer_norm)
        self.cell: nn.GRUCell | nn.LSTMCell | None = None
        if cell != "none":
            width = memory if cell == "gru" else memory // 2
            self.cell = (nn.GRUCell if cell == "gru" else nn.LSTMCell)(sizes[-1], width)
        self.head = nn.Linear(sizes[-1] + (self.cell.hidden_size if self.cell else 0), outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.register_buffer("reach", torch.ones(()))

    def trunk(self, features: Tensor) -> Tensor:
        """Return the last hidden layer, (..., width), for raw features, (..., entries)."""
        numbers = self.normalizer(features[..., : self.inputs])
        if self.image_encoder is not None:
            seen = self.having_looked(features)[..., self.inputs + self.memory :]
            numbers = torch.cat([numbers, seen], dim=-1)
        return self.body(numbers)

    @torch.no_grad()
    def having_looked(self, features: Tensor) -> Tensor:
        """Replace an image by its encoding, so that it can be used many times."""
        start = self.inputs + self.memory
        if self.image_encoder is None or features.shape[-1] == start + self.image_encoder.outputs:
            return features
        seen = [
            self.image_encoder.report(part[:, start:], self.normalizer(part[:, : self.inputs]))
            for part in features.split(_SEEN_TOGETHER)
        ]
        return torch.cat([features[..., :start], torch.cat(seen)], dim=-1)

    def deciding_parameters(self) -> list[nn.Parameter]:
        """Return those that rewards train, which the image encoder's are not."""
        return [p for name, p in self.named_parameters() if not name.startswith("image_encoder.")]

    def finish(self, hidden: Tensor) -> Tensor:
        """Return the residual, (..., residual entries), for the head's input."""
        return self.squashed(self.head(hidden))

    def squashed(self, output: Tensor) -> Tensor:
        """Return the head's output as a residual, within `reach` of zero."""
        return self.reach * torch.tanh(output)

    def forward(self, features: Tensor) -> Tensor:
        """A recurrent actor returns its new memory too, after the residual."""
        if self.cell is None:
            return self.finish(self.trunk(features))
        hidden, memory = self._remember(self.trunk(features), self._memory_in(features))
        return torch.cat([self.finish(hidden), memory], dim=1)

    def unrolled(self, features: Tensor) -> Tensor:
        """Return the head's input for (time, batch, entries), with gradients through the memory.

        The features' own memory gives the first step's, and is zero where an episode began.
        """
        stored = self._memory_in(features)
        steps = []
        memory = stored[0]
        carried = stored.any(dim=2, keepdim=True)
        for hidden, goes_on in zip(self.trunk(features), carried, strict=True):
            hidden, memory = self._remember(hidden, memory * goes_on)
            steps.append(hidden)
        return torch.stack(steps)

    def _memory_in(self, features: Tensor) -> Tensor:
        return features[..., self.inputs : self.inputs + self.memory]

    def _remember(self, hidden: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        assert self.cell is not None
        if isinstance(self.cell, nn.GRUCell):
            output = memory = self.cell(hidden, memory)
        else:
            output, kept = self.cell(hidden, memory.chunk(2, dim=1))
            memory = torch.cat([output, kept], dim=1)
        return torch.cat([hidden, output], dim=1), memory

    @torch.no_grad()
    def act(self, features: Array) -> Array:
        """Implements `core.controller.Actor`."""
        tensor = torch.as_tensor(features, device=self.reach.device)
        return self(tensor).cpu().numpy().astype(np.float64)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        state.setdefault(f"{prefix}reach", torch.ones(()))  # not every checkpoint has it
        super()._load_from_state_dict(state, prefix, *rest)


class DiscreteActor(ActorNetwork):
    """The head scores each residual of a discrete set. Of equals the first wins, which is zero."""

    action_set: Tensor

    def __init__(self, inputs: int, action_set: Array, *shape: Any) -> None:
        super().__init__(inputs, len(action_set), *shape)
        self.register_buffer("action_set", torch.tensor(action_set, dtype=torch.float32))

    def finish(self, hidden: Tensor) -> Tensor:
        """Return the residual of the set that the head scores highest."""
        return self.action_set[self.head(hidden).argmax(dim=-1)]


class HashActor(ActorNetwork):
    """Uniform noise that is a hash of the features, so that it repeats in any runtime.

    Every number in it is whole and below 2^24, and so is exact in 32 bits.
    """

    FINENESS = 4096.0
    DIGITS = 64.0
    LEVELS = 1024.0
    keys: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, (), False, 1.0)
        largest = min(self.LEVELS, 2**24 / self.DIGITS / inputs)
        self.register_buffer(
            "keys", torch.randint(1, math.floor(largest), (inputs, outputs)).float()
        )

    def forward(self, features: Tensor) -> Tensor:
        """Return the features' hash, shape (batch, residual entries), between -1 and 1."""
        digits = (features * self.FINENESS).floor().abs() % self.DIGITS
        return ((digits @ self.keys) % self.LEVELS + 0.5) * (2 / self.LEVELS) - 1.0


class Critics(nn.Module):
    """`count` independent value networks over one normalized input, and optionally an action.

    skipped: the part of a state that is an actor's memory or image.
    outputs: more than one gives a value for each choice. With `dueling`, they share a common part.
    """

    def __init__(
        self,
        inputs: int,
        actions: int,
        count: int,
        hidden: Sequence[int],
        layer_norm: bool,
        floor: float,
        skipped: slice = slice(0, 0),
        outputs: int = 1,
        dueling: bool = False,
    ) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs, floor)
        self._skipped = skipped
        self._dueling = dueling
        self.popart: nn.Module = nn.Identity()
        width = [inputs + actions, *hidden][-1]
        self.members: Any = nn.ModuleList(
            Layers(mlp(inputs + actions, hidden, layer_norm), nn.Linear(width, outputs + dueling))
            for _ in range(count)
        )

    def numbers(self, state: Tensor) -> Tensor:
        """Return states, (batch, entries), without the part that the critics do not read."""
        if state.shape[1] == len(self.normalizer.gain):
            return state
        return without_columns(state, self._skipped)

    def forward(
        self, state: Tensor, action: Tensor | None = None, chosen: Sequence[int] | None = None
    ) -> Tensor:
        """Return (networks, batch) values, or (networks, batch, choices)."""
        inputs = self.normalizer(self.numbers(state))
        if action is not None:
            inputs = torch.cat([inputs, action], dim=1)
        members = self.members if chosen is None else [self.members[index] for index in chosen]
        values = (
            _all_at_once(members, inputs)
            if len(members) > 2
            else torch.stack([m(inputs) for m in members])
        )
        if self._dueling:
            common = values[..., -1:]
            gains = values[..., :-1]
            values = common + gains - gains.mean(dim=-1, keepdim=True)
        return self.popart(values.squeeze(-1))


def without_columns(rows: Tensor, left_out: slice) -> Tensor:
    """Return (batch, entries) rows with a run of their entries cut out."""
    return torch.cat([rows[:, : left_out.start], rows[:, left_out.stop :]], dim=1)


def _all_at_once(members: Sequence[Any], inputs: Tensor) -> Tensor:
    """One batched product for each layer is much quicker than a loop over a large ensemble."""
    values = inputs.expand(len(members), *inputs.shape)
    for layers in zip(*([*member[0], member[1]] for member in members), strict=True):
        if isinstance(layers[0], nn.ReLU):
            values = values.relu()
            continue
        weight = torch.stack([layer.weight for layer in layers])
        bias = torch.stack([layer.bias for layer in layers])[:, None]
        if isinstance(layers[0], nn.Linear):
            values = torch.baddbmm(bias, values, weight.mT)
        else:
            values = torch.addcmul(
                bias, torch.layer_norm(values, weight.shape[1:]), weight[:, None]
            )
    return values
