"""What every learner has: an actor, critics, their optimizers, and random state."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array, State
from residual_rl.core.settings import within
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.networks import ActorNetwork, Critics

# More rows than this would cost time and hardly move the normalizers.
_OBSERVED_AT_ONCE = 1024


@dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    """The settings that all learners share. conf/algo/ has their values and meanings."""

    name: str
    envs: int = within(1, 65_536)
    hidden: tuple[int, ...] = within(1, 8192)
    layer_norm: bool
    critic_layer_norm: bool = False  # even where the actor has none
    discount: float = within(0.0, 1.0)
    reward_scale: float = within(1e-9)
    actor_learning_rate: float = within(0.0)
    critic_learning_rate: float = within(0.0)
    final_learning_rate_share: float = within(0.0, 1.0)
    max_gradient_norm: float = within(1e-9)
    critic_warmup_steps: int = within(0)


class Learner:
    """A subclass adds `explore` and `update`, in the form that its loop expects."""

    family: ClassVar[Literal["on_policy", "off_policy"]]
    settings_type: ClassVar[type[LearnerSettings]]

    def __init__(
        self, settings: Any, inputs: Inputs, floor: float, seed: int, device: str = "cpu"
    ) -> None:
        self.settings = settings
        self.inputs = inputs
        self.device = torch.device(device)
        self.random = np.random.default_rng(seed)
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        actions, count = self.critic_shape()
        hidden, norm = settings.hidden, settings.layer_norm
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor = ActorNetwork(
                inputs.feature_size, inputs.residual_size, hidden, norm, floor
            )
            norm |= settings.critic_layer_norm
            self.critics = Critics(inputs.state_size, actions, count, hidden, norm, floor)
        self.networks.update({"actor": self.actor, "critics": self.critics})
        self.networks.to(self.device)
        self.build()

    def critic_shape(self) -> tuple[int, int]:
        """Return the number of action inputs of each critic, and the number of critics."""
        raise NotImplementedError

    def build(self) -> None:
        """Add any further networks, and the optimizers `actor` and `critic`."""
        raise NotImplementedError

    def explore(self, features: Array) -> Array:
        """Return residuals to train on."""
        raise NotImplementedError

    def start_episodes(self, mask: Array) -> None:
        """Forget whatever exploration carries from one step to the next."""

    def tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def observe(self, states: Array) -> None:
        """Update the normalizers. They see every mirror image too, which keeps them symmetric."""
        sample = states[:: 1 + len(states) // _OBSERVED_AT_ONCE]
        images = self.inputs.all_state_images(self.tensor(sample)).flatten(0, 1)
        self.actor.normalizer.observe(self.inputs.features(images))
        self.critics.normalizer.observe(images)

    def anneal(self, progress: float) -> None:
        """Lower the learning rates linearly as `progress` goes from 0 to 1."""
        share = 1.0 - min(progress, 1.0) * (1.0 - self.settings.final_learning_rate_share)
        for name, optimizer in self.optimizers.items():
            for group in optimizer.param_groups:
                group["lr"] = share * getattr(self.settings, f"{name}_learning_rate")

    def descend(self, name: str, loss: Tensor) -> None:
        """Take one clipped gradient step with the named optimizer."""
        optimizer = self.optimizers[name]
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        # The fused optimizers misread a gradient that is a broadcast view.
        gradients = [g.contiguous() for g in torch.autograd.grad(loss, parameters)]
        norm = float(torch.linalg.vector_norm(torch.cat([g.flatten() for g in gradients])))
        if not np.isfinite(norm):
            raise FloatingPointError(f"the {name}'s gradient is not finite")
        if norm > self.settings.max_gradient_norm:
            torch._foreach_mul_(gradients, self.settings.max_gradient_norm / norm)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()

    def state(self) -> State:
        return {
            "networks": to_arrays(self.networks.state_dict()),
            "optimizers": {
                name: {str(k): to_arrays(v) for k, v in optimizer.state_dict()["state"].items()}
                for name, optimizer in self.optimizers.items()
            },
            "random": self.random.bit_generator.state,
        }

    def load_state(self, state: State) -> None:
        self.networks.load_state_dict(to_tensors(state["networks"]))
        for name, optimizer in self.optimizers.items():
            moments = {int(k): to_tensors(v) for k, v in state["optimizers"][name].items()}
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        self.random.bit_generator.state = state["random"]


def to_arrays(tensors: dict[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
