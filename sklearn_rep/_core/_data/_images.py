"""Rows as images, and random changes to a batch of them on their device."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._random import Random
from ._validation import positive_integers

# The largest change at strength 1. Larger ones teach more invariance, but soon change
# what a small image, such as a digit, shows.
_LOG_ZOOM = 0.2
_SHIFT = 0.1  # of the side
_TURN = 0.2  # radians
_LOG_CONTRAST = 0.3
_BRIGHTNESS = 0.3  # in deviations of the data


def checked_image_shape(input_shape: Any, n_features: int) -> list[int]:
    """Return `input_shape` as integers, if it describes rows of this width."""
    shape = positive_integers(input_shape, "input_shape")
    if len(shape) != 3 or math.prod(shape) != n_features:
        raise ValueError(
            "input_shape must be (channels, height, width) with a product of "
            f"{n_features}, the number of columns of X; got {input_shape}."
        )
    return shape


class RowsToImages(nn.Module):
    """Reshape flat rows to (n, channels, height, width). Saved networks name this."""

    def __init__(self, input_shape: Sequence[int], channels_last: bool) -> None:
        super().__init__()
        self.input_shape = tuple(input_shape)
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = self.input_shape
        if self.channels_last:
            return x.reshape(-1, height, width, channels).permute(0, 3, 1, 2)
        return x.reshape(-1, channels, height, width)

    def inverse(self, images: Tensor) -> Tensor:
        """Return images as flat rows."""
        return (images.permute(0, 2, 3, 1) if self.channels_last else images).flatten(1)


def random_crop(images: Tensor, strength: float, random: Random) -> Tensor:
    """Resample (n, c, h, w) images from a zoomed, turned and shifted window."""
    n, _, height, width = images.shape
    draws = strength * (2 * random.uniform(6, n, 1, 1) - 1)
    zoom = (_LOG_ZOOM * (draws[0] + draws[1:3] / 2)).exp()  # along x and along y
    shift = 2 * _SHIFT * draws[3:5]  # the grid runs from -1 to 1
    # A single row or column is a signal, which cannot turn.
    turn = _TURN * draws[5] * (min(height, width) > 1)
    cos = turn.cos()
    sin = turn.sin()
    x = zoom[0] * _pixel_centres(width, images)
    y = zoom[1] * _pixel_centres(height, images)[:, None]
    grid_x = cos * x - sin * (height / width) * y + shift[0]
    grid_y = sin * (width / height) * x + cos * y + shift[1]
    grid = torch.stack([grid_x, grid_y], dim=3)
    return functional.grid_sample(
        images, grid, padding_mode="border", align_corners=False
    )


def random_lighting(images: Tensor, strength: float, random: Random) -> Tensor:
    """Change the contrast and the brightness of (n, c, h, w) images."""
    draws = strength * (2 * random.uniform(2, len(images), 1, 1, 1) - 1)
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    gain = (_LOG_CONTRAST * draws[0]).exp()
    return (images - mean) * gain + (mean + _BRIGHTNESS * draws[1])


def random_flip(images: Tensor, random: Random) -> Tensor:
    """Mirror half of the (n, c, h, w) images, left to right."""
    return torch.where(
        random.uniform(len(images), 1, 1, 1) < 0.5, images.flip(3), images
    )


def _pixel_centres(side: int, like: Tensor) -> Tensor:
    return (2 * torch.arange(side, dtype=like.dtype, device=like.device) + 1) / side - 1
