"""What every learner has: an actor, critics, their optimizers, and random state."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import Design
from residual_rl.core.errors import unknown_name
from residual_rl.core.settings import within
from residual_rl.learn.eyes import LARGEST_SHIFT, Eyes
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.networks import ActorNetwork, Critics
from residual_rl.learn.popart import PopArt
from residual_rl.learn.schedules import Schedule

# More rows than this would cost time and hardly move the normalizers.
_OBSERVED_AT_ONCE = 1024
_ESTIMATED_AT_ONCE = 256


@dataclass(frozen=True, kw_only=True)
class CollectingSettings:
    """conf/algo/ has the values and meanings of every learner's settings."""

    name: str
    envs: int = within(1, 65_536)

    @property
    def memory(self) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(CollectingSettings):
    hidden: tuple[int, ...] = within(1, 8192)
    layer_norm: bool
    discount: float = within(0.0, 1.0)
    reward_scale: float = within(1e-9)
    critic_learning_rate: float = within(0.0)
    max_gradient_norm: float = within(1e-9)
    critic_warmup_steps: int = within(0)
    popart: bool = False
    schedules: dict[str, Schedule | None] = field(default_factory=dict)


class Learner:
    """A subclass adds `explore` and `update`, in the form that its loop expects.

    scheduled: what `algo.schedules` may name. lacks: the options of a run that do not apply.
    """

    family: ClassVar[Literal["on_policy", "off_policy"]]
    settings_type: ClassVar[type[CollectingSettings]]
    scheduled: ClassVar[tuple[str, ...]] = ("learning_rate", "exploration", "bound")
    lacks: ClassVar[tuple[str, ...]] = ("pixels",)

    def __init__(
        self, settings: Any, inputs: Inputs, floor: float, seed: int, device: str = "cpu"
    ) -> None:
        self.settings, self.inputs, self.floor = settings, inputs, floor
        self.device, self.progress = torch.device(device), 0.0
        self.random = np.random.default_rng(seed)
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self._schedules = {n: one for n, one in getattr(settings, "schedules", {}).items() if one}
        for name, schedule in self._schedules.items():
            if name not in self.scheduled:
                raise unknown_name(f"schedule for algo={settings.name}", name, self.scheduled)
            schedule.check(name)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor = self.make_actor(settings, inputs.design, floor).to(self.device)
            self.networks["actor"] = self.actor
            self.build()
        self.networks.to(self.device)

    @classmethod
    def make_actor(cls, settings: Any, design: Design, floor: float) -> ActorNetwork:
        eyes = Eyes(design.image, len(design.estimated)) if design.image else None
        shape = (settings.hidden, settings.layer_norm, floor)
        cell = getattr(settings, "recurrent", "none")
        return ActorNetwork(
            design.features.size, design.residual_size, *shape, cell, design.memory, eyes
        )

    @classmethod
    def refused(cls, settings: Any) -> dict[str, str]:
        """Return the options of a run that cannot be on, each with what rules it out."""
        return dict.fromkeys(cls.lacks, f"algo={settings.name}")

    def build(self) -> None:
        """Add the critics, any further networks, and the optimizers `actor` and `critic`."""
        raise NotImplementedError

    def add_critics(self, actions: int = 0, count: int = 1, **outputs: Any) -> None:
        settings, inputs = self.settings, self.inputs
        layer_norm = settings.layer_norm or getattr(settings, "critic_layer_norm", False)
        shape = (settings.hidden, layer_norm, self.floor, inputs.extras)
        self.critics = Critics(inputs.number_size, actions, count, *shape, **outputs)
        if settings.popart:
            self.critics.popart = PopArt()
        self.networks["critics"] = self.critics.to(self.device)
        self.optimizers["critic"] = torch.optim.Adam(self.critics.parameters(), fused=True)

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
        self.actor.normalizer.observe(images[:, : self.actor.inputs])
        self.critics.normalizer.observe(self.critics.numbers(images))

    def factor(self, name: str) -> float:
        """Return the present factor on a scheduled setting."""
        return self._schedules[name](self.progress) if name in self._schedules else 1.0

    def anneal(self, progress: float) -> None:
        """Follow the schedules, as `progress` goes from 0 to 1."""
        self.progress = progress
        self.actor.reach.fill_(self.factor("bound"))
        for name, optimizer in self.optimizers.items():
            rate = getattr(self.settings, f"{name}_learning_rate")
            for group in optimizer.param_groups:
                group["lr"] = self.factor("learning_rate") * rate

    def augmented(self, states: Tensor) -> Tensor:
        """Return the states with each image shifted at random."""
        if not self.inputs.design.image:
            return states
        moves = self.random.integers(-LARGEST_SHIFT, LARGEST_SHIFT + 1, (len(states), 2))
        return self.inputs.shifted(states, moves)

    def seeing_loss(self, states: Tensor) -> Tensor:
        """Return the error of the eyes' estimate of the truth. Rewards alone teach them slowly."""
        if (eyes := self.actor.eyes) is None:
            return states.new_zeros(())
        states = states[torch.as_tensor(self.random.permutation(len(states))[:_ESTIMATED_AT_ONCE])]
        truth = self.critics.normalizer(self.critics.numbers(states))[:, self.inputs.estimated]
        estimate = eyes(states[:, self.inputs.pixels])[:, -eyes.estimates :]
        return nn.functional.smooth_l1_loss(estimate, truth, beta=0.1)

    def value_errors(self, values_of: Callable[[], Tensor], targets: Tensor) -> Tensor:
        """Return the critics' errors, in units of the targets' spread if Pop-Art is on."""
        if not isinstance(popart := self.critics.popart, PopArt):
            return values_of() - targets
        sharing = [net for net in self.networks.values() if isinstance(net, Critics)]
        popart.adapt(targets, [member[-1] for net in sharing for member in net.members])
        return (values_of() - targets) / popart.std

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
