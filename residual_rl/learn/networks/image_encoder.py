"""A small convolutional network that finds things in an image."""

import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec

KEYPOINTS = 16
LARGEST_SHIFT = 2  # pixels


class ImageEncoder(nn.Module):
    """Each last channel becomes the point at which it peaks (Levine et al., 2016).

    The output is those points, then `estimates` numbers that a regression trains.
    """

    grid: Tensor

    def __init__(self, shape: tuple[int, ...], estimates: int, known: int = 0) -> None:
        """`known` numbers come with an image, and help the estimate."""
        super().__init__()
        self.shape = shape
        self.estimates = estimates
        self.known = known
        self.outputs = 2 * KEYPOINTS + estimates
        self.convolutions = nn.Sequential(
            nn.Conv2d(shape[2], 16, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, KEYPOINTS, 3, padding=1),
            # Left to themselves, the maps may go flat or all-or-nothing, and then stop learning.
            nn.InstanceNorm2d(KEYPOINTS, affine=True),
        )
        self.estimator = nn.Sequential(
            nn.Linear(2 * KEYPOINTS + known, 128),
            nn.ReLU(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Linear(128, estimates),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
                layer.get_parameter("bias").data.zero_()
        self.estimator.get_parameter("4.weight").data *= 0.1
        sides = (torch.linspace(-1, 1, side // 4) for side in shape[:2])
        self.register_buffer("grid", torch.cartesian_prod(*sides), persistent=False)

    def forward(self, flat: Tensor, known: Tensor) -> Tensor:
        """Take images as (batch, height * width * channels) values from 0 to 255."""
        images = flat.reshape(-1, *self.shape).permute(0, 3, 1, 2)
        maps = self.convolutions(images * (1 / 64) - 2.0)
        points = (maps.flatten(2).softmax(dim=2) @ self.grid).flatten(1)
        return torch.cat([points, self.estimator(torch.cat([points, known], dim=1))], dim=1)


class ActorImageEncoder(ImageEncoder):
    """An encoder that tells the actor how far its estimate lies from the sensors' reading.

    A residual learns from that difference several times faster than from the estimate itself.
    The two matrices pick entries out of the actor's normalized features.
    """

    GAIN = 3.0  # the difference is small beside the entry's own spread
    told: Tensor
    sensed: Tensor

    def __init__(self, controller_spec: ControllerSpec) -> None:
        assert controller_spec.vision is not None
        features = controller_spec.features
        known = controller_spec.spec.observation.indices(controller_spec.vision.known)
        super().__init__(controller_spec.image, len(controller_spec.estimated), len(known))
        for name, entries in (("told", known), ("sensed", controller_spec.estimated)):
            picks = torch.zeros(features.size, len(entries))
            picks[: len(features.visible)] = torch.tensor(features.visible[:, None] == entries)
            self.register_buffer(name, picks, persistent=False)

    def estimate(self, flat: Tensor, numbers: Tensor) -> Tensor:
        """Return the estimated entries, (batch, estimates), from flat images and their features."""
        return self(flat, numbers @ self.told)[:, -self.estimates :]

    def report(self, flat: Tensor, numbers: Tensor) -> Tensor:
        """Return the points, and the estimate's difference from the sensors, (batch, outputs)."""
        points, estimate = self(flat, numbers @ self.told).split([2 * KEYPOINTS, self.estimates], 1)
        return torch.cat([points, self.GAIN * (estimate - numbers @ self.sensed)], dim=1)


def shifted(flat: Tensor, shape: tuple[int, ...], moves: Array) -> Tensor:
    """Move each image by its (down, across) pixels, repeating the edge (Kostrikov et al., 2020)."""
    height, width, _ = shape
    away = torch.as_tensor(moves, device=flat.device)
    rows, columns = (
        (torch.arange(side, device=flat.device) - away[:, [axis]]).clamp(0, side - 1)
        for axis, side in enumerate((height, width))
    )
    each = torch.arange(len(flat), device=flat.device)[:, None, None]
    return flat.reshape(-1, *shape)[each, rows[:, :, None], columns[:, None]].reshape(flat.shape)
