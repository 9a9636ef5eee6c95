"""A small convolutional network that finds things in an image."""

import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array

KEYPOINTS = 16
LARGEST_SHIFT = 2  # pixels


class Eyes(nn.Module):
    """Each last channel becomes the point at which it peaks (Levine et al., 2016).

    The output is those points, then `estimates` numbers that a regression trains.
    """

    grid: Tensor

    def __init__(self, shape: tuple[int, ...], estimates: int, known: int = 0) -> None:
        """`known` numbers may follow an image, and help the estimate."""
        super().__init__()
        self.shape, self.estimates, self.known = shape, estimates, known
        self.outputs = 2 * KEYPOINTS + estimates
        self.convolutions = nn.Sequential(
            nn.Conv2d(shape[2], 16, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, KEYPOINTS, 3, padding=1),
        )
        self.estimator = nn.Sequential(
            nn.Linear(2 * KEYPOINTS + known, 128),
            nn.ReLU(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Linear(128, estimates),
        )
        sides = (torch.linspace(-1, 1, side // 4) for side in shape[:2])
        self.register_buffer("grid", torch.cartesian_prod(*sides), persistent=False)

    def forward(self, flat: Tensor) -> Tensor:
        """Take images as (..., height * width * channels) values from 0 to 255."""
        size = flat.shape[-1] - self.known
        images = flat[..., :size].reshape(-1, *self.shape).permute(0, 3, 1, 2)
        maps = self.convolutions(images * (1 / 64) - 2.0)
        points = (maps.flatten(2).softmax(dim=2) @ self.grid).reshape(*flat.shape[:-1], -1)
        return torch.cat([points, self.estimator(torch.cat([points, flat[..., size:]], -1))], -1)


def shifted(flat: Tensor, shape: tuple[int, ...], moves: Array) -> Tensor:
    """Move each image by its (down, across) pixels, repeating the edge (Kostrikov et al., 2020)."""
    images, steps = flat.reshape(-1, *shape), torch.as_tensor(moves, device=flat.device)
    rows, columns = (
        (torch.arange(side, device=flat.device) - steps[:, axis, None]).clamp(0, side - 1)
        for axis, side in enumerate(shape[:2])
    )
    everyone = torch.arange(len(images), device=flat.device)[:, None, None]
    return images[everyone, rows[:, :, None], columns[:, None]].reshape(flat.shape)
