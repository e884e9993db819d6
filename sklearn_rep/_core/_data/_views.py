"""The two views of a batch of rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from .._random import Random
from .._tensors import sent, to_tensor
from ._chunks import as_float64
from ._images import RowsToImages, random_crop, random_flip, random_lighting
from ._preprocessor import projected
from ._rows import Rows
from ._validation import plain

Augmentation = str | Callable[[np.ndarray, np.random.Generator], Any]

VIEW_NAMES = ("neighbors", "swap", "noise", "image", "flip")

# At strength 1: enough that the two views differ, while a row stays near its class.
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
    known = (callable(a) or (isinstance(a, str) and a in VIEW_NAMES) for a in items)
    if not items or not all(known):
        raise ValueError(
            f"augmentation must be 'auto', one of {VIEW_NAMES}, a callable f(X, rng), "
            f"or a list of such names and callables; got {augmentation!r}."
        )
    if input_shape is None and changes_images(items):
        raise ValueError(
            f"augmentation={augmentation!r} is for images, and needs "
            "input_shape=(channels, height, width)."
        )
    return items


def changes_images(augmentations: Sequence[Augmentation]) -> bool:
    """Tell whether some of these need to know the rows as images."""
    return "image" in augmentations or "flip" in augmentations


class Views:
    """A function from row indices to the encoder's input, changed at random.

    The changes come in a fixed order: callables, in the user's units; image
    transforms and swaps, on the scaled columns; then noise, after any PCA.
    """

    def __init__(
        self,
        rows: Rows,
        augmentations: Sequence[Augmentation],
        strength: float,
        input_shape: Sequence[int] | None,
        channels_last: bool,
        random: Random,
    ) -> None:
        self.rows = rows
        self.strength = strength
        self.random = random
        self.names = {a for a in augmentations if isinstance(a, str)}
        self.functions = [a for a in augmentations if callable(a)]
        self.projection = None
        preprocessor = rows.preprocessor
        needs_columns = self.names & {"swap", "image", "flip"}
        if needs_columns and preprocessor.projection is not None:
            self.projection = to_tensor(preprocessor.projection, rows.device)
            self.rows = rows.through(preprocessor.without_pca())
        if input_shape is not None:
            self.to_images = RowsToImages(input_shape, channels_last)
            # Centring took the mean image away, which must move with the rest.
            mean = preprocessor.offset - preprocessor.offset.mean()
            self.mean_image = to_tensor(mean * preprocessor.factors, rows.device)

    @property
    def are_random(self) -> bool:
        """Whether the rows are changed at all. Neighbours are only other rows."""
        return bool(self.functions or self.names - {"neighbors"})

    def __call__(self, index: Tensor) -> Tensor:
        x = self._by_functions(index) if self.functions else self.rows[index]
        if self.names & {"image", "flip"}:
            x = self._as_images(x + self.mean_image) - self.mean_image
        if "swap" in self.names:
            x = swap_cells(x, _SWAPPED_SHARE * self.strength, self.random)
        if self.projection is not None:
            x = projected(x, self.projection, self.rows.preprocessor.cosine)
        if "noise" in self.names:
            x = x + _NOISE * self.strength * self.random.normal(*x.shape)
        return x

    def _by_functions(self, index: Tensor) -> Tensor:
        # One call for each view: a function may draw one change for all of its rows.
        views = [self._one_view(half.numpy()) for half in index.chunk(2)]
        return self.rows.convert(np.concatenate(views))

    def _one_view(self, index: np.ndarray) -> np.ndarray:
        X = as_float64(self.rows.source[index])
        for function in self.functions:
            X = augmented(function, X, self.random.numpy)
        return X

    def _as_images(self, x: Tensor) -> Tensor:
        images = self.to_images(x)
        if "image" in self.names:
            images = random_crop(images, self.strength, self.random)
            images = random_lighting(images, self.strength, self.random)
        if "flip" in self.names:
            images = random_flip(images, self.random)
        return self.to_images.inverse(images)


def augmented(
    function: Callable[..., Any], X: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return what a user's function makes of float64 rows. It may work in place."""
    changed = plain(function(X.copy(), rng), "An augmentation's result")
    changed = changed.toarray() if sparse.issparse(changed) else np.asarray(changed)
    name = getattr(function, "__name__", function)
    if changed.shape != X.shape:
        raise ValueError(
            f"The augmentation {name} must keep the shape of X, but it turned "
            f"{X.shape} into {changed.shape}."
        )
    if changed.dtype.kind not in "biufO" or not np.isfinite(as_float64(changed)).all():
        raise ValueError(
            f"The augmentation {name} must return finite values, but it returned NaN, "
            "infinity or values that are not real numbers."
        )
    return as_float64(changed)


def swap_cells(x: Tensor, share: float, random: Random) -> Tensor:
    """Replace a share of the cells by the same column's value in a random row."""
    donors = sent(random.indices(len(x), *x.shape), x.device)
    return torch.where(random.uniform(*x.shape) < share, x.gather(0, donors), x)
