"""What every learner has: an actor, critics, their optimizers, and random state."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import unknown_name
from residual_rl.core.settings import within
from residual_rl.learn.adam import Adam
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.networks.actors_and_critics import ActorNetwork, Critics
from residual_rl.learn.networks.image_encoder import LARGEST_SHIFT, ActorImageEncoder, shifted
from residual_rl.learn.networks.popart import PopArt
from residual_rl.learn.schedules import Schedule

# More rows than this would cost time and hardly move the normalizers.
_OBSERVED_AT_ONCE = 1024
_LESSON_IMAGES = 1024
_LESSON_BATCH = 16
_ENCODER_LEARNING_RATE = 1.5e-3
_NOT_EXPLORING = ("critics.members", "critics.normalizer", "target_")  # beginnings of names


@dataclass(frozen=True, kw_only=True)
class CollectingSettings:
    """conf/algo/ has the values and meanings of every learner's settings."""

    name: str
    envs: int = within(1, 65_536)

    @property
    def memory(self) -> int:
        """How many numbers the actor carries from one step to the next: by default none."""
        return 0


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(CollectingSettings):
    """What every learner with a critic has. conf/algo/ppo.yaml has the meanings."""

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
    imitates: what it takes from demonstrations as it trains. Any actor may be cloned beforehand.
    sees_by_reward: whether it can train an image encoder without the truth.
    noise: what exploration carries from one step to the next, with a row for each simulation.
    """

    family: ClassVar[Literal["on_policy", "off_policy"]]
    settings_type: ClassVar[type[CollectingSettings]]
    scheduled: ClassVar[tuple[str, ...]] = ("learning_rate", "exploration", "bound")
    lacks: ClassVar[tuple[str, ...]] = ("pixels",)
    imitates: ClassVar[Literal["never", "steps", "rewards"]] = "never"
    needs_demos: ClassVar[bool] = False
    sees_by_reward: ClassVar[bool] = False
    threads = 1  # how many cores an update may use

    def __init__(
        self, settings: Any, inputs: Inputs, floor: float, seed: int, device: str = "cpu"
    ) -> None:
        self.settings = settings
        self.inputs = inputs
        self.floor = floor
        self.device = torch.device(device)
        self.progress = 0.0
        self.seed = seed
        self.random = np.random.default_rng(seed)
        self.noise = np.zeros((settings.envs, 0))
        self.networks = nn.ModuleDict()
        self.optimizers: dict[str, Adam] = {}
        self._schedules = {n: one for n, one in getattr(settings, "schedules", {}).items() if one}
        for name, schedule in self._schedules.items():
            if name not in self.scheduled:
                raise unknown_name(f"schedule for algo={settings.name}", name, self.scheduled)
            schedule.check(name)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.actor = self.make_actor(settings, inputs.controller_spec, floor).to(self.device)
            self.networks["actor"] = self.actor
            self.build()
        if self.actor.image_encoder is not None and inputs.privileged:
            self.optimizers["image_encoder"] = Adam(self.actor.image_encoder.parameters())
        self.networks.to(self.device)

    @classmethod
    def make_actor(
        cls, settings: Any, controller_spec: ControllerSpec, floor: float
    ) -> ActorNetwork:
        """Return an untrained actor. `floor` is its normalizer's least standard deviation."""
        image_encoder = ActorImageEncoder(controller_spec) if controller_spec.image else None
        shape = (settings.hidden, settings.layer_norm, floor)
        cell = getattr(settings, "recurrent", "none")
        return ActorNetwork(
            controller_spec.features.size,
            controller_spec.residual_size,
            *shape,
            cell,
            controller_spec.memory,
            image_encoder,
        )

    @classmethod
    def refused(cls, settings: Any) -> dict[str, str]:
        """Return the options of a run that cannot be on, each with what rules it out."""
        return dict.fromkeys(cls.lacks, f"algo={settings.name}")

    def build(self) -> None:
        """Add the critics, any further networks, and the optimizers `actor` and `critic`."""
        raise NotImplementedError

    def add_critics(self, actions: int = 0, count: int = 1, **outputs: Any) -> None:
        """Add `count` critics and their optimizer.

        Each takes a state and `actions` more numbers.
        """
        settings = self.settings
        inputs = self.inputs
        layer_norm = settings.layer_norm or getattr(settings, "critic_layer_norm", False)
        shape = (settings.hidden, layer_norm, self.floor, inputs.extras)
        self.critics = Critics(inputs.number_size, actions, count, *shape, **outputs)
        if settings.popart:
            self.critics.popart = PopArt()
        self.networks["critics"] = self.critics.to(self.device)
        self.optimizers["critic"] = Adam(self.critics.parameters())

    def take_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Give the actor, and every copy of it, these weights."""
        for network in self.networks.modules():
            if isinstance(network, ActorNetwork):
                network.load_state_dict(weights)

    def explore(self, features: Array) -> Array:
        """Return residuals to train on."""
        raise NotImplementedError

    def start_episodes(self, mask: Array) -> None:
        """Forget whatever exploration carries from one step to the next."""

    @property
    def explores_by_row(self) -> bool:
        """Whether a simulation's exploration is the same whatever happens in the others."""
        return True

    @contextlib.contextmanager
    def exploring(self, random: np.random.Generator, noise: Array) -> Iterator[None]:
        """Explore on a block of simulations, with that block's own random numbers and `noise`."""
        own_random = self.random
        own_noise = self.noise
        self.random = random
        self.noise = noise
        try:
            yield
        finally:
            self.random = own_random
            self.noise = own_noise

    def policy_state(self) -> State:
        """Return what a copy of this learner needs in order to explore as it does."""
        tensors = self.networks.state_dict()
        needed = {name: one for name, one in tensors.items() if not name.startswith(_NOT_EXPLORING)}
        return {"networks": to_arrays(needed), "progress": self.progress}

    def load_policy_state(self, state: State) -> None:
        """Take what another learner's `policy_state` returned."""
        self.networks.load_state_dict(to_tensors(state["networks"]), strict=False)
        self.progress = state["progress"]

    def tensor(self, values: Array) -> Tensor:
        """Return an array as a float32 tensor on the learner's device."""
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def observe(self, states: Array) -> None:
        """Update the normalizers. They see every transformed sample too, and so stay symmetric."""
        sample = states[:: 1 + len(states) // _OBSERVED_AT_ONCE]
        samples = self.inputs.all_transformed_states(self.tensor(sample)).flatten(0, 1)
        self.actor.normalizer.observe(samples[:, : self.actor.inputs])
        if "critics" in self.networks:
            self.critics.normalizer.observe(self.critics.numbers(samples))

    def factor(self, name: str) -> float:
        """Return the present factor on a scheduled setting."""
        return self._schedules[name](self.progress) if name in self._schedules else 1.0

    def anneal(self, progress: float) -> None:
        """Follow the schedules, as `progress` goes from 0 to 1."""
        self.progress = progress
        self.actor.reach.fill_(self.factor("bound"))
        for name, optimizer in self.optimizers.items():
            rate = (
                _ENCODER_LEARNING_RATE
                if name == "image_encoder"
                else getattr(self.settings, f"{name}_learning_rate")
            )
            optimizer.rate = self.factor("learning_rate") * rate

    def learn_to_see(self, states: Tensor, most: int = _LESSON_IMAGES) -> dict[str, float]:
        """Regress the encoder on the truth, from shifted images. Rewards would teach it slowly."""
        image_encoder = self.actor.image_encoder
        if image_encoder is None or not self.inputs.privileged:
            return {}
        chosen = self.random.permutation(len(states))[:most]
        losses = []
        for rows in np.array_split(chosen, max(len(chosen) // _LESSON_BATCH, 1)):
            batch = states[torch.as_tensor(rows)]
            truth = self.critics.normalizer(self.critics.numbers(batch))[:, self.inputs.estimated]
            moves = self.shifts(len(rows))
            images = shifted(batch[:, self.inputs.pixels], image_encoder.shape, moves)
            estimate = image_encoder.estimate(
                images, self.actor.normalizer(batch[:, : self.actor.inputs])
            )
            loss = nn.functional.smooth_l1_loss(estimate, truth, beta=0.1)
            self.optimizers["image_encoder"].descend(loss, 1.0)
            losses.append(loss.item())
        return {"seeing_loss": float(np.mean(losses))}

    def shifts(self, count: int) -> Array:
        """Return a random move in pixels for each of some images, shape (count, 2)."""
        return self.random.integers(-LARGEST_SHIFT, LARGEST_SHIFT + 1, (count, 2))

    def value_errors(self, values_of: Callable[[], Tensor], targets: Tensor) -> Tensor:
        """Return the critics' errors, in units of the targets' spread if Pop-Art is on."""
        popart = self.critics.popart
        if not isinstance(popart, PopArt):
            return values_of() - targets
        sharing = [net for net in self.networks.values() if isinstance(net, Critics)]
        popart.adapt(targets, [member[-1] for net in sharing for member in net.members])
        return (values_of() - targets) / popart.std

    def descend(self, name: str, loss: Tensor) -> None:
        """Take one clipped gradient step with the named optimizer."""
        self.optimizers[name].descend(loss, self.settings.max_gradient_norm)

    def state(self) -> State:
        """Return the networks, optimizers and random state as arrays, for a checkpoint."""
        return {
            "networks": to_arrays(self.networks.state_dict()),
            "optimizers": {name: optimizer.state() for name, optimizer in self.optimizers.items()},
            "random": self.random.bit_generator.state,
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.networks.load_state_dict(to_tensors(state["networks"]))
        for name, optimizer in self.optimizers.items():
            optimizer.load_state(state["optimizers"][name])
        self.random.bit_generator.state = state["random"]


def to_arrays(tensors: dict[str, Tensor]) -> dict[str, Array]:
    """Return NumPy copies of named tensors."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def to_tensors(arrays: dict[str, Array]) -> dict[str, Tensor]:
    """Return tensor copies of named arrays."""
    return {name: torch.tensor(array) for name, array in arrays.items()}
