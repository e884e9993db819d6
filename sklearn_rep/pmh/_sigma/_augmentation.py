"""D3: the nuisance is what a set of augmentations does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator

from ..._core import (
    AddedLater,
    Random,
    RowsToImages,
    StrOptions,
    as_float64,
    augmented,
    by_one_of,
    check_dense_size,
    checked_image_shape,
)
from .._data._columns import Sizes
from .._data._metadata import Metadata
from .._data._sample import Sample
from .._data._targets import Targets
from .._training._nuisance import Change, Nuisance
from ._base import SigmaTaskEstimator
from ._spectrum import MAX_SPARSE_CELLS, max_displacements
from ._structure import DEFAULT_NOISE
from ._trials import Unseen

# Of each augmentation. They give a variance to about 6% and 2%.
_MIN_DRAWS = 512
_MAX_DRAWS = 4096
_GAIN_DEVIATION = 0.1  # slight, as the default noise is
# Baselines and light are smooth: they have this many of the lowest patterns a side.
_N_PATTERNS = 3
# One Sigma describes a change if the row decides less than this share of its square,
# as so many rows show.
_ROW_SHARE = 0.1
_PROBED_ROWS = 256


def _noise(X: np.ndarray, rng: Generator, scale: Sizes) -> np.ndarray:
    return X + DEFAULT_NOISE * scale * rng.standard_normal(X.shape)


def _offset(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    return X + scale * rng.standard_normal((len(X), 1))


def _gain(X: np.ndarray, rng: Generator, scale: float) -> np.ndarray:
    return X * rng.normal(1, _GAIN_DEVIATION, (len(X), 1))


def _baseline(
    X: np.ndarray, rng: Generator, scale: float, places: np.ndarray
) -> np.ndarray:
    curves = np.polynomial.legendre.legvander(places, _N_PATTERNS - 1)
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


_ON_ROWS: dict[str, Callable[..., np.ndarray]] = {
    "noise": _noise,
    "offset": _offset,
    "gain": _gain,
    "baseline": _baseline,
}
_ON_IMAGES = {"lighting": _lighting, "shift": _shift}
PIXEL_NAMES = ("noise", "offset", "gain", *_ON_IMAGES)


def on_pixels(name: str, to_images: RowsToImages, scale: float) -> Callable[..., Any]:
    """Return a built-in augmentation as a function of rows of pixels."""
    if name in _ON_ROWS:
        return partial(_ON_ROWS[name], scale=scale)

    def on_images(X: np.ndarray, rng: Generator) -> np.ndarray:
        changed = _ON_IMAGES[name](to_images(torch.from_numpy(X)).numpy(), rng, scale)
        return to_images.inverse(torch.from_numpy(changed)).numpy()

    return on_images


def _depends_on_row(
    function: Callable[..., Any], X: np.ndarray, gains: Sizes, random: Random
) -> bool:
    """Tell whether the same random draws displace other rows in another way."""
    seed = random.seed()
    first, second = (
        gains * (augmented(function, rows, np.random.default_rng(seed)) - rows)
        for rows in (X, random.numpy.permutation(X))
    )
    return bool(
        np.square(first - second).sum() > 2 * _ROW_SHARE * np.square(first).sum()
    )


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

        - "noise": white noise of deviation s / 10, or a tenth of each column's own
          scale where a PMH model gives it one;
        - "offset": one constant of deviation s added to a row;
        - "gain": a row times a factor of mean 1 and deviation 0.1;
        - "baseline": a parabola along the columns, as in spectra, of size s;
        - "lighting": an image's 3 x 3 lowest cosine patterns, each of deviation s;
        - "shift": an image moved by up to a pixel each way.

        Inside a PMH model a function sees the numbers of X in their own units, with
        missing cells filled. A column of text is 0 there, and cannot be changed.
        With `Pretrained` it changes the model's input. For texts it is then
        ``f(texts)`` or ``f(texts, rng)``, and the names are "typos" and "case". For
        sound they are "noise" and "speed".
    input_shape : tuple of (channels, height, width), default=None
        The shape of the images, for "lighting" and "shift". Inside a PMH model it
        defaults to the model's.
    channels_last : bool, default=False
        Whether a row is laid out as (height, width, channels).
    adaptive : bool or "auto", default="auto"
        Inside a PMH network, draw a changed copy of each row at every step, train on
        both, and penalise the drift between their outputs. False penalises along the
        fixed Sigma, as published. "auto" is True for a change that depends on the
        row, such as a rotation, a warp or a gain, unless a shrunk or weaker Sigma does
        better on held-out rows. `transform`, the controls and the closed-form
        regressor always use the fixed Sigma.
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" drops only a flat tail of noise.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the augmentations.

    Attributes
    ----------
    adaptive_ : bool
        Whether a network may be penalised along each row's own changes.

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
        "adaptive": [StrOptions({"auto"}), "boolean"],
    }
    _earlier_defaults: ClassVar = {"adaptive": False}
    _reads_y: ClassVar[bool] = False
    _training_parameters: ClassVar = ("adaptive",)

    adaptive_ = AddedLater()

    def __init__(
        self,
        augmentations: Any = "noise",
        *,
        input_shape: Any = None,
        channels_last: bool = False,
        adaptive: bool | str = "auto",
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
        self.adaptive = adaptive

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return each augmented row minus the row."""
        functions = self._functions()
        size = min(_MAX_DRAWS, max(1, max_displacements(X.shape[1]) // len(functions)))
        check_dense_size(
            X, min(size, X.shape[0]), type(self).__name__, MAX_SPARSE_CELLS
        )
        rows = as_float64(X[np.sort(rng.permutation(X.shape[0])[:size])])
        n_rounds = max(1, min(_MIN_DRAWS, size) // len(rows))
        return np.vstack(
            [augmented(f, rows, rng) - rows for f in functions for _ in range(n_rounds)]
        )

    def _scaled_displacements(self, X: Any, *rest: Any) -> np.ndarray:
        return self.displacements(X, *rest) * self._columns.gains

    def _moves_empty_columns(self) -> bool:
        return self._changes_images() or any(map(callable, self._items()))

    def _is_given(self) -> bool:
        return any(item not in ("noise", "gain") for item in self._items())

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        super()._estimate(X, targets, known, random)
        if self.adaptive == "auto":
            rows = as_float64(X[random.subset(X.shape[0], _PROBED_ROWS)])
            self.adaptive_ = any(
                _depends_on_row(f, rows, self._columns.gains, random)
                for f in self._functions()
            )
        else:
            self.adaptive_ = bool(self.adaptive)

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        fixed = super()._nuisance(X, known, rng)
        if not self.adaptive_:
            return fixed
        change = Change(partial(by_one_of, self._functions()), fixed)
        return Nuisance(fixed.factor[:0], changes=(change,))

    def _is_from_rows(self, known: Metadata) -> bool:
        return self.adaptive_

    def _is_estimated(self, known: Metadata) -> bool:
        # Sigma is all that there is to a change that is the same for every row.
        return self.adaptive_ and self.adaptive == "auto"

    def _unseen(self, train: Sample, held_out: Sample) -> Unseen:
        nothing = Nuisance(self._axes_[:0])
        change = Change(partial(by_one_of, self._functions()), nothing)
        everywhere = np.ones(held_out.X.shape[0], bool)
        return [(replace(nothing, changes=(change,)), everywhere)]

    def _items(self) -> list[Any]:
        given = self.augmentations
        return list(given) if isinstance(given, list | tuple) else [given]

    def _changes_images(self) -> bool:
        return any(isinstance(a, str) and a in _ON_IMAGES for a in self._items())

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        if not self._changes_images():
            yield "without 'lighting' or 'shift'", ["input_shape", "channels_last"]

    def _take_image_shape_of(self, owner: Any) -> None:
        """Take the layout of the images from a PMH model, if it has none of its own."""
        if self._changes_images() and self.input_shape is None:
            self._warn_of_unused("without its own input_shape", ["channels_last"])
            self.input_shape = getattr(owner, "input_shape", None)
            self.channels_last = getattr(owner, "channels_last", False)

    def _functions(self) -> list[Callable[..., Any]]:
        """Return the augmentations as functions of rows of the matrix."""
        given = self._items()
        if not given:
            raise ValueError("augmentations is empty: give a name or a callable.")
        return [self._function(item) for item in given]

    def _function(self, item: Any) -> Callable[..., Any]:
        columns = self._columns
        if callable(item):
            return columns.table.in_user_units(item)
        names = [*_ON_ROWS, *_ON_IMAGES]
        if not isinstance(item, str) or item not in names:
            raise ValueError(
                f"augmentations must be callables or among {names}; got {item!r}."
            )
        scale = math.sqrt(self._user_unit_)
        if item == "noise":
            return partial(_noise, scale=math.sqrt(self._unit_) / columns.gains)
        if item in _ON_ROWS:
            function = partial(_ON_ROWS[item], scale=scale)
            if item == "baseline":
                places = 2 * columns.table.valued / max(self.n_features_in_ - 1, 1) - 1
                function = partial(function, places=places)
            return columns.on_numbers(function)
        if self.input_shape is None:
            raise ValueError(
                f"The augmentation {item!r} needs input_shape=(channels, height, "
                "width)."
            )
        shape = checked_image_shape(self.input_shape, self.n_features_in_)
        to_images = RowsToImages(shape, self.channels_last)
        return columns.table.in_user_units(on_pixels(item, to_images, scale))
