"""Trains a network to read observation entries from a stored set of images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array
from residual_rl.learn.networks.image_encoder import ImageEncoder
from residual_rl.learn.networks.normalizer import Normalizer
from residual_rl.learn.networks.onnx_export import as_onnx

_BATCH = 32


@dataclass(frozen=True)
class ImageSet:
    """Examples for an estimator, with a row for each image.

    Attributes:
        image: shape (images, height, width, channels), as bytes.
        known: the observation entries that it is given too.
        truth: those that it should estimate, in their own units.
    """

    image: Array
    known: Array
    truth: Array


class EstimatorNetwork(nn.Module):
    """A linear guess from the known entries, which the image encoder then corrects."""

    def __init__(self, data: ImageSet) -> None:
        super().__init__()
        known = torch.tensor(data.known)
        truth = torch.tensor(data.truth)
        self.image_encoder = ImageEncoder(data.image.shape[1:], truth.shape[1], known.shape[1])
        self.inputs = Normalizer(known.shape[1])
        self.errors = Normalizer(truth.shape[1], 1e-4)
        self.inputs.observe(known)
        terms = torch.cat([self.inputs(known), torch.ones(len(known), 1)], dim=1).double()
        ridge = terms.T @ terms + 1e-3 * len(terms) * torch.eye(terms.shape[1])
        weights = torch.linalg.solve(ridge, terms.T @ truth.double())[:-1].float()
        self.weights = nn.Parameter(weights, requires_grad=False)
        self.errors.observe(truth - self.inputs(known) @ weights)

    def forward(self, image: Tensor, known: Tensor) -> Tensor:
        """Return the estimates, (batch, entries), from values of 0 to 255 and the known entries."""
        numbers = self.inputs(known)
        seen = self.image_encoder(image.flatten(1).float(), numbers)
        correction = seen[:, -self.image_encoder.estimates :] / self.errors.gain + self.errors.shift
        return numbers @ self.weights + correction

    def as_onnx(self) -> bytes:
        """Return it as an ONNX file, from `image` and `known` to `estimate`."""
        inputs = {"image": self.image_encoder.shape, "known": (self.image_encoder.known,)}
        return as_onnx(self, inputs, ["estimate"])


def train_estimator(
    data: ImageSet, updates: int, seed: int, device: str, on_update: Callable[[], object]
) -> EstimatorNetwork:
    """Return a network on the CPU, after `updates` steps on `device`, each told to `on_update`."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = EstimatorNetwork(data).to(device)
    image, known, truth = (torch.as_tensor(part, device=device) for part in vars(data).values())
    optimizer = torch.optim.Adam(network.image_encoder.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, updates + 2, pct_start=0.1)
    random = np.random.default_rng(seed)
    for _ in range(updates):
        rows = torch.as_tensor(random.integers(len(image), size=_BATCH), device=device)
        errors = (network(image[rows], known[rows]) - truth[rows]) * network.errors.gain
        optimizer.zero_grad()
        nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.05).backward()
        nn.utils.clip_grad_norm_(network.image_encoder.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        on_update()
    return network.cpu()
