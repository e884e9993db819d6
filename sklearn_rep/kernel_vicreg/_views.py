"""The two views of a batch of rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from ._images import random_crop, random_flip, random_lighting
from ._loss import KernelVICRegLoss

Augmentation = str | Callable[[np.ndarray, np.random.Generator], Any]

NAMES = ("neighbors", "swap", "noise", "image", "flip")

# At strength 1.
_SWAPPED_SHARE = 0.2
_NOISE = 0.5  # in deviations of the data


def checked_augmentations(augmentation: Any, input_shape: Any) -> list[Augmentation]:
    """Return the `augmentation` parameter as a list of names and callables."""
    if isinstance(augmentation, list | tuple):
        items = list(augmentation)
    elif augmentation == "auto":
        items = ["neighbors"] if input_shape is None else ["image"]
    else:
        items = [augmentation]
    known = (callable(a) or (isinstance(a, str) and a in NAMES) for a in items)
    if not items or not all(known):
        raise ValueError(
            f"augmentation must be 'auto', one of {NAMES}, a callable f(X, rng), or a "
            f"list of such names and callables; got {augmentation!r}."
        )
    if input_shape is None and ("image" in items or "flip" in items):
        raise ValueError(
            f"augmentation={augmentation!r} is for images, and needs "
            "input_shape=(channels, height, width)."
        )
    return items


class Views:
    """A function from row indices to the encoder's input, changed at random.

    The changes come in a fixed order: callables, in the user's units; image
    transforms and swaps, on the scaled columns; then noise, after any PCA.
    """

    def __init__(
        self,
        rows: _core.Rows,
        augmentations: Sequence[Augmentation],
        strength: float,
        input_shape: Sequence[int] | None,
        channels_last: bool,
        random: _core.Random,
    ) -> None:
        self.rows, self.strength, self.random = rows, strength, random
        self.names = {a for a in augmentations if isinstance(a, str)}
        self.functions = [a for a in augmentations if callable(a)]
        self.projection = None
        scaling = rows.scaling
        if self.names & {"swap", "image", "flip"} and scaling["projection"] is not None:
            self.projection = _core.to_tensor(scaling["projection"], rows.device)
            unprojected: _core.Scaling = {**scaling, "projection": None}
            self.rows = _core.Rows(rows.source, unprojected, rows.device)
        if input_shape is not None:
            self.to_images = _core.RowsToImages(input_shape, channels_last)
            # Centring took the mean image away, which must move with the rest.
            mean = (scaling["offset"] - scaling["offset"].mean()) / scaling["scale"]
            self.mean_image = _core.to_tensor(mean, rows.device)

    def __call__(self, index: Tensor) -> Tensor:
        x = self._by_functions(index) if self.functions else self.rows[index]
        if self.names & {"image", "flip"}:
            x = self._as_images(x + self.mean_image) - self.mean_image
        if "swap" in self.names:
            x = swap_cells(x, _SWAPPED_SHARE * self.strength, self.random)
        if self.projection is not None:
            x = x @ self.projection
        if "noise" in self.names:
            x = x + _NOISE * self.strength * self.random.normal(*x.shape)
        return x

    def _by_functions(self, index: Tensor) -> Tensor:
        # One call for each view: a function may draw one change for all of its rows.
        views = [self._one_view(half.numpy()) for half in index.chunk(2)]
        return self.rows.convert(np.concatenate(views))

    def _one_view(self, index: np.ndarray) -> np.ndarray:
        X = _core.as_float64(self.rows.source[index])
        shape = X.shape
        for function in self.functions:
            X = _core.as_float64(_core.from_tensor(function(X, self.random.numpy)))
            if X.shape != shape or not np.isfinite(X).all():
                raise ValueError(
                    f"augmentation {function!r} must return finite values in the shape "
                    f"of its input, {shape}; got shape {X.shape} with "
                    f"{np.sum(~np.isfinite(X))} NaN or infinite values."
                )
        return X

    def _as_images(self, x: Tensor) -> Tensor:
        images = self.to_images(x)
        if "image" in self.names:
            images = random_crop(images, self.strength, self.random)
            images = random_lighting(images, self.strength, self.random)
        if "flip" in self.names:
            images = random_flip(images, self.random)
        if self.to_images.channels_last:
            images = images.permute(0, 2, 3, 1)
        return images.reshape(x.shape)


def swap_cells(x: Tensor, share: float, random: _core.Random) -> Tensor:
    """Replace a share of the cells by the same column's value in a random row."""
    donors = random.indices(len(x), *x.shape).to(x.device, non_blocking=True)
    return torch.where(random.uniform(*x.shape) < share, x.gather(0, donors), x)


class TwoViews(_core.Objective):
    """The loss between the projections of the two halves of a batch."""

    def __init__(
        self,
        views: Views,
        encoder: nn.Module,
        projector: nn.Module,
        loss: KernelVICRegLoss,
    ) -> None:
        super().__init__()
        self.views, self.encoder, self.projector = views, encoder, projector
        self.loss = loss

    def forward(self, pairs: Tensor) -> dict[str, Tensor]:
        projections = self.projector(self.encoder(self.views(pairs)))
        half = len(pairs) // 2
        return self.loss.terms(projections[:half], projections[half:])
