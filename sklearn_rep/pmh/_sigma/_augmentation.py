"""D3: the nuisance is what a set of augmentations does."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..._core import RowsToImages, as_float64, augmented, checked_image_shape
from ._base import SigmaTaskEstimator
from ._spectrum import max_displacements
from ._structure import DEFAULT_NOISE

# Of each augmentation. They give a variance to about 6% and 2%.
_MIN_DRAWS = 512
_MAX_DRAWS = 4096
_GAIN_DEVIATION = 0.1  # slight, as the default noise is
# Baselines and light are smooth: they have this many of the lowest patterns a side.
_N_PATTERNS = 3


def _noise(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    return X + DEFAULT_NOISE * scale * rng.standard_normal(X.shape)


def _offset(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    return X + scale * rng.standard_normal((len(X), 1))


def _gain(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    return X * rng.normal(1, _GAIN_DEVIATION, (len(X), 1))


def _baseline(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    curves = np.polynomial.legendre.legvander(
        np.linspace(-1, 1, X.shape[1]), _N_PATTERNS - 1
    )
    return X + scale * rng.standard_normal((len(X), _N_PATTERNS)) @ curves.T


def _lighting(images: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    down, across = (
        np.cos(np.pi * np.arange(_N_PATTERNS)[:, None] * (np.arange(side) + 0.5) / side)
        for side in images.shape[2:]
    )
    sizes = rng.normal(0, scale, (len(images), 1, _N_PATTERNS, _N_PATTERNS))
    return images + down.T @ sizes @ across


def _shift(images: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    padded = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], mode="edge")
    views = np.lib.stride_tricks.sliding_window_view(padded, images.shape[2:], (2, 3))
    down, across = rng.integers(3, size=(2, len(images)))
    return views[np.arange(len(images)), :, down, across]


_ON_ROWS = {"noise": _noise, "offset": _offset, "gain": _gain, "baseline": _baseline}
_ON_IMAGES = {"lighting": _lighting, "shift": _shift}


class D3Augmentation(SigmaTaskEstimator):
    r"""A nuisance that can be simulated.

    .. math:: \Sigma = \mathrm{mean}_{k, x} \, (a_k(x) - x)(a_k(x) - x)^T

    over the augmentations :math:`a_k` and up to 4,096 rows. See
    :class:`SigmaTaskEstimator` for the attributes.

    Parameters
    ----------
    augmentations : callable, str, or a list of them, default="noise"
        Functions ``f(X, rng)`` that return changed rows of the same shape, given a
        float64 array and a ``numpy.random.Generator``; or built-in names. With s the
        root mean variance of the columns, those are:

        - "noise": white noise of deviation s / 10;
        - "offset": one constant of deviation s added to a row;
        - "gain": a row times a factor of mean 1 and deviation 0.1;
        - "baseline": a parabola along the columns, as in spectra, of size s;
        - "lighting": an image's 3 x 3 lowest cosine patterns, each of deviation s;
        - "shift": an image moved by up to a pixel each way.
    input_shape : tuple of (channels, height, width), default=None
        The shape of the images, for "lighting" and "shift". Inside a PMH model it
        defaults to the model's.
    channels_last : bool, default=False
        Whether a row is laid out as (height, width, channels).
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" cuts only at a flat floor of noise.
    damping : float or "auto", default="auto"
        How hard `transform` damps; ``numpy.inf`` projects the nuisance out.
    device : str, default="auto"
        Where Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the augmentations.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_rep import D3Augmentation
    >>> sigma = D3Augmentation("lighting", input_shape=(1, 8, 8), random_state=0)
    >>> sigma.fit(load_digits().data).n_components_
    9
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "augmentations": [str, callable, list, tuple],
        "input_shape": ["array-like", None],
        "channels_last": ["boolean"],
    }
    _takes_raw_rows: ClassVar[bool] = True
    _reads_y: ClassVar[bool] = False

    def __init__(
        self,
        augmentations: Any = "noise",
        *,
        input_shape: Any = None,
        channels_last: bool = False,
        n_components: int | str = "auto",
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.augmentations = augmentations
        self.input_shape = input_shape
        self.channels_last = channels_last

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return each augmented row minus the row."""
        given = self.augmentations
        given = given if isinstance(given, list | tuple) else [given]
        if not given:
            raise ValueError("augmentations is empty: give a name or a callable.")
        functions = [self._function(item, X.shape[1]) for item in given]
        size = min(_MAX_DRAWS, max(1, max_displacements(X.shape[1]) // len(given)))
        rows = as_float64(X[np.sort(rng.permutation(X.shape[0])[:size])])
        n_rounds = max(1, min(_MIN_DRAWS, size) // len(rows))
        return np.vstack(
            [augmented(f, rows, rng) - rows for f in functions for _ in range(n_rounds)]
        )

    def _function(self, item: Any, n_features: int) -> Callable[..., Any]:
        if callable(item):
            return item
        names = [*_ON_ROWS, *_ON_IMAGES]
        if not isinstance(item, str) or item not in names:
            raise ValueError(
                f"augmentations must be callables or among {names}; got {item!r}."
            )
        if item in _ON_ROWS:
            return partial(_ON_ROWS[item], scale=math.sqrt(self._unit_))
        if self.input_shape is None:
            raise ValueError(
                f"The augmentation {item!r} needs input_shape=(channels, height, "
                "width)."
            )
        shape = checked_image_shape(self.input_shape, n_features)
        to_images = RowsToImages(shape, self.channels_last)

        def on_images(X: np.ndarray, rng: Generator) -> Tensor:
            images = to_images(torch.from_numpy(X)).numpy()
            changed = _ON_IMAGES[item](images, rng, math.sqrt(self._unit_))
            return to_images.inverse(torch.from_numpy(changed))

        return on_images
